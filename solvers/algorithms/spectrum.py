"""One singular value decomposition of a sample, which gives least squares and ridge at every lambda.

The decomposition comes from the smaller Gram matrix where that keeps eight digits, and otherwise from a QR
factorisation of the rows. Unpenalised features are projected out first, and become directions that never shrink.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import EPSILON, Floats, Matrix, Vector, blocks
from solvers.runtime import blas_threads, checkpoint, share_out
from solvers.sample import Sample

_WELL_CONDITIONED = 1e-7


class Spectrum(ABC):
    """Orthogonal directions in the space of fitted values. The fit along each is products / (squares + lambda)."""

    squares: Vector
    products: Vector
    # The first directions belong to the unpenalised features.
    free_count: int

    def __init__(self, sample: Sample, factors: Vector) -> None:
        self.sample = sample
        self._free = np.flatnonzero((factors == 0) & ~sample.constant)
        self._penalised = np.flatnonzero((factors > 0) & ~sample.constant)
        self._multiple = factors[self._penalised] ** -0.5
        self._roots = np.sqrt(sample.weights)
        self.target: Vector = sample.y[0] - sample.null_eta[0]
        self._cut = EPSILON * max(len(sample.rows), sample.design.feature_count, 64)
        largest = (sample.mean_squares[self._penalised] * self._multiple**2).max(initial=0)
        self._largest = float(largest)

    def inverses(self, lambdas: Floats) -> Floats:
        """1 / (squares + lambda) along a new last axis, with the rank cut where lambda is zero."""
        penalised = np.arange(len(self.squares)) >= self.free_count
        noise = self._cut**2 * self.squares[penalised].max(initial=self._largest)
        denominators = self.squares + lambdas[..., None] * penalised
        kept = ~penalised | (denominators > noise)
        return np.asarray(np.divide(1, denominators, out=np.zeros_like(denominators), where=kept))

    @abstractmethod
    def coefficients(self, amounts: Matrix) -> Matrix:
        """Models × features, from models × directions."""

    @abstractmethod
    def scores(self, rows: slice) -> Matrix:
        """Directions × rows of the sample."""

    @abstractmethod
    def correlate(self, residual: Vector) -> Vector:
        """Each direction's weighted product with the residual."""

    def _decompose_free(self, columns: Matrix) -> tuple[Matrix, Vector, Matrix]:
        """The SVD of rows × free features at full rank, with the columns' scales taken out and put back."""
        lengths = np.sqrt(self.sample.mean_squares[self._free])
        left, values, right = np.linalg.svd(columns / lengths, full_matrices=False)
        kept = values > self._cut * values.max(initial=0)
        self.free_count = int(kept.sum())
        return left[:, kept], values[kept], right[kept] / lengths


class TallSpectrum(Spectrum):
    def __init__(self, sample: Sample, factors: Vector, least_lambda: float) -> None:
        super().__init__(sample, factors)
        if len(self._free) or sample.moments.covariance is None or not self._from_covariance(least_lambda):
            self._from_rows()

    def _from_covariance(self, least_lambda: float) -> bool:
        gram, products = self.sample.gram()
        gram = gram[np.ix_(self._penalised, self._penalised)] * (self._multiple / 2) * self._multiple[:, None]
        with blas_threads(len(gram) ** 3):
            values, vectors = np.linalg.eigh(gram)
        self.squares, self.free_count = np.maximum(values, 0), 0
        self._basis = np.zeros((len(values), self.sample.design.feature_count))
        self._basis[:, self._penalised] = vectors.T * self._multiple
        self.products = self._basis @ products / 2
        return _is_well_conditioned(values, least_lambda)

    def _from_rows(self) -> None:
        sample, count = self.sample, self.sample.design.feature_count

        def weighted_blocks(share: slice) -> Iterator[Matrix]:
            for block in blocks(share.stop - share.start, max(2048, count)):
                rows = slice(share.start + block.start, share.start + block.stop)
                yield np.vstack([sample.dense_columns(np.arange(count), rows), self.target[rows]]) * self._roots[rows]

        triangle = _triangle(weighted_blocks, len(sample.rows), count + 1)
        free_left, free_values, free_right = self._decompose_free(triangle[:, self._free])
        penalised, target = triangle[:, self._penalised] * self._multiple, triangle[:, -1]
        explained = free_left.T @ penalised
        with blas_threads(count**3):
            left, values, right = np.linalg.svd(penalised - free_left @ explained, full_matrices=False)
        self._basis = np.zeros((self.free_count + len(values), count))
        self._basis[: self.free_count, self._free] = free_right
        self._basis[self.free_count :, self._penalised] = right * self._multiple
        self._basis[self.free_count :, self._free] = -(right @ explained.T / free_values) @ free_right
        self.squares = np.concatenate([free_values, values]) ** 2
        self.products = np.concatenate([target @ free_left * free_values, target @ left * values])

    def coefficients(self, amounts: Matrix) -> Matrix:
        return np.asarray(amounts @ self._basis)

    def scores(self, rows: slice) -> Matrix:
        return np.asarray(self._basis @ self.sample.dense_columns(np.arange(self._basis.shape[1]), rows))

    def correlate(self, residual: Vector) -> Vector:
        return np.asarray(self._basis @ self.sample.correlate(residual * self.sample.weights))


