"""Checked arrays to observations, for training or to match a model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from service.datasets.arrays import Arrays, compressed_rows
from service.datasets.budget import reserve_memory
from service.datasets.checks import NO_TASKS, quoted
from service.datasets.encoding import Encoding
from service.datasets.observations import Needs, Observations
from service.datasets.unlabelled import spread_over
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_BYTES_PER_NAME = 72


def train_on_arrays(arrays: Arrays, needs: Needs, context: Context) -> tuple[Observations, Encoding]:
    _require_target(arrays, "data")
    if not needs.allow_tasks and (arrays.y_matrix is not None or arrays.tasks is not None):
        raise ProblemError("data.task_ids" if arrays.tasks else "data.y_matrix", NO_TASKS)
    labelled_rows = arrays.x.shape[0]
    if arrays.x_unlabelled is not None:
        if not needs.keep_unlabelled:
            raise ProblemError("data.x_unlabelled", "It would be ignored: only `laplacian` uses unlabelled rows.")
        arrays = replace(arrays, x=_stack(arrays.x, arrays.x_unlabelled, context))
    if needs.without_features:
        arrays = replace(arrays, x=np.empty((arrays.x.shape[0], 0)), feature_names=None)
    elif not arrays.x.shape[1]:
        raise ProblemError("data.x", "This method needs features: give `x`, `x_sparse` or a table.")
    rows, width = arrays.x.shape
    if not isinstance(arrays.x, np.ndarray) and not needs.allow_sparse:
        purpose = f"This method takes no sparse data, and a dense matrix of {rows:,} by {width:,}"
        reserve_memory(width * (8 * rows + _BYTES_PER_NAME), purpose, "data", context)
        arrays = replace(arrays, x=arrays.x.toarray())
    encoding = Encoding(
        width=width,
        names=arrays.feature_names,
        has_labels=arrays.labels is not None,
        has_offset=arrays.offset is not None,
        has_tasks=arrays.tasks is not None,
        targets=None if arrays.y_matrix is None else list(map(str, range(arrays.y_matrix.shape[1]))),
        first_index=arrays.first_index,
    )
    observations = _observe(arrays, encoding, "data", context)
    if needs.keep_unlabelled:
        spread_over(observations, np.arange(rows) < labelled_rows)
    return observations, encoding


def _stack(
    x: NDArray[np.float64] | csr_array, below: NDArray[np.float64], context: Context
) -> NDArray[np.float64] | csr_array:
    reserve_memory(2 * (x.data.nbytes + 2 * below.nbytes), "Joining the unlabelled rows", "data", context)
    return np.vstack([x, below]) if isinstance(x, np.ndarray) else vstack([x, csr_array(below)], format="csr")


def match_arrays(
    arrays: Arrays, encoding: Encoding, context: Context, *, field: str, with_target: bool
) -> Observations:
    if with_target:
        _require_target(arrays, field)
        if (0 if arrays.y_matrix is None else arrays.y_matrix.shape[1]) != len(encoding.targets or []):
            message = f"The model has {len(encoding.targets or [])} columns of targets, and these rows must match."
            raise ProblemError(f"{field}.y_matrix", message)
    else:
        arrays = replace(arrays, y=None, labels=None, y_matrix=None, weights=None)
    if encoding.has_tasks != (arrays.tasks is not None):
        raise ProblemError(f"{field}.task_ids", "Rows name their task if, and only if, the training rows did.")
    if encoding.has_offset and arrays.offset is None:
        raise ProblemError(f"{field}.offset", "The model was fitted with an offset, so these rows need one too.")
    notices: list[Notice] = []
    x = arrays.x if arrays.first_index is None else _align_svmlight(arrays, encoding, notices)
    if x.shape[1] != encoding.width:
        source = "x" if isinstance(x, np.ndarray) else "x_sparse"
        message = f"There are {x.shape[1]} columns, but the model has {encoding.width} features."
        raise ProblemError(f"{field}.{source}", message)
    is_named = encoding.names is not None or encoding.columns is not None
    if is_named and arrays.feature_names not in (None, wanted := encoding.feature_names):
        positions = {name: position for position, name in enumerate(arrays.feature_names or [])}
        if absent := [name for name in wanted if name not in positions]:
            raise ProblemError(f"{field}.feature_names", f"The model's feature {quoted(absent[0])} is missing.")
        order = [positions[name] for name in wanted]
        x = x.take(order, axis=1) if isinstance(x, np.ndarray) else x[:, order].sorted_indices()
    observations = _observe(replace(arrays, x=x), encoding, field, context)
    observations.notices = notices
    return observations


def _align_svmlight(arrays: Arrays, encoding: Encoding, notices: list[Notice]) -> csr_array:
    """A file shows neither its width nor where its indices start, so both are taken from the training data."""
    x: csr_array = arrays.x
    shift = 0 if encoding.first_index is None else (arrays.first_index or 0) - encoding.first_index
    columns = x.indices.astype(np.int64) + shift
    known = (columns >= 0) & (columns < encoding.width)
    if unknown := np.count_nonzero(~known):
        notices.append(Notice("unseen_features", f"{unknown} values belong to features that the model never saw."))
    indptr = np.concatenate([[0], np.cumsum(known)])[x.indptr]
    return compressed_rows(x.data[known], columns[known], indptr, encoding.width)


def _require_target(arrays: Arrays, field: str) -> None:
    if arrays.y is None and arrays.labels is None and arrays.y_matrix is None:
        raise ProblemError(f"{field}.y", "There is no target: the data needs `y`, `labels` or `y_matrix`.")


def _observe(arrays: Arrays, encoding: Encoding, field: str, context: Context) -> Observations:
    if not isinstance(arrays.x, np.ndarray):
        reserve_memory(encoding.width * _BYTES_PER_NAME, f"A matrix of {encoding.width:,} columns", field, context)
    return Observations(
        arrays.x,
        encoding.feature_names,
        y=arrays.y,
        labels=arrays.labels,
        weights=arrays.weights,
        offset=arrays.offset,
        y_matrix=arrays.y_matrix,
        target_names=encoding.targets,
        tasks=arrays.tasks,
    )
