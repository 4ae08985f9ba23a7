"""One singular value decomposition of a sample, which gives least squares and ridge at every lambda.

The decomposition comes from the smaller Gram matrix where that keeps enough digits, and otherwise from a QR
factorisation of the rows. Unpenalised features are projected out first, and become directions that never shrink.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from solvers.algorithms.gram import Scaled, least_trusted
from solvers.arrays import EPSILON, Floats, Matrix, Vector, blocks
from solvers.runtime import blas_threads, checkpoint, share_out


class Spectrum(ABC):
    """Orthogonal directions in the space of fitted values. The fit along each is products / (squares + lambda)."""

    squares: Vector
    products: Vector
    # The first directions belong to the unpenalised features.
    free_count: int

    def __init__(self, scaled: Scaled) -> None:
        self.scaled, self.sample = scaled, scaled.sample
        self._cut = EPSILON * max(len(self.sample.rows), self.sample.design.feature_count, 64)
        self._largest = float((self.sample.mean_squares[scaled.penalised] * scaled.multiple**2).max(initial=0))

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

    @abstractmethod
    def variances(self, strength: float) -> Vector:
        """The diagonal of (XᵀVX + lambda F)⁻¹, where that exists, for the features that vary."""

    def _decompose_free(self, columns: Matrix) -> tuple[Matrix, Vector, Matrix]:
        """The SVD of rows × free features at full rank, with the columns' scales taken out and put back."""
        lengths = np.sqrt(self.sample.mean_squares[self.scaled.free])
        left, values, right = np.linalg.svd(columns / lengths, full_matrices=False)
        kept = values > self._cut * values.max(initial=0)
        self.free_count = int(kept.sum())
        return left[:, kept], values[kept], right[kept] / lengths


class TallSpectrum(Spectrum):
    """It holds each direction's coefficients. A wide sample has fewer directions than features, unless `complete`."""

    def __init__(self, scaled: Scaled, least_lambda: float, complete: bool = False) -> None:
        super().__init__(scaled)
        self._complete = complete or scaled.tall
        if len(scaled.free) or self.sample.moments.covariance is None or not self._from_covariance(least_lambda):
            self._from_rows()

    def _from_covariance(self, least_lambda: float) -> bool:
        gram, products = self.scaled.feature_gram()
        with blas_threads(len(gram) ** 3):
            values, vectors = np.linalg.eigh(gram)
        self.squares, self.products, self.free_count = np.maximum(values, 0), products @ vectors, 0
        self._basis = np.zeros((len(values), self.sample.design.feature_count))
        self._basis[:, self.scaled.penalised] = vectors.T * self.scaled.multiple
        return _is_well_conditioned(values, least_lambda)

    def _from_rows(self) -> None:
        sample, scaled, count = self.sample, self.scaled, self.sample.design.feature_count

        def weighted_blocks(share: slice) -> Iterator[Matrix]:
            for block in blocks(share.stop - share.start, max(2048, count)):
                rows = slice(share.start + block.start, share.start + block.stop)
                yield (
                    np.vstack([sample.dense_columns(np.arange(count), rows), scaled.target[rows]]) * scaled.roots[rows]
                )

        if self._complete:
            triangle = triangle_of(weighted_blocks, len(sample.rows), count + 1)
        else:
            triangle = np.hstack(list(weighted_blocks(slice(0, len(sample.rows))))).T
        free_left, free_values, free_right = self._decompose_free(triangle[:, scaled.free])
        penalised, target = triangle[:, scaled.penalised] * scaled.multiple, triangle[:, -1]
        explained = free_left.T @ penalised
        with blas_threads(count**3):
            left, values, right = np.linalg.svd(penalised - free_left @ explained, full_matrices=False)
        self._basis = np.zeros((self.free_count + len(values), count))
        self._basis[: self.free_count, scaled.free] = free_right
        self._basis[self.free_count :, scaled.penalised] = right * scaled.multiple
        self._basis[self.free_count :, scaled.free] = -(right @ explained.T / free_values) @ free_right
        self.squares = np.concatenate([free_values, values]) ** 2
        # The free features' share of the target would leak into the least directions.
        free_target = target @ free_left
        rest = target - free_left @ free_target
        self.products = np.concatenate([free_target * free_values, rest @ left * values])

    def coefficients(self, amounts: Matrix) -> Matrix:
        return np.asarray(amounts @ self._basis)

    def scores(self, rows: slice) -> Matrix:
        return np.asarray(self._basis @ self.sample.dense_columns(np.arange(self._basis.shape[1]), rows))

    def correlate(self, residual: Vector) -> Vector:
        return np.asarray(self._basis @ self.sample.correlate(residual * self.sample.weights))

    def variances(self, strength: float) -> Vector:
        return np.asarray((self.covariance_root(strength) ** 2).sum(axis=0))

    def covariance_root(self, strength: float) -> Matrix:
        """B, where BᵀB = (XᵀVX + lambda F)⁻¹."""
        if not self._complete:
            return TallSpectrum(self.scaled, strength, complete=True).covariance_root(strength)
        return np.asarray(self._basis * np.sqrt(self.inverses(np.array(strength)))[:, None])


