"""Solving with a symmetric matrix plus each of several multiples of the identity."""

from abc import ABC, abstractmethod
from itertools import cycle

import numpy as np
from scipy.linalg import cho_solve, lapack

from solvers import blas
from solvers.arrays import Matrix, Vector
from solvers.compiled import kernel
from solvers.factorisations import reflect, tridiagonalise
from solvers.runtime import blas_threads, checkpoint


class Shifted(ABC):
    @abstractmethod
    def is_definite(self, shift: float) -> bool: ...

    @abstractmethod
    def solve(self, rights: Matrix, shifts: Vector) -> Matrix:
        """A row for each shift. There is a right-hand side for each, or one for all."""

    @abstractmethod
    def inverse_trace(self, shift: float) -> float: ...


class Cholesky(Shifted):
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._last: tuple[float, Matrix | None] = (np.nan, None)

    def is_definite(self, shift: float) -> bool:
        return self._factor(shift) is not None

    def solve(self, rights: Matrix, shifts: Vector) -> Matrix:
        pairs = zip(cycle(rights), shifts, strict=False)
        return np.array([cho_solve((self._factor(shift), True), right, check_finite=False) for right, shift in pairs])

    def inverse_trace(self, shift: float) -> float:
        with blas_threads(len(self._matrix) ** 3 / 3):
            inverse = lapack.dtrtri(self._factor(shift), lower=True)[0]
        return float(lapack.dlantr("F", inverse, uplo="L")) ** 2

    def _factor(self, shift: float) -> Matrix | None:
        """In the lower triangle, by column."""
        if shift != self._last[0]:
            checkpoint()
            factor = self._matrix.copy()
            factor.flat[:: len(factor) + 1] += shift
            with blas_threads(len(factor) ** 3 / 3):
                self._last = (shift, factor.T if _factorise(factor) else None)
        return self._last[1]


class Tridiagonal(Shifted):
    """Overwrites the matrix. The reduction costs about five Cholesky factors, and then each shift next to nothing."""

    def __init__(self, matrix: Matrix) -> None:
        self._reflectors, self._bands = matrix, np.zeros((3, len(matrix)))
        with blas_threads(len(matrix) ** 3):
            tridiagonalise(matrix, self._bands)

    def is_definite(self, shift: float) -> bool:
        return self.inverse_trace(shift) < np.inf

    def solve(self, rights: Matrix, shifts: Vector) -> Matrix:
        rotated = np.array(rights, order="C")
        reflect(self._reflectors, self._bands[2], rotated, True)
        solutions = _solve_bands(self._bands, rotated, np.array(shifts))
        reflect(self._reflectors, self._bands[2], solutions, False)
        return solutions

    def inverse_trace(self, shift: float) -> float:
        return _inverse_trace(self._bands, float(shift))


@kernel
def _factorise(matrix: Matrix) -> bool:
    return blas.factorise(matrix, 0, len(matrix))


@kernel
def _solve_bands(bands: Matrix, rights: Matrix, shifts: Vector) -> Matrix:
    size = rights.shape[1]
    solutions, ratios = np.empty((len(shifts), size)), np.empty(size)
    for model in range(len(shifts)):
        ratio = coupling = value = 0.0
        for row in range(size):
            inverse = 1 / (bands[0, row] + shifts[model] - coupling * ratio)
            value = (rights[model % len(rights), row] - coupling * value) * inverse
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
