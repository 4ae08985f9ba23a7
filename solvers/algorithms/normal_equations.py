"""Ridge at any positive lambda without eigenvectors, which are most of a decomposition's cost.

A few lambdas get a Cholesky factor each. More share one reduction to a tridiagonal matrix.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import cho_solve, lapack

from solvers import blas
from solvers.algorithms.gram import Scaled, least_trusted
from solvers.arrays import Matrix, Vector
from solvers.compiled import kernel
from solvers.factorisations import reflect, tridiagonalise
from solvers.runtime import blas_threads, checkpoint

_FEW_LAMBDAS = 4


class NormalEquations:
    def __init__(self, scaled: Scaled, lambdas: Vector) -> None:
        """Needs a penalty on every feature. Is of no use unless it turns out `trusted`."""
        self._scaled = scaled
        # The eigenvalue that is given to the intercept's direction, which the rows' Gram matrix is singular in.
        self._lift = 0.0
        if scaled.tall:
            gram, self._right = scaled.feature_gram()
        else:
            gram, self._right = scaled.row_gram(), scaled.target * scaled.roots
            if scaled.sample.problem.fit_intercept:
                self._lift = float(gram.trace()) / len(gram)
                _replace_direction(gram, scaled.roots, gram @ scaled.roots, self._lift)
        unit = gram.diagonal().max()
        self.trusted = bool(1e-100 < unit < 1e100 and lambdas[0] < 1e100)
        if self.trusted:
            floor = least_trusted(float(np.linalg.norm(gram)), lambdas[-1])
            self._system = _Cholesky(gram) if len(lambdas) <= _FEW_LAMBDAS else _Tridiagonal(gram)
            self.trusted = floor < 0 or self._system.is_definite(-floor)

    def coefficients(self, lambdas: Vector) -> Matrix:
        """Models × features."""
        scaled, solutions = self._scaled, self._system.solve(self._right, lambdas)
        if not scaled.tall:
            return scaled.from_duals(solutions)
        u = np.zeros((len(lambdas), scaled.sample.design.feature_count))
        u[:, scaled.penalised] = solutions * scaled.multiple
        return u

    def degrees_of_freedom(self, strength: float) -> float:
        lifted = self._lift / (self._lift + strength)
        return max(len(self._right) - strength * self._system.inverse_trace(strength) - lifted, 0.0)


class _Shifted(ABC):
    """A symmetric matrix plus any multiple of the identity."""

    @abstractmethod
    def is_definite(self, shift: float) -> bool: ...

    @abstractmethod
    def solve(self, right: Vector, shifts: Vector) -> Matrix: ...

    @abstractmethod
    def inverse_trace(self, shift: float) -> float: ...


class _Cholesky(_Shifted):
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._last: tuple[float, Matrix | None] = (np.nan, None)

    def is_definite(self, shift: float) -> bool:
        return self._factor(shift) is not None

    def solve(self, right: Vector, shifts: Vector) -> Matrix:
        return np.array([cho_solve((self._factor(shift), True), right, check_finite=False) for shift in shifts])

    def inverse_trace(self, shift: float) -> float:
        with blas_threads(len(self._matrix) ** 3 / 3):
            inverse = np.triu(lapack.dtrtri(self._factor(shift), lower=True)[0].T)
        return float(np.vdot(inverse, inverse))

    def _factor(self, shift: float) -> Matrix | None:
        """In the lower triangle, by column."""
        if shift != self._last[0]:
            checkpoint()
            factor = self._matrix.copy()
            factor.flat[:: len(factor) + 1] += shift
            with blas_threads(len(factor) ** 3 / 3):
                self._last = (shift, factor.T if _factorise(factor) else None)
        return self._last[1]


class _Tridiagonal(_Shifted):
    def __init__(self, matrix: Matrix) -> None:
        self._reflectors, self._bands = matrix, np.zeros((3, len(matrix)))
        with blas_threads(len(matrix) ** 3):
            tridiagonalise(matrix, self._bands)

    def is_definite(self, shift: float) -> bool:
        return self.inverse_trace(shift) < np.inf

    def solve(self, right: Vector, shifts: Vector) -> Matrix:
        rotated = np.array([right])
        reflect(self._reflectors, self._bands[2], rotated, True)
        solutions = _solve_bands(self._bands, rotated[0], np.ascontiguousarray(shifts))
        reflect(self._reflectors, self._bands[2], solutions, False)
        return solutions

    def inverse_trace(self, shift: float) -> float:
        return _inverse_trace(self._bands, float(shift))


@kernel
def _factorise(matrix: Matrix) -> bool:
    return blas.factorise(matrix, 0, len(matrix))


@kernel
def _replace_direction(matrix: Matrix, direction: Vector, image: Vector, eigenvalue: float) -> None:
    """Projects a unit direction out, and puts it back as an eigenvector. `image` is matrix @ direction."""
    along = eigenvalue
    for row in range(len(matrix)):
        along += direction[row] * image[row]
    for row in range(len(matrix)):
        own, other = along * direction[row] - image[row], direction[row]
        for column in range(len(matrix)):
            matrix[row, column] += own * direction[column] - other * image[column]


@kernel
def _solve_bands(bands: Matrix, right: Vector, shifts: Vector) -> Matrix:
    size = len(right)
    solutions, ratios = np.empty((len(shifts), size)), np.empty(size)
    for model in range(len(shifts)):
        ratio = coupling = value = 0.0
        for row in range(size):
            inverse = 1 / (bands[0, row] + shifts[model] - coupling * ratio)
            value = (right[row] - coupling * value) * inverse
            coupling = bands[1, row]
            ratio = coupling * inverse
            solutions[model, row], ratios[row] = value, ratio
        for row in range(size - 2, -1, -1):
            solutions[model, row] -= ratios[row] * solutions[model, row + 1]
    return solutions


@kernel
def _inverse_trace(bands: Matrix, shift: float) -> float:
    """The derivative of the log determinant, pivot by pivot. Infinite unless the matrix is positive definite."""
    trace = ratio = coupling = slope = 0.0
    for row in range(bands.shape[1]):
        pivot = bands[0, row] + shift - coupling * ratio
        if pivot <= 0:
            return np.inf
        slope = 1 + ratio * ratio * slope
        trace += slope / pivot
        coupling = bands[1, row]
        ratio = coupling / pivot
    return trace