class WideSpectrum(Spectrum):
    def __init__(self, sample: Sample, factors: Vector, least_lambda: float) -> None:
        super().__init__(sample, factors)
        row_count = len(sample.rows)
        columns = sample.dense_columns(self._free) * self._roots
        free_left, self._free_values, self._free_right = self._decompose_free(columns.T)
        # Orthonormal directions that the penalised features have no say in.
        taken = np.vstack([free_left.T, *[self._roots] * sample.problem.fit_intercept])

        def weighted_blocks(share: slice) -> Iterator[Matrix]:
            for block in blocks(share.stop - share.start, max(1024, row_count)):
                columns = sample.dense_columns(self._penalised[share][block])
                columns *= self._multiple[share][block, None]
                columns *= self._roots
                yield columns.T

        def kernel_of(share: slice) -> Matrix:
            kernel = np.zeros((row_count, row_count))
            for block in weighted_blocks(share):
                checkpoint()
                kernel += block @ block.T
            return kernel

        count = len(self._penalised)
        kernel = sum(share_out(kernel_of, count, count * row_count**2 / 16))
        # Working in the complement leaves no direction that is singular by construction.
        complement = np.linalg.qr(taken.T, mode="complete")[0][:, len(taken) :]
        with blas_threads(row_count**3):
            values, vectors = np.linalg.eigh(complement.T @ kernel @ complement)
        if not _is_well_conditioned(values, least_lambda):
            _, roots, right = np.linalg.svd(_triangle(weighted_blocks, count, row_count) @ complement, False)
            values, vectors = roots**2, right.T
        left = complement @ vectors
        self._lengths = np.concatenate([self._free_values, np.sqrt(np.maximum(values, 1e-300))])
        self._left = np.vstack([free_left.T, left.T])
        self._explained = left.T @ (kernel @ free_left)
        self.squares = self._lengths**2
        self.products = self.correlate(self.target)

    def coefficients(self, amounts: Matrix) -> Matrix:
        free, duals = amounts[:, : self.free_count], (amounts / self._lengths)[:, self.free_count :]
        multiple = np.zeros(self.sample.design.feature_count)
        multiple[self._penalised] = self._multiple**2
        u = self.sample.correlate(duals @ self._left[self.free_count :] * self._roots)
        u *= multiple
        u[:, self._free] = (free - duals @ self._explained / self._free_values) @ self._free_right
        return u

    def scores(self, rows: slice) -> Matrix:
        return np.asarray(self._left[:, rows] * self._lengths[:, None] / self._roots[rows])

    def correlate(self, residual: Vector) -> Vector:
        return np.asarray(self._left @ (residual * self._roots) * self._lengths)


def _is_well_conditioned(ascending: Vector, least_lambda: float) -> bool:
    return not len(ascending) or bool(ascending[0] + least_lambda > _WELL_CONDITIONED * ascending[-1])


def _triangle(transposed_blocks: Callable[[slice], Iterable[Matrix]], length: int, width: int) -> Matrix:
    """R of the QR factorisation of a `length` × `width` matrix that is only ever seen a block of rows at a time."""

    def absorb(pieces: Iterable[Matrix]) -> Matrix:
        triangle = np.zeros((width, width), order="F")
        for piece in pieces:
            checkpoint()
            if piece.size:
                triangle = lapack.dtpqrt(0, min(32, width), triangle, piece.T, overwrite_a=True, overwrite_b=True)[0]
        return triangle

    triangles = share_out(lambda share: absorb(transposed_blocks(share)), length, length * width**2 / 8)
    return triangles[0] if len(triangles) == 1 else absorb(triangle.T for triangle in triangles)