class WideSpectrum(Spectrum):
    def __init__(self, scaled: Scaled, least_lambda: float) -> None:
        super().__init__(scaled)
        sample, row_count = self.sample, len(scaled.roots)
        columns = sample.dense_columns(scaled.free) * scaled.roots
        free_left, self._free_values, self._free_right = self._decompose_free(columns.T)
        # Working in the complement leaves no direction that is singular by construction.
        complement = _Complement(np.vstack([free_left.T, *[scaled.roots] * sample.problem.fit_intercept]))
        gram = scaled.row_gram()
        with blas_threads(row_count**3):
            values, vectors = np.linalg.eigh(complement.narrow(complement.narrow(gram).T))
        if not _is_well_conditioned(values, least_lambda):
            triangle = triangle_of(scaled.weighted_columns, len(scaled.penalised), row_count)
            _, roots, right = np.linalg.svd(complement.narrow(triangle), full_matrices=False)
            values, vectors = roots**2, right.T
        left = complement.widen(vectors.T)
        self._lengths = np.concatenate([self._free_values, np.sqrt(np.maximum(values, 1e-300))])
        self._left = np.vstack([free_left.T, left])
        self._explained = left @ (gram @ free_left)
        self.squares = self._lengths**2
        self.products = self.correlate(scaled.target)

    def coefficients(self, amounts: Matrix) -> Matrix:
        free, duals = amounts[:, : self.free_count], (amounts / self._lengths)[:, self.free_count :]
        u = self.scaled.from_duals(duals @ self._left[self.free_count :])
        u[:, self.scaled.free] = (free - duals @ self._explained / self._free_values) @ self._free_right
        return u

    def scores(self, rows: slice) -> Matrix:
        return np.asarray(self._left[:, rows] * self._lengths[:, None] / self.scaled.roots[rows])

    def correlate(self, residual: Vector) -> Vector:
        return np.asarray(self._left @ (residual * self.scaled.roots) * self._lengths)

    def variances(self, strength: float) -> Vector:
        """The prior's, less what each direction has learnt. A free coefficient inherits some from the others."""
        scaled, free = self.scaled, self.free_count
        variances = np.zeros(self.sample.design.feature_count)
        variances[scaled.penalised] = scaled.multiple**2 / strength
        regression = (self._free_right.T / self._free_values) @ self._left[:free]
        inherited = sum(
            ((regression @ block) ** 2).sum(axis=1)
            for block in scaled.weighted_columns(slice(0, len(scaled.penalised)))
        )
        variances[scaled.free] = inherited / strength + (regression**2).sum(axis=1)
        learnt = self.squares * self.inverses(np.array(strength)) / strength
        for block in blocks(len(self.squares) - free, max(1, 2**22 // len(variances))):
            checkpoint()
            directions = np.eye(block.stop - block.start, len(self.squares), free + block.start)
            variances -= learnt[free:][block] @ self.coefficients(directions) ** 2
        return np.asarray(np.maximum(variances, 0))


class _Complement:
    """An orthonormal basis of all that is orthogonal to a few rows, held as Householder reflections."""

    def __init__(self, taken: Matrix) -> None:
        self._count = min(taken.shape)
        if self._count:
            reflectors, self._scales, *_ = lapack.dgeqrf(taken.T)
            self._reflectors = reflectors[:, : self._count]

    def narrow(self, rows: Matrix) -> Matrix:
        """The rows' coordinates in the basis."""
        return self._reflect(rows, "T")[:, self._count :]

    def widen(self, coordinates: Matrix) -> Matrix:
        return self._reflect(np.pad(coordinates, [(0, 0), (self._count, 0)]), "N")

    def _reflect(self, rows: Matrix, transposition: str) -> Matrix:
        if not self._count or not len(rows):
            return rows
        room = 64 * (len(rows) + 65)
        return np.asarray(lapack.dormqr("L", transposition, self._reflectors, self._scales, rows.T, room)[0].T)


def _is_well_conditioned(ascending: Vector, least_lambda: float) -> bool:
    return not len(ascending) or bool(ascending[0] > least_trusted(ascending[-1], least_lambda))


def triangle_of(transposed_blocks: Callable[[slice], Iterable[Matrix]], length: int, width: int) -> Matrix:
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
