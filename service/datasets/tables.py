"""Data that arrives as a table: its target, features and the columns with other roles."""

import numpy as np
from numpy.typing import NDArray

from service.datasets.checks import NO_TASKS, check_weights, listed, quoted
from service.datasets.dates import read_days, settle_day_first
from service.datasets.encoding import ColumnEncoding, Encoding
from service.datasets.features import build_matrix, feature_notices, learn_feature, match_feature
from service.datasets.observations import Needs, Observations
from service.datasets.selection import choose_features, find_column, find_roles, find_targets
from service.datasets.spelling import clean
from service.datasets.table import Column, Table
from service.datasets.unlabelled import spread_over
from service.datasets.values import Rows, gaps_of, levels_of, numbers_of, require_complete
from service.schemas.data import Data
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_REMEMBERED_ROLES = ("target", "weight_column", "offset_column", "task_column", "id_column")


def train_on_table(table: Table, data: Data, needs: Needs, context: Context) -> tuple[Observations, Encoding]:
    notices: list[Notice] = []
    source = _source_field(data, "data")
    if not needs.allow_tasks and (data.targets or data.task_column):
        raise ProblemError("data.targets" if data.targets else "data.task_column", NO_TASKS)
    targets = find_targets(table, data.targets, "data.targets")
    roles = find_roles(table, data, targets)
    columns, categorical = choose_features(table, data, roles, targets, notices, wanted=not needs.without_features)
    if not columns and not needs.without_features:
        reasons = [notice.message for notice in notices]
        raise ProblemError("data.features", " ".join(["No column is left as a feature.", *reasons]))
    labelled = _rows_with_target(roles, targets, "data", [] if needs.keep_unlabelled else notices)
    rows = None if needs.keep_unlabelled else labelled
    features = [
        learn_feature(column, rows, source, as_text=column.name in categorical, drop_first_level=needs.drop_first_level)
        for column in columns
    ]
    if features:
        x = build_matrix(features, source, context, allow_sparse=needs.allow_sparse)
    else:
        x = np.empty((table.rows if rows is None else len(rows), 0))
    has_labels = not targets and (roles["target"].name in categorical or roles["target"].type in ("text", "boolean"))
    encoding = table_encoding([feature.encoding for feature in features], roles, targets, has_labels)
    notices += feature_notices(features)
    observations = Observations(x, encoding.feature_names, encoding.level_features, source_rows=rows, notices=notices)
    observations.table_rows = table.rows
    _read_roles(observations, roles, targets, labelled, encoding, "data")
    if needs.keep_unlabelled:
        every_row = np.arange(table.rows)
        spread_over(observations, np.isin(every_row, every_row if labelled is None else labelled))
    return observations, encoding


def table_encoding(
    columns: list[ColumnEncoding], roles: dict[str, Column], targets: list[Column], has_labels: bool
) -> Encoding:
    return Encoding(
        width=sum(column.width for column in columns),
        columns=columns,
        has_labels=has_labels,
        has_offset="offset_column" in roles,
        has_tasks="task_column" in roles,
        targets=[column.name for column in targets] or None,
        **{role: roles[role].name for role in _REMEMBERED_ROLES if role in roles},
    )


def match_table(
    table: Table, data: Data, encoding: Encoding, context: Context, *, field: str, with_target: bool
) -> Observations:
    notices: list[Notice] = []
    source = _source_field(data, field)
    roles = _matching_roles(table, data, encoding, field, with_target)
    # The model's own targets match by name. Only other names are taken in the order given.
    names = encoding.targets if sorted(data.targets or []) in ([], sorted(encoding.targets or [])) else data.targets
    targets = find_targets(table, names, f"{field}.targets") if with_target else []
    if with_target and (len(targets) != len(encoding.targets or []) or (targets and "target" in roles)):
        message = f"The model has {len(encoding.targets or [])} columns of targets, and these rows must match."
        raise ProblemError(f"{field}.targets", message)
    rows = _rows_with_target(roles, targets, field, notices) if with_target else None
    if not encoding.width:
        raise ProblemError(source, "The model has no features to read from these rows.")
    if encoding.columns is None and encoding.width > len(table.columns):
        message = f"There are {len(table.columns)} columns, but the model has {encoding.width} features."
        raise ProblemError(source, message)
    wanted = encoding.columns or [ColumnEncoding(name=clean(name)) for name in encoding.feature_names]
    if absent := [column.name for column in wanted if column.name not in table.columns]:
        raise ProblemError(source, f"The model needs columns that are missing: {listed(absent)}.")
    for column in wanted:
        if column.levels is None and column.mean is None:
            require_complete(table.columns[column.name], rows, source)
    features = [match_feature(table.columns[column.name], column, rows, source) for column in wanted]
    x = build_matrix(features, source, context, allow_sparse=True)
    notices += feature_notices(features)
    observations = Observations(x, encoding.feature_names, encoding.level_features, source_rows=rows, notices=notices)
    _read_roles(observations, roles, targets, rows, encoding, field)
    return observations


