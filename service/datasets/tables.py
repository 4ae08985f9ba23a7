"""Data that arrives as a table: its target, features and the columns with other roles."""

import numpy as np
from numpy.typing import NDArray

from service.datasets.checks import check_weights, listed, quoted
from service.datasets.dates import read_days, settle_day_first
from service.datasets.encoding import ColumnEncoding, Encoding
from service.datasets.features import build_matrix, feature_notices, learn_feature, match_feature
from service.datasets.observations import Observations
from service.datasets.selection import choose_features, find_column, find_roles
from service.datasets.spelling import clean
from service.datasets.table import Column, Table
from service.datasets.values import Rows, gaps_of, levels_of, numbers_of, require_complete
from service.schemas.data import Data
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_REMEMBERED_ROLES = ("target", "weight_column", "offset_column", "id_column")


def train_on_table(
    table: Table, data: Data, context: Context, *, drop_first_level: bool, allow_sparse: bool
) -> tuple[Observations, Encoding]:
    notices: list[Notice] = []
    source = _source_field(data, "data")
    roles = find_roles(table, data)
    columns, categorical = choose_features(table, data, roles, notices)
    if not columns:
        raise ProblemError(
            "data.features", " ".join(["No column is left as a feature.", *(n.message for n in notices)])
        )
    rows = _rows_with_target(roles["target"], "data.target", notices)
    features = [
        learn_feature(column, rows, source, as_text=column.name in categorical, drop_first_level=drop_first_level)
        for column in columns
    ]
    x = build_matrix(features, source, context, allow_sparse=allow_sparse)
    encoding = Encoding(
        width=x.shape[1],
        columns=[feature.encoding for feature in features],
        has_labels=roles["target"].name in categorical or roles["target"].type in ("text", "boolean"),
        has_offset="offset_column" in roles,
        **{role: roles[role].name for role in _REMEMBERED_ROLES if role in roles},
    )
    notices += feature_notices(features)
    observations = Observations(x, encoding.feature_names, encoding.level_features, source_rows=rows, notices=notices)
    _read_roles(observations, roles, encoding, "data")
    return observations, encoding


def match_table(
    table: Table, data: Data, encoding: Encoding, context: Context, *, field: str, with_target: bool
) -> Observations:
    notices: list[Notice] = []
    source = _source_field(data, field)
    roles = _matching_roles(table, data, encoding, field, with_target)
    rows = _rows_with_target(roles["target"], f"{field}.target", notices) if with_target else None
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
    _read_roles(observations, roles, encoding, field)
    return observations


def _source_field(data: Data, field: str) -> str:
    return f"{field}.records" if data.records is not None else f"{field}.dataset_id"


def _matching_roles(table: Table, data: Data, encoding: Encoding, field: str, with_target: bool) -> dict[str, Column]:
    """A role that the request leaves out falls to the column that had it in training, if the table has one."""
    roles = {}
    for role in _REMEMBERED_ROLES if with_target else ("offset_column", "id_column"):
        if (name := getattr(data, role)) is not None:
            roles[role] = find_column(table, name, f"{field}.{role}")
        elif (name := getattr(encoding, role)) in table.columns:
            roles[role] = table.columns[name]
    if with_target and "target" not in roles:
        message = f"Name the column to score against. The choices are {listed([*table.columns])}."
        raise ProblemError(f"{field}.target", message)
    if encoding.has_offset and "offset_column" not in roles:
        name = f", in column {quoted(encoding.offset_column)}" if encoding.offset_column else ""
        message = f"The model was fitted with an offset{name}, so these rows need one too."
        raise ProblemError(f"{field}.offset_column", message)
    return roles


def _rows_with_target(target: Column, field: str, notices: list[Notice]) -> Rows:
    if not target.missing:
        return None
    rows = np.flatnonzero(~gaps_of(target))
    if not len(rows):
        raise ProblemError(field, f"Column {quoted(target.name)} has no values.")
    notices.append(Notice("rows_dropped", f"{target.missing} row(s) with no {quoted(target.name)} were left out."))
    return rows


def _read_roles(observations: Observations, roles: dict[str, Column], encoding: Encoding, parent: str) -> None:
    rows = observations.source_rows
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
            case "group_column":
                observations.group_ids = levels_of(column, rows).codes
            case "fold_column":
                observations.fold_ids = levels_of(column, rows).codes
            case "time_column":
                observations.times = _times(column, rows, field)
            case "id_column":
                ids = levels_of(column, rows)
                observations.ids = [ids.names[code] if code >= 0 else "" for code in ids.codes.tolist()]


def _times(column: Column, rows: Rows, field: str) -> NDArray[np.float64]:
    if column.type != "date":
        return numbers_of(column, rows, field)
    days = read_days(column, settle_day_first(column), field)
    return days if rows is None else days[rows]
