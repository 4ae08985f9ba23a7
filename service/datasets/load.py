"""A request's `data` to the arrays that the solvers take."""

from service.datasets.arrays import Arrays, inline_arrays
from service.datasets.checks import refuse_options, unknown_name
from service.datasets.encoding import Encoding
from service.datasets.matrices import match_arrays, train_on_arrays
from service.datasets.observations import Needs, Observations
from service.datasets.storage import open_dataset
from service.datasets.table import Table
from service.datasets.tables import match_table, train_on_table
from service.datasets.tabulate import tabulate_records
from service.schemas.data import Data
from service.work.context import Context
from solvers.errors import ProblemError

__all__ = ["Encoding", "check_source", "feature_positions", "load_matching", "load_training"]

_SOURCES = ("x", "x_sparse", "records", "dataset_id", "parquet_folder")
_ARRAY_OPTIONS = ("feature_names", "y", "labels", "y_matrix", "task_ids", "x_unlabelled", "weights", "offset")
_TRAINING_OPTIONS = ("features", "exclude", "categorical", "group_column", "fold_column", "time_column")
_TABLE_OPTIONS = ("target", "targets", "task_column", "weight_column", "offset_column", "id_column", *_TRAINING_OPTIONS)
_SCORING_OPTIONS = ("y", "labels", "y_matrix", "weights", "target", "targets", "weight_column")


def load_training(
    data: Data,
    context: Context,
    *,
    drop_first_level: bool,
    allow_sparse: bool,
    allow_tasks: bool = False,
    without_features: bool = False,
    keep_unlabelled: bool = False,
) -> tuple[Observations, Encoding]:
    """The rows to fit, and how to read later rows the same way.

    Without `allow_sparse` the matrix is dense. With `without_features` it has no columns, and `x` is optional.
    """
    needs = Needs(drop_first_level, allow_sparse, allow_tasks, without_features, keep_unlabelled)
    source = _open(data, "data", context)
    if isinstance(source, Arrays):
        return train_on_arrays(source, needs, context)
    return train_on_table(source, data, needs, context)


def load_matching(data: Data, encoding: Encoding, context: Context, *, field: str, with_target: bool) -> Observations:
    """Rows to score or predict, with the training data's features. The matrix may be sparse."""
    refuse_options(data, (*_TRAINING_OPTIONS, "x_unlabelled"), field, "it applies only to the training data")
    if not with_target:
        refuse_options(data, _SCORING_OPTIONS, field, "a prediction uses no target and no weights")
    source = _open(data, field, context)
    if isinstance(source, Arrays):
        return match_arrays(source, encoding, context, field=field, with_target=with_target)
    return match_table(source, data, encoding, context, field=field, with_target=with_target)


def feature_positions(name: str, observations: Observations, field: str) -> list[int]:
    """A text column's levels, or else the one feature of that name."""
    if name in observations.level_features:
        return observations.level_features[name]
    if name in observations.positions_by_name:
        return [observations.positions_by_name[name]]
    raise unknown_name(name, [*observations.level_features, *observations.feature_names], "feature", field)


def check_source(data: Data, field: str) -> None:
    given = [source for source in _SOURCES if getattr(data, source) is not None]
    has_target = any(target is not None for target in (data.y, data.labels, data.y_matrix))
    if len(given) > 1 or not (given or has_target):
        message = "Give exactly one of `x`, `x_sparse`, `records`, `dataset_id` and `parquet_folder`, with some rows."
        raise ProblemError(f"{field}.{given[1] if given else 'x'}", message)
    if data.dataset_id is not None or data.parquet_folder is not None:
        refuse_options(data, _ARRAY_OPTIONS, field, "a stored dataset brings its own")


def _open(data: Data, field: str, context: Context) -> Arrays | Table:
    check_source(data, field)
    if data.parquet_folder is not None:
        message = "A Parquet folder can only be trained on. Send these rows as `records`, or upload them."
        raise ProblemError(f"{field}.parquet_folder", message)
    source: Arrays | Table
    if data.dataset_id is not None:
        source = open_dataset(data.dataset_id, f"{field}.dataset_id", context)
    elif data.records is not None:
        refuse_options(data, _ARRAY_OPTIONS, field, "a table names its columns, as with `target`")
        source = tabulate_records(data.records, f"{field}.records", context)
    else:
        source = inline_arrays(data, field)
    if isinstance(source, Arrays):
        refuse_options(data, _TABLE_OPTIONS, field, "it is for tables, and this data is a matrix")
    context.monitor.checkpoint()
    return source
