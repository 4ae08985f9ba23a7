"""A matrix held row by row, and read where it lies."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from solvers import blas
from solvers.arrays import Floats, FrozenMatrix, Indices, Matrix, SingleOrDoubleMatrix, Vector, blocks
from solvers.compiled import kernel
from solvers.design.base import Design
from solvers.runtime import checkpoint, share_out

_CACHED_CELLS = 2**16
_MULTIPLICATIONS_PER_CHECKPOINT = 2**31


class DenseDesign(Design):
    sparse = False

    def __init__(self, x: Floats) -> None:
        self.x = np.ascontiguousarray(x, np.float64).view(np.ndarray)
        self.x.flags.writeable = False
        self.row_count, self.feature_count = x.shape
        self.stored = x.size

    def near_origin(self) -> tuple[Self, Vector]:
        probe = self.x[:: max(1, self.row_count // 16)]
        level = _middle(probe[0], probe[len(probe) // 2], probe[-1])
        # Up to three digits may go, which saves most matrices the copy.
        if (np.abs(level) <= 1000 * np.abs(probe - level).mean(axis=0)).all():
            return self, np.zeros(self.feature_count)
        return type(self)(self.x - level), level

    def reference(self, rows: Indices) -> Vector:
        return _middle(self.x[rows[0]], self.x[rows[len(rows) // 2]], self.x[rows[-1]])

    def column_sums(self, rows: Indices, weights: Vector, reference: Vector) -> Matrix:
        def add(share: slice) -> Matrix:
            return _column_sums(self.x, rows[share], weights[share], reference)

        return _total(share_out(add, len(rows), len(rows) * self.feature_count))

    def gram_sums(self, rows: Indices, weights: Vector, reference: Vector, target: Vector) -> Matrix:
        width = self.feature_count + 2

        def add(share: slice) -> Matrix:
            sums = np.zeros((width, width))
            for block in blocks(share.stop - share.start, max(256, _MULTIPLICATIONS_PER_CHECKPOINT // width**2)):
                checkpoint()
                _add_gram(self.x, rows[share][block], weights[share][block], reference, target[share][block], sums)
            return sums

        return _total(share_out(add, len(rows), len(rows) * width**2 / 16))

    def columns(self, rows: Indices, features: Indices, mean: Vector, scale: Vector, dtype: Any) -> Floats:
        columns = np.empty((len(features), len(rows)), dtype)

        def fill(share: slice) -> None:
            _gather(self.x, rows, features[share], mean[share], scale[share], columns[share])

        # Each cell of a wide matrix costs a cache line.
        share_out(fill, len(features), min(8 * columns.size, len(rows) * self.feature_count))
        return columns

    def predict(self, rows: Indices, features: Indices, coefficients: Matrix) -> Floats:
        count = len(features)
        predictions = np.empty((len(coefficients), len(rows)))
        few = 4 * count < self.feature_count
        if not few and count < self.feature_count:
            coefficients, given = np.zeros((len(coefficients), self.feature_count)), coefficients
            coefficients[:, features] = given

        def fill(share: slice) -> None:
            for block in blocks(share.stop - share.start, max(256, _CACHED_CELLS // max(count, 1))):
                some = rows[share][block]
                if few:
                    columns = self.columns(some, features, np.zeros(count), np.ones(count), np.float64)
                else:
                    columns = self._rows(some).T
                np.matmul(coefficients, columns, out=predictions[:, share][:, block])

        share_out(fill, len(rows), len(rows) * count)
        return predictions

    def correlate(self, rows: Indices, values: Matrix) -> Floats:
        return self._correlate(self.x, rows, values)

    def correlate_roughly(self, rows: Indices, values: Matrix) -> Floats:
        # A tall matrix is mostly in the working set anyway, and has no memory to spare for another copy.
        if self.row_count > self.feature_count:
            return self.correlate(rows, values)
        return self._correlate(self._single, rows, values.astype(np.float32))

    # Behind a lock, so that folds make one copy between them.
    @cached_property
    def _single(self) -> Matrix:
        return self.x.astype(np.float32)

    def _correlate(self, x: Matrix, rows: Indices, values: Matrix) -> Floats:
        if len(rows) < self.row_count:
            values, given = np.zeros((len(values), self.row_count), x.dtype), values
            values[:, rows] = given
        if self.row_count > self.feature_count:
            return _total(share_out(lambda share: values[:, share] @ x[share], self.row_count, self.stored))
        products = np.empty((len(values), self.feature_count), x.dtype)
        share_out(lambda share: np.matmul(values, x[:, share], products[:, share]), self.feature_count, self.stored)
        return products

    def varies(self, rows: Indices, features: Indices) -> bool:
        return bool((self.x[np.ix_(rows, features)] != self.x[rows[0], features]).any())

    def _rows(self, rows: Indices) -> Floats:
        adjacent = rows[-1] - rows[0] == len(rows) - 1
        return self.x[rows[0] : rows[-1] + 1] if adjacent else self.x.take(rows, axis=0)


def _middle(first: Vector, second: Vector, third: Vector) -> Vector:
    middle: Vector = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    return middle


def _total(terms: list[Floats]) -> Floats:
    for term in terms[1:]:
        terms[0] += term
    return terms[0]


@kernel
def _column_sums(x: FrozenMatrix, rows: Indices, weights: Vector, reference: Vector) -> Matrix:
    sums = np.zeros((2, x.shape[1]))
    first, second = sums[0], sums[1]
    for position in range(len(rows)):
        row, weight = x[rows[position]], weights[position]
        for feature in range(len(row)):
            deviation = row[feature] - reference[feature]
            first[feature] += weight * deviation
            second[feature] += weight * deviation * deviation
    return sums


@kernel
def _add_gram(x: FrozenMatrix, rows: Indices, weights: Vector, reference: Vector, target: Vector, sums: Matrix) -> None:
    count = x.shape[1]
    buffer = np.empty((min(256, len(rows)), count + 2))
    for first in range(0, len(rows), 256):
        filled = min(256, len(rows) - first)
        for position in range(filled):
            row, centred = x[rows[first + position]], buffer[position]
            root = np.sqrt(weights[first + position])
            for feature in range(count):
                centred[feature] = root * (row[feature] - reference[feature])
            centred[count] = root * target[first + position]
            centred[count + 1] = root
        blas.add_gram(buffer, filled, 0, count + 2, 1.0, sums)


@kernel
def _gather(
    x: FrozenMatrix, rows: Indices, features: Indices, mean: Vector, scale: Vector, columns: SingleOrDoubleMatrix
) -> None:
    # Sixteen rows at a time fill whole cache lines of the transposed result.
    for first in range(0, len(rows), 16):
        some = rows[first : first + 16]
        for position in range(len(features)):
            feature, column = np.uint64(features[position]), columns[position, first : first + 16]
            level, multiple = mean[position], scale[position]
            for row in range(len(some)):
                column[row] = (x[np.uint64(some[row]), feature] - level) * multiple