def _source_field(data: Data, field: str) -> str:
    return f"{field}.records" if data.records is not None else f"{field}.dataset_id"


def _matching_roles(table: Table, data: Data, encoding: Encoding, field: str, with_target: bool) -> dict[str, Column]:
    """A role that the request leaves out falls to the column that had it in training, if the table has one."""
    roles = {}
    for role in _REMEMBERED_ROLES if with_target else ("offset_column", "task_column", "id_column"):
        if (name := getattr(data, role)) is not None:
            roles[role] = find_column(table, name, f"{field}.{role}")
        elif (name := getattr(encoding, role)) in table.columns:
            roles[role] = table.columns[name]
    if with_target and not encoding.targets and "target" not in roles:
        message = f"Name the column to score against. The choices are {listed([*table.columns])}."
        raise ProblemError(f"{field}.target", message)
    if encoding.has_offset and "offset_column" not in roles:
        name = f", in column {quoted(encoding.offset_column)}" if encoding.offset_column else ""
        message = f"The model was fitted with an offset{name}, so these rows need one too."
        raise ProblemError(f"{field}.offset_column", message)
    if encoding.has_tasks != ("task_column" in roles):
        raise ProblemError(f"{field}.task_column", "Rows name their task if, and only if, the training rows did.")
    return roles


def _rows_with_target(roles: dict[str, Column], targets: list[Column], parent: str, notices: list[Notice]) -> Rows:
    incomplete = [column for column in targets or [roles["target"]] if column.missing]
    if not incomplete:
        return None
    gaps = np.logical_or.reduce([gaps_of(column) for column in incomplete])
    names = listed([column.name for column in incomplete])
    if gaps.all():
        raise ProblemError(f"{parent}.{'targets' if targets else 'target'}", f"No row is left: {names} has no values.")
    notices.append(Notice("rows_dropped", f"{np.count_nonzero(gaps)} row(s) with no {names} were left out."))
    return np.flatnonzero(~gaps)


def _read_roles(
    observations: Observations,
    roles: dict[str, Column],
    targets: list[Column],
    rows: Rows,
    encoding: Encoding,
    parent: str,
) -> None:
    """Reads the rows that have a target, and the ids of every row of the matrix."""
    observations.target_names = encoding.targets
    if targets:
        observations.y_matrix = np.column_stack([numbers_of(column, rows, f"{parent}.targets") for column in targets])
    for role, column in roles.items():
        field = f"{parent}.{role}"
        if role not in ("target", "id_column"):
            require_complete(column, rows, field)
        match role:
            case "target" if encoding.has_labels:
                observations.labels = levels_of(column, rows)
            case "target":
                observations.y = np.array(numbers_of(column, rows, field))
            case "weight_column":
                observations.weights = np.array(numbers_of(column, rows, field))
                check_weights(observations.weights, field, rows)
            case "offset_column":
                observations.offset = np.array(numbers_of(column, rows, field))
            case "task_column":
                observations.tasks = levels_of(column, rows)
            case "group_column":
                observations.group_ids = levels_of(column, rows).codes
            case "fold_column":
                observations.fold_ids = levels_of(column, rows).codes
            case "time_column":
                observations.times = _times(column, rows, field)
            case "id_column":
                ids = levels_of(column, observations.source_rows)
                observations.ids = [ids.names[code] if code >= 0 else "" for code in ids.codes.tolist()]


def _times(column: Column, rows: Rows, field: str) -> NDArray[np.float64]:
    if column.type != "date":
        return numbers_of(column, rows, field)
    days = read_days(column, settle_day_first(column), field)
    return days if rows is None else days[rows]
