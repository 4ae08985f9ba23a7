"""Which of a table's columns are features."""

import unicodedata
from collections import defaultdict

from service.datasets.checks import listed, quoted, refuse_options, unknown_name
from service.datasets.spelling import clean
from service.datasets.table import Column, Table
from service.schemas.data import Data
from solvers.errors import Notice, ProblemError

_ROLES_THAT_TAKE_TEXT = ("target", "task_column", "group_column", "fold_column", "id_column")
_ROLES = (*_ROLES_THAT_TAKE_TEXT, "weight_column", "offset_column", "time_column")
# With fewer rows, levels that all differ may be chance.
_FEWEST_IDS = 8
_DISTINCT_SHARE_OF_IDS = 0.9
_MAX_NOTES = 20


def find_column(table: Table, name: str, field: str) -> Column:
    column = table.columns.get(name) or table.columns.get(clean(name))
    if column is None:
        raise unknown_name(name, table.columns, "column", field)
    return column


def find_targets(table: Table, names: list[str] | None, field: str) -> list[Column]:
    targets = [find_column(table, name, field) for name in names or []]
    if len({column.name for column in targets}) < len(targets):
        raise ProblemError(field, "A column is listed twice.")
    return targets


def find_roles(table: Table, data: Data, targets: list[Column]) -> dict[str, Column]:
    roles = {role: find_column(table, name, f"data.{role}") for role in _ROLES if (name := getattr(data, role))}
    if targets and not roles.keys().isdisjoint({"target", "task_column"}):
        raise ProblemError("data.targets", "It takes the place of `target` and `task_column`.")
    if not targets and "target" not in roles:
        raise ProblemError("data.target", f"Name the column to predict. The choices are {listed([*table.columns])}.")
    for role, column in roles.items():
        if role != "target" and any(column is target for target in targets or [roles["target"]]):
            raise ProblemError(f"data.{role}", f"Column {quoted(column.name)} is the target.")
    return roles


def choose_features(
    table: Table, data: Data, roles: dict[str, Column], targets: list[Column], notices: list[Notice], *, wanted: bool
) -> tuple[list[Column], set[str]]:
    """The feature columns in order, and the names of the columns that are listed as categorical."""
    categorical = {find_column(table, name, "data.categorical").name for name in data.categorical or []}
    role_of = {column.name: role for role, column in roles.items()} | {column.name: "target" for column in targets}
    if not wanted:
        refuse_options(data, ("features", "exclude"), "data", "this method uses the target alone")
        features = []
    elif data.features is not None:
        features = _listed_features(table, data, role_of)
    else:
        unwanted = {find_column(table, name, "data.exclude").name for name in data.exclude or []} | role_of.keys()
        features = [column for name, column in table.columns.items() if name not in unwanted]
        notices += left_out_notices([column for column in features if column.name not in categorical], table.rows)
        features = [column for column in features if column.name in categorical or not _unfit(column, table.rows)]
    used = {column.name for column in features} | {roles[role].name for role in _ROLES_THAT_TAKE_TEXT if role in roles}
    if unused := sorted(categorical - used):
        raise ProblemError("data.categorical", f"This would be ignored: column {quoted(unused[0])} is not a feature.")
    notices += column_notes([column for column in features if column.name not in categorical], table.rows)
    return features, categorical


def _listed_features(table: Table, data: Data, role_of: dict[str, str]) -> list[Column]:
    if data.exclude is not None:
        raise ProblemError("data.exclude", "Give `features` or `exclude`, not both.")
    features: dict[str, Column] = {}
    for column in (find_column(table, name, "data.features") for name in data.features or []):
        if column.name in role_of:
            message = f"Column {quoted(column.name)} is the `{role_of[column.name]}`, so it cannot be a feature."
            raise ProblemError("data.features", message)
        if column.name in features:
            raise ProblemError("data.features", f"Column {quoted(column.name)} is listed twice.")
        features[column.name] = column
    return list(features.values())


def _unfit(column: Column, rows: int) -> str | None:
    """Why the column is no feature unless it is asked for."""
    match column.type:
        case "date":
            return "they hold dates. Give one as `time_column`, or list it in `features` to use it as a count of days"
        case "row_number":
            return "they have no name and number the rows. To use one, list it in `features`"
        case "empty":
            return "they have no values"
        case "text" if len(column.levels or []) >= max(_FEWEST_IDS, _DISTINCT_SHARE_OF_IDS * (rows - column.missing)):
            return "their text differs in nearly every row. Give one as `id_column`, or list it in `categorical`"
    return None


def left_out_notices(columns: list[Column], rows: int) -> list[Notice]:
    names = defaultdict(list)
    for column in columns:
        if reason := _unfit(column, rows):
            names[reason].append(column.name)
    return [Notice("columns_left_out", f"Not features: {listed(names[reason])}, as {reason}.") for reason in names]


def column_notes(columns: list[Column], rows: int) -> list[Notice]:
    notices = [Notice("read_as_numbers", column.note) for column in columns if column.note][:_MAX_NOTES]
    texts = [column for column in columns if column.type == "text" and not _unfit(column, rows)]
    if names := [column.name for column in texts if _has_similar_levels(column.levels or [])]:
        message = f"Levels that differ only in case, spacing or a final full stop were kept apart in {listed(names)}."
        notices.append(Notice("similar_levels", message))
    return notices


def _has_similar_levels(levels: list[str]) -> bool:
    folded = {"".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".") for level in levels}
    return len(folded) < len(levels)
