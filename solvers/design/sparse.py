"""A matrix that is mostly zeros, held feature by feature. The intercept does its centring."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.design.base import Columns, Design


class SparseDesign(Design):
    sparse = True

    def __init__(self, x: Any) -> None:
        self.by_feature = csr_array(x.T, dtype=np.float64)
        self.row_count, self.feature_count = x.shape
        self.stored = self.by_feature.nnz

    def near_origin(self) -> tuple[Self, Vector]:
        """Only a column that is mostly filled can have a mean larger than its spread."""
        level = np.zeros(self.feature_count)
        filled = np.flatnonzero(2 * np.diff(self.by_feature.indptr) > self.row_count)
        if not len(filled):
            return self, level
        level[filled] = np.quantile(self.by_feature[filled].toarray(), 0.5, axis=1, method="lower")
        levels = csr_array(level[:, None]) @ csr_array(np.ones((1, self.row_count)))
        return type(self)((self.by_feature - levels).T), level

    def reference(self, rows: Indices) -> Vector:
        return np.zeros(self.feature_count)

    def column_sums(self, rows: Indices, weights: Vector, reference: Vector) -> Matrix:
        spread = self._on_all_rows(rows, weights)
        matrix = self.by_feature
        squares = csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
        return np.stack([matrix @ spread, squares @ spread])

    def gram_sums(self, rows: Indices, weights: Vector, reference: Vector, target: Vector) -> Matrix:
        count = self.feature_count
        columns, extra = self._on_rows(self.by_feature, rows), np.stack([target, np.ones(len(rows))])
        sums = np.zeros((count + 2, count + 2))
        sums[:count, :count] = weighted_gram(columns, weights)
        sums[:count, count:] = columns @ (extra * weights).T
        sums[count:, count:] = extra @ (extra * weights).T
        return sums

    def columns(self, rows: Indices, features: Indices, mean: Vector, scale: Vector, dtype: Any) -> Columns:
        columns = self._on_rows(self.by_feature[features], rows)
        if 4 * columns.nnz >= len(features) * len(rows):
            return ((columns.toarray() - mean[:, None]) * scale[:, None]).astype(dtype, copy=False)
        columns.data *= np.repeat(scale, np.diff(columns.indptr))
        return columns

    def predict(self, rows: Indices, features: Indices, coefficients: Matrix) -> Floats:
        chosen = self.by_feature if len(features) == self.feature_count else self.by_feature[features]
        return np.ascontiguousarray(coefficients @ self._on_rows(chosen, rows))

    def correlate(self, rows: Indices, values: Matrix) -> Floats:
        return np.ascontiguousarray((self.by_feature @ self._on_all_rows(rows, values.T)).T)

    def varies(self, rows: Indices, features: Indices) -> bool:
        columns = self._on_rows(self.by_feature[features], rows)
        return bool((columns.max(axis=1) != columns.min(axis=1)).nnz)

    def _on_rows(self, columns: Columns, rows: Indices) -> Columns:
        return columns if len(rows) == self.row_count else columns[:, rows]

    def _on_all_rows(self, rows: Indices, values: Floats) -> Floats:
        spread = np.zeros((self.row_count, *values.shape[1:]))
        spread[rows] = values
        return spread


def weighted_gram(columns: Columns, weights: Vector) -> Matrix:
    weighted = csr_array((columns.data * weights[columns.indices], columns.indices, columns.indptr), columns.shape)
    return np.asarray((weighted @ columns.T).toarray())
