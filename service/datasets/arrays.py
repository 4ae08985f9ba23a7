"""Data that arrives as a matrix: `x`, `x_sparse`, npz and svmlight."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from service.datasets.checks import OUT_OF_RANGE, check_weights, first_out_of_range
from service.datasets.levels import categorise
from service.datasets.observations import Categories
from service.schemas.data import Data, SparseMatrix
from solvers.errors import ProblemError


@dataclass(frozen=True)
class Arrays:
    """A matrix and what goes with its rows. Targets that came alone have a matrix with no columns."""

    x: NDArray[np.float64] | csr_array
    feature_names: list[str] | None = None
    y: NDArray[np.float64] | None = None
    labels: Categories | None = None
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    y_matrix: NDArray[np.float64] | None = None
    tasks: Categories | None = None
    x_unlabelled: NDArray[np.float64] | None = None
    # svmlight: the index that the file gave to column 0.
    first_index: Literal[0, 1] | None = None


def inline_arrays(data: Data, field: str) -> Arrays:
    x = data.x if data.x_sparse is None else _inline_sparse(data.x_sparse, f"{field}.x_sparse")
    if x is None:
        x = np.empty((next(len(y) for y in (data.y, data.labels, data.y_matrix) if y is not None), 0))
    elif not x.shape[1]:
        raise ProblemError(f"{field}.x", "There must be at least one column.")
    labels, tasks = (None if texts is None else categorise(texts) for texts in (data.labels, data.task_ids))
    arrays = Arrays(
        x, data.feature_names, data.y, labels, data.weights, data.offset, data.y_matrix, tasks, data.x_unlabelled
    )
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
    rows, width = arrays.x.shape
    if not rows:
        raise ProblemError(f"{field}.x", "There must be at least one row.")
    for name in ("x", "x_unlabelled", "y_matrix"):
        if (matrix := getattr(arrays, name)) is not None:
            _check_matrix(matrix, f"{field}.{name}")
    if (unlabelled := arrays.x_unlabelled) is not None and unlabelled.shape[1] != width:
        raise ProblemError(f"{field}.x_unlabelled", f"There are {unlabelled.shape[1]} columns, but `x` has {width}.")
    _check_tasks(arrays, field)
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


def _check_tasks(arrays: Arrays, field: str) -> None:
    rows = arrays.x.shape[0]
    if arrays.y_matrix is not None:
        if arrays.y is not None or arrays.labels is not None or arrays.tasks is not None:
            raise ProblemError(f"{field}.y_matrix", "It takes the place of `y`, `labels` and `task_ids`.")
        if len(arrays.y_matrix) != rows or not arrays.y_matrix.size:
            raise ProblemError(f"{field}.y_matrix", f"It must have {rows} rows and at least one column.")
    if arrays.tasks is not None and len(arrays.tasks.codes) != rows:
        raise ProblemError(f"{field}.task_ids", f"There are {len(arrays.tasks.codes)} task ids for {rows} rows.")


def _check_matrix(x: NDArray[np.float64] | csr_array, field: str) -> None:
    if isinstance(x, np.ndarray):
        if (cell := first_out_of_range(x)) is not None:
            row, column = divmod(cell, x.shape[1])
            raise ProblemError(field, f"Row {row}, column {column} {OUT_OF_RANGE}.")
    elif (entry := first_out_of_range(x.data)) is not None:
        message = f"Row {row_of_entry(x.indptr, entry)}, column {x.indices[entry]} {OUT_OF_RANGE}."
        raise ProblemError(f"{field}_sparse.values", message)
