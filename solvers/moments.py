"""Means, variances and covariances of every training set, from one pass over the rows.

Sums about a common point add up, so a training set's sums are the total less those of the parts it leaves out.
"""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel
from solvers.path import Stretch
from solvers.problem import Problem
from solvers.runtime import parallel_map
from solvers.selection.folds import Partition

# A variance this small beside the sums it came from has lost too many digits to be trusted.
_CANCELLED = 1e-5


@dataclass(frozen=True)
class Moments:
    """Weighted, about the weighted mean; about zero without an intercept."""

    mean: Vector
    variance: Vector
    # Of the features, with the target less its offset as one more row and column.
    covariance: Matrix | None = None
    target_mean: float = 0.0

    def mean_squared_errors(self, models: Stretch) -> Vector | None:
        """Without the rows. None where a near-perfect fit would leave too few digits."""
        assert self.covariance is not None
        terms = np.hstack([models.spread(len(self.mean))[:, 0], np.full((len(models), 1), -1.0)])
        bias = terms[:, :-1] @ self.mean + models.intercepts[:, 0] - self.target_mean
        errors = np.einsum("mj,mj->m", terms @ self.covariance, terms) + bias**2
        return errors if (errors > _CANCELLED * (terms**2 @ np.abs(self.covariance.diagonal()))).all() else None


class MomentSource:
    def __init__(self, problem: Problem, partition: Partition, with_covariance: bool) -> None:
        self._data, self._partition = problem.data, partition
        self._centred, self._with_covariance = problem.fit_intercept, with_covariance
        design = problem.data.design
        everything = partition.rows_without(())
        self._reference = self._reference_for(everything)
        size = (design.feature_count + 2) * (design.feature_count + 2 if with_covariance else 2)
        self._parts: list[Matrix] = []
        if 1 < partition.part_count <= 50 and partition.part_count * size <= max(design.stored / 2, 2**20):
            parts = [partition.rows_of((part,)) for part in range(partition.part_count)]
            work = design.stored / len(parts) * (design.feature_count / 16 if with_covariance else 1)
            self._parts = parallel_map(lambda rows: self._sums(rows, self._reference), parts, work)
        self._total = np.sum(self._parts, axis=0) if self._parts else self._sums(everything, self._reference)
        squares = self._total.diagonal()[:-2] if with_covariance else self._total[1, :-1]
        self._noise = _CANCELLED * squares

    def without(self, parts: tuple[int, ...], rows: Indices) -> Moments:
        """`rows` are those that are left."""
        sums = self._total
        if parts and self._parts:
            sums = sums - sum(self._parts[part] for part in parts)
        elif parts:
            sums = self._sums(self._partition.rows_of(parts), self._reference)
            np.subtract(self._total, sums, out=sums)
        weight = sums[-1, -1]
        if weight > _CANCELLED * self._total[-1, -1]:
            moments = self._moments(sums, self._reference)
            doubtful = np.flatnonzero(moments.variance * weight < self._noise)
            if not len(doubtful):
                return moments
            if self._centred and not self._data.design.varies(rows, doubtful):
                moments.variance[doubtful] = 0
                return moments
        reference = self._reference_for(rows)
        return self._moments(self._sums(rows, reference), reference)

    def within(self, parts: tuple[int, ...]) -> Moments | None:
        """The covariances of these parts, if they are at hand."""
        if not (self._parts and self._with_covariance):
            return None
        return self._moments(sum((self._parts[part] for part in parts[1:]), self._parts[parts[0]]), self._reference)

    def _reference_for(self, rows: Indices) -> Vector:
        design = self._data.design
        return design.reference(rows) if self._centred else np.zeros(design.feature_count)

    def _sums(self, rows: Indices, reference: Vector) -> Matrix:
        """Either way, the last cell is the total weight."""
        data = self._data
        weights = data.weights[rows]
        if self._with_covariance:
            target = data.y[0, rows] if data.offset is None else data.y[0, rows] - data.offset[rows]
            return data.design.gram_sums(rows, weights, reference, target)
        return np.hstack([data.design.column_sums(rows, weights, reference), np.full((2, 1), weights.sum())])

    def _moments(self, sums: Matrix, reference: Vector) -> Moments:
        weight = sums[-1, -1]
        if self._with_covariance:
            shift = sums[:-1, -1] * (self._centred / weight)
            covariance = _covariance(sums, shift)
            return Moments(reference + shift[:-1], np.maximum(covariance.diagonal()[:-1], 0), covariance, shift[-1])
        shift = sums[0, :-1] * (self._centred / weight)
        return Moments(reference + shift, np.maximum(sums[1, :-1] / weight - shift**2, 0))


@kernel
def _covariance(sums: Matrix, mean: Vector) -> Matrix:
    size, share = len(mean), 1 / sums[-1, -1]
    covariance = np.empty((size, size))
    for first in range(0, size, 8):
        for column in range(first, size):
            for row in range(first, min(first + 8, column + 1)):
                covariance[row, column] = covariance[column, row] = sums[row, column] * share - mean[row] * mean[column]
    return covariance
