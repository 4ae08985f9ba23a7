"""The curvature of the mean loss on a set of features, with the intercepts minimised out."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import Floats, Mask, Matrix, Vector, blocks
from solvers.caching import cached_property
from solvers.design.base import Columns
from solvers.design.sparse import weighted_gram
from solvers.losses.base import Curvature
from solvers.runtime import checkpoint, share_out

# Past this many coefficients a Cholesky factor costs more to keep up than sweeps over the columns.
_LARGEST_FACTOR = 1200
_LARGEST_GRAM = 4000


class Hessian(ABC):
    """Coefficients are flattened output by output."""

    size: int

    @abstractmethod
    def dense(self) -> tuple[Matrix, bool]:
        """The Hessian and False, or a matrix M with H = MMᵀ and True."""

    @abstractmethod
    def times(self, change: Vector) -> Vector: ...

    def reduce(self, gradients: Floats) -> Matrix:
        """Models × outputs × (features, then the intercept) to the flat gradients that go with this Hessian."""
        return np.ascontiguousarray(gradients[..., :-1]).reshape(len(gradients), -1)

    def intercept_changes(self, gradients: Floats, changes: Matrix) -> Matrix | float:
        """How the intercepts follow these changes of the coefficients."""
        return 0.0

    def affordable(self) -> bool:
        """Whether `dense` is."""
        return True

    def effective_size(self, chosen: Mask, ridge: Vector) -> float | None:
        """The trace of H(H + ridge)⁺ on the chosen coefficients."""
        if not chosen.any():
            return 0.0
        if not self.affordable():
            return None
        matrix, factored = self.dense()
        matrix, ridge = matrix[chosen], ridge[chosen]
        if not factored:
            matrix = matrix[:, chosen]
        elif len(matrix) > matrix.shape[1]:
            # The same trace, from the smaller of the two Gram matrices.
            matrix = matrix / np.sqrt(np.maximum(ridge, 1e-10 * (matrix**2).sum(axis=1) + 1e-300))[:, None]
            matrix, ridge = matrix.T @ matrix, np.ones(matrix.shape[1])
        else:
            matrix = matrix @ matrix.T
        # The floor makes a dependent, unpenalised feature count for nothing.
        ridge = np.maximum(ridge, 1e-10 * matrix.diagonal() + 1e-300)
        factor, failed = lapack.dpotrf(matrix + np.diag(ridge), clean=True)
        if failed:
            return None
        inverse = lapack.dtrtri(factor, overwrite_c=True)[0] * np.sqrt(ridge)[:, None]
        return round(len(ridge) - float(np.vdot(inverse, inverse)), 6)


class GramHessian(Hessian):
    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.size = matrix, len(matrix)

    def dense(self) -> tuple[Matrix, bool]:
        return self.matrix, False

    def times(self, change: Vector) -> Vector:
        return np.asarray(self.matrix @ change)


class ColumnHessian(Hessian):
    """Held as the columns and the rows' weighted curvature. Minimising out the intercepts takes off EᵀE."""

    def __init__(self, columns: Columns, curvature: Curvature, fit_intercept: bool) -> None:
        self.columns, self.curvature = columns, curvature
        self.outputs, self.row_count = curvature.diagonal.shape
        self.size = self.outputs * columns.shape[0]
        self.sparse = not isinstance(columns, np.ndarray)
        self._whitener = np.zeros((self.outputs, self.outputs))
        self.intercept_rows = np.zeros((self.outputs, self.size))
        if fit_intercept and curvature.coupling is None:
            totals = curvature.diagonal.sum(axis=1)
            kept = totals > 1e-13 * totals.max()
            self._whitener = np.diag(np.divide(1, np.sqrt(totals), out=np.zeros(self.outputs), where=kept))
            sums = self._correlate(curvature.diagonal).reshape(self.outputs, -1)
            self.intercept_rows = (self._whitener[:, :, None] * sums).reshape(self.outputs, self.size)
        elif fit_intercept:
            responses = [curvature.times(unit[:, None]) for unit in np.eye(self.outputs)]
            values, vectors = np.linalg.eigh(np.stack([response.sum(axis=1) for response in responses]))
            kept = values > 1e-13 * values[-1]
            self._whitener = (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
            self.intercept_rows = self._whitener @ np.stack([self._correlate(response) for response in responses])

    def reduce(self, gradients: Floats) -> Matrix:
        return np.asarray(super().reduce(gradients) - gradients[..., -1] @ self._whitener @ self.intercept_rows)

    def intercept_changes(self, gradients: Floats, changes: Matrix) -> Matrix:
        return np.asarray(-(gradients[..., -1] @ self._whitener + changes @ self.intercept_rows.T) @ self._whitener)

    def times(self, change: Vector) -> Vector:
        response = self.curvature.times((self._by_row @ change.reshape(self.outputs, -1).T).T)
        return np.asarray(self._correlate(response) - self.intercept_rows @ change @ self.intercept_rows)

    @cached_property
    def _by_row(self) -> Columns:
        return self.columns.T

    @cached_property
    def diagonal(self) -> Vector:
        own, coupling = self.curvature
        own = own if coupling is None else own - coupling**2
        squares = self.columns.power(2) @ own.T if self.sparse else np.einsum("jn,jn,kn->jk", *[self.columns] * 2, own)
        return np.asarray(
            np.maximum(squares.T.ravel() - (self.intercept_rows**2).sum(axis=0), 1e-15 * squares.T.ravel())
        )

    def affordable(self) -> bool:
        return self.size <= _LARGEST_GRAM or (self._has_root() and self.row_count <= _LARGEST_GRAM)

    def worth_factorising(self, support: int) -> bool:
        if self.sparse:
            return self.size <= _LARGEST_GRAM and self.size**2 <= max(4 * self.outputs * self.columns.nnz, 10**4)
        if self._has_root():
            return support <= _LARGEST_FACTOR
        return self.size <= (_LARGEST_GRAM if self.columns.shape[0] < self.row_count / 2 else _LARGEST_FACTOR)

    def dense(self) -> tuple[Matrix, bool]:
        if not self._has_root():
            return self.gram, False
        root = self.columns - self.intercept_rows.T * self._whitener
        root *= np.sqrt(self.curvature.diagonal)
        return root, True

    def _has_root(self) -> bool:
        return not self.sparse and self.outputs == 1 and 2 * self.size > self.row_count

    @cached_property
    def gram(self) -> Matrix:
        count = self.columns.shape[0]
        own, coupling = self.curvature
        gram = np.zeros((self.outputs, count, self.outputs, count))
        for first in range(self.outputs):
            if coupling is None:
                gram[first, :, first] = self._weighted_gram(own[first])
                continue
            gram[first, :, first] = self._weighted_gram(np.maximum(own[first] - coupling[first] ** 2, 0))
            for second in range(first):
                gram[first, :, second] = gram[second, :, first] = -self._weighted_gram(
                    coupling[first] * coupling[second]
                )
        gram = gram.reshape(self.size, self.size)
        # Keeps the matrix positive definite through the rounding of the columns' own precision.
        gram.flat[:: self.size + 1] *= 1 + 8 * float(np.finfo(self.columns.dtype).eps)
        gram -= self.intercept_rows.T @ self.intercept_rows
        return gram

    def _weighted_gram(self, weights: Vector) -> Matrix:
        if self.sparse:
            return weighted_gram(self.columns, weights)
        count, roots = len(self.columns), np.sqrt(weights).astype(self.columns.dtype)

        def add(share: slice) -> Matrix:
            gram = np.zeros((count, count))
            for block in blocks(share.stop - share.start, max(1024, 2**17 // max(count, 1))):
                checkpoint()
                scaled = self.columns[:, share][:, block] * roots[share][block]
                gram += scaled @ scaled.T
            return gram

        return np.asarray(sum(share_out(add, self.row_count, self.row_count * count**2 / 32)))

    def _correlate(self, response: Matrix) -> Vector:
        return np.asarray((self.columns @ response.T.astype(self.columns.dtype)).T.ravel(), np.float64)
