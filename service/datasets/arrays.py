"""Data that arrives as a matrix: `x`, `x_sparse`, npz and svmlight."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from service.datasets.budget import reserve_memory
from service.datasets.checks import OUT_OF_RANGE, check_weights, first_out_of_range, quoted
from service.datasets.encoding import Encoding
from service.datasets.levels import categorise
from service.datasets.observations import Categories, Observations
from service.schemas.data import Data, SparseMatrix
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_BYTES_PER_NAME = 72


@dataclass(frozen=True)
class Arrays:
    """A matrix and what goes with its rows."""

    x: NDArray[np.float64] | csr_array
    feature_names: list[str] | None = None
    y: NDArray[np.float64] | None = None
    labels: Categories | None = None
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    # svmlight: the index that the file gave to column 0.
    first_index: Literal[0, 1] | None = None


def inline_arrays(data: Data, field: str) -> Arrays:
    x = data.x if data.x_sparse is None else _inline_sparse(data.x_sparse, f"{field}.x_sparse")
    labels = None if data.labels is None else categorise(data.labels)
    arrays = Arrays(x, data.feature_names, data.y, labels, data.weights, data.offset)
    check_arrays(arrays, field)
    return arrays


def _inline_sparse(matrix: SparseMatrix, field: str) -> csr_array:
    indptr = matrix.indptr
    indices = np.empty(0, np.int64) if matrix.indices is None else matrix.indices
    values = np.empty(0) if matrix.values is None else matrix.values
    if len(values) != len(indices):
        raise ProblemError(f"{field}.values", f"There are {len(values)} values for {len(indices)} indices.")
    if len(indptr) < 2 or indptr[0] != 0 or indptr[-1] != len(indices):
        message = f"It must have one entry more than the rows, from 0 to the number of values, {len(values)}."
        raise ProblemError(f"{field}.indptr", message)
    if (falls := indptr[1:] < indptr[:-1]).any():
        raise ProblemError(f"{field}.indptr", f"Row {np.argmax(falls)} ends before it starts.")
    if (outside := (indices < 0) | (indices >= matrix.columns)).any():
        row = row_of_entry(indptr, int(np.argmax(outside)))
        raise ProblemError(f"{field}.indices", f"Row {row} has a column outside 0 to {matrix.columns - 1}.")
    return compressed_rows(values, indices, indptr, matrix.columns)


def compressed_rows(
    values: NDArray[np.float64], indices: NDArray[np.integer], indptr: NDArray[np.integer], width: int
) -> csr_array:
    """With sorted, distinct indices of the narrowest type, so that the solvers see one layout."""
    index_type = np.int32 if max(width, len(values)) < 2**31 else np.int64
    matrix = csr_array((values, indices.astype(index_type), indptr.astype(index_type)), (len(indptr) - 1, width))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def row_of_entry(indptr: NDArray[np.integer], entry: int) -> int:
    return int(np.searchsorted(indptr, entry, side="right")) - 1


def check_arrays(arrays: Arrays, field: str) -> None:
    _check_matrix(arrays.x, field)
    rows, width = arrays.x.shape
    for name, values in {"y": arrays.y, "weights": arrays.weights, "offset": arrays.offset}.items():
        if values is None:
            continue
        if len(values) != rows:
            raise ProblemError(f"{field}.{name}", f"There are {len(values)} values for {rows} rows.")
        if (row := first_out_of_range(values)) is not None:
            raise ProblemError(f"{field}.{name}", f"Row {row} {OUT_OF_RANGE}.")
    if arrays.weights is not None:
        check_weights(arrays.weights, f"{field}.weights")
    if arrays.labels is not None:
        if arrays.y is not None:
            raise ProblemError(f"{field}.labels", "Give `y` or `labels`, not both.")
        if len(arrays.labels.codes) != rows:
            raise ProblemError(f"{field}.labels", f"There are {len(arrays.labels.codes)} labels for {rows} rows.")
    if (names := arrays.feature_names) is not None:
        if len(names) != width:
            raise ProblemError(f"{field}.feature_names", f"There are {len(names)} names for {width} columns.")
        last = {name: position for position, name in enumerate(names)}
        for position, name in enumerate(names):
            if last[name] != position:
                raise ProblemError(f"{field}.feature_names", f"Columns {position} and {last[name]} share a name.")


def _check_matrix(x: NDArray[np.float64] | csr_array, field: str) -> None:
    if 0 in x.shape:
        raise ProblemError(f"{field}.x", "There must be at least one row and one column.")
    if isinstance(x, np.ndarray):
        if (cell := first_out_of_range(x)) is not None:
            row, column = divmod(cell, x.shape[1])
            raise ProblemError(f"{field}.x", f"Row {row}, column {column} {OUT_OF_RANGE}.")
    elif (entry := first_out_of_range(x.data)) is not None:
        message = f"Row {row_of_entry(x.indptr, entry)}, column {x.indices[entry]} {OUT_OF_RANGE}."
        raise ProblemError(f"{field}.x_sparse.values", message)


def train_on_arrays(arrays: Arrays, context: Context, *, allow_sparse: bool) -> tuple[Observations, Encoding]:
    _require_target(arrays, "data")
    rows, width = arrays.x.shape
    if not isinstance(arrays.x, np.ndarray) and not allow_sparse:
        purpose = f"This method takes no sparse data, and a dense matrix of {rows:,} by {width:,}"
        reserve_memory(width * (8 * rows + _BYTES_PER_NAME), purpose, "data", context)
        arrays = replace(arrays, x=arrays.x.toarray())
    encoding = Encoding(
        width=width,
        names=arrays.feature_names,
        has_labels=arrays.labels is not None,
        has_offset=arrays.offset is not None,
        first_index=arrays.first_index,
    )
    return _observe(arrays, encoding, "data", context), encoding


def match_arrays(
    arrays: Arrays, encoding: Encoding, context: Context, *, field: str, with_target: bool
) -> Observations:
    if with_target:
        _require_target(arrays, field)
    else:
        arrays = replace(arrays, y=None, labels=None, weights=None)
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
    if arrays.y is None and arrays.labels is None:
        raise ProblemError(f"{field}.y", "There is no target: the data needs `y` or `labels`.")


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
    )
