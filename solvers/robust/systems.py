"""Newton steps for a Hessian of the form XᵀCX / width + diagonal, where few rows may have any curvature C."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.sparse.linalg import LinearOperator, cg

from solvers import blas
from solvers.arrays import Matrix, Vector
from solvers.compiled import kernel
from solvers.design.sparse import weighted_gram
from solvers.runtime import checkpoint

_LARGEST_SPARSE_FACTOR = 2000
# With this many columns to each row that has curvature, it is quicker to factorise on the rows.
_WIDE = 1.5


def system_of(x: Any) -> "System":
    """`x` is rows × columns, as a C-ordered array or a CSR array."""
    return DenseSystem(x) if isinstance(x, np.ndarray) else SparseSystem(x)


class System(ABC):
    def __init__(self, x: Any) -> None:
        self.x = x
        self.slow = x.size > 10**5

    @abstractmethod
    def correlate(self, values: Vector) -> Vector: ...

    @abstractmethod
    def newton_step(self, curvature: Vector, width: float, diagonal: Vector, gradient: Vector) -> tuple[Vector, Vector]:
        """The step, and X times it."""


class DenseSystem(System):
    """Few rows change their slope or their curvature from one step to the next, so sums are kept and corrected."""

    def __init__(self, x: Matrix) -> None:
        super().__init__(x)
        rows, count = x.shape
        self._values, self._products = np.zeros(rows), np.zeros(count)
        self._gram = np.zeros((count, count) if count < _WIDE * rows else (0, 0))
        # The curvature that is in the Gram matrix, and then how many corrections that has had.
        self._counted = np.zeros(rows + 1)

    def correlate(self, values: Vector) -> Vector:
        if not self.slow:
            return np.asarray(values.dot(self.x))
        _correct_products(self.x, values, self._values, self._products)
        return self._products

    def newton_step(self, curvature: Vector, width: float, diagonal: Vector, gradient: Vector) -> tuple[Vector, Vector]:
        step = _dense_step(self.x, curvature, width, diagonal, gradient, self._gram, self._counted)
        return step, self.x.dot(step)


class SparseSystem(System):
    def __init__(self, x: Any) -> None:
        super().__init__(x)
        self._transposed = x.T
        # Where conjugate gradients have failed they will fail again, so some steps go straight to a factorisation.
        self._direct_steps = 0

    def correlate(self, values: Vector) -> Vector:
        return np.asarray(self._transposed @ values)

    def newton_step(self, curvature: Vector, width: float, diagonal: Vector, gradient: Vector) -> tuple[Vector, Vector]:
        rows, scale = np.flatnonzero(curvature), diagonal**-0.5
        band, pull = self.x[rows], -gradient * scale
        band.data *= scale[band.indices] * np.repeat(np.sqrt(curvature[rows] / width), np.diff(band.indptr))
        step = scale * (self._solve(band, pull) if len(rows) else pull)
        return step, self.x @ step

    def _solve(self, band: Any, pull: Vector) -> Vector:
        """(I + BᵀB)⁻¹ pull. Conjugate gradients get as long as a factorisation would take."""
        side, transposed = min(band.shape), band.T
        direct = side <= _LARGEST_SPARSE_FACTOR
        rounds = side**3 // (100 * band.nnz + 10**6) if direct else 500
        self._direct_steps -= 1
        if (rounds > 20 and self._direct_steps < 0) or not direct:
            shape, diagonal = (len(pull), len(pull)), 1 + np.bincount(band.indices, band.data**2, len(pull))
            hessian = LinearOperator(shape, lambda step: step + transposed @ (band @ step), dtype=float)
            scaling = LinearOperator(shape, lambda step: step / diagonal, dtype=float)
            step, failed = cg(hessian, pull, rtol=1e-2, maxiter=rounds, M=scaling, callback=lambda _: checkpoint())
            if not (failed and direct):
                return np.asarray(step)
            self._direct_steps = 20
        by_rows = side < len(pull)
        columns = band if by_rows else transposed.tocsr()
        gram = weighted_gram(columns, np.ones(columns.shape[1]))
        gram.flat[:: side + 1] = gram.diagonal() * (1 + 1e-14) + 1
        factor, failed = lapack.dpotrf(gram.T, overwrite_a=True)
        if failed:
            return pull
        solved = cho_solve((factor, False), band @ pull if by_rows else pull, check_finite=False)
        return np.asarray(pull - transposed @ solved if by_rows else solved)


@kernel
def _correct_products(x: Matrix, values: Vector, known: Vector, products: Vector) -> None:
    for row in range(len(values)):
        change = values[row] - known[row]
        if change != 0:
            known[row] = values[row]
            for column in range(len(products)):
                products[column] += change * x[row, column]


@kernel
def _dense_step(
    x: Matrix, curvature: Vector, width: float, diagonal: Vector, gradient: Vector, gram: Matrix, counted: Vector
) -> Vector:
    """Factorises on the columns, or on the rows that have curvature where those are far fewer."""
    count, band, changed = len(gradient), 0, 0
    for row in range(len(curvature)):
        band += curvature[row] > 0
        changed += curvature[row] != counted[row]
    by_rows = _WIDE * band <= count
    size = band if by_rows else count
    step, solved, factor = np.empty(count), np.empty(size), np.empty((size, size))
    buffer = np.empty((count, band) if by_rows else (128, count))
    if by_rows:
        for column in range(count):
            step[column] = 1 / np.sqrt(diagonal[column])
        filled = 0
        for row in range(len(curvature)):
            if curvature[row] > 0:
                root, total = np.sqrt(curvature[row] / width), 0.0
                for column in range(count):
                    buffer[column, filled] = entry = root * step[column] * x[row, column]
                    total -= entry * step[column] * gradient[column]
                solved[filled] = total
                filled += 1
    else:
        counted[-1] += changed
        if changed > band or counted[-1] > 8 * band:
            gram.fill(0.0)
            counted.fill(0.0)
        for sign in (1.0, -1.0):
            filled = 0
            for row in range(len(curvature)):
                change = sign * (curvature[row] - counted[row])
                if change > 0:
                    root, counted[row] = np.sqrt(change), curvature[row]
                    for column in range(count):
                        buffer[filled, column] = root * x[row, column]
                    filled += 1
                if filled == len(buffer) or (filled and row == len(curvature) - 1):
                    blas.add_gram(buffer, filled, 0, count, sign, gram)
                    filled = 0
        for column in range(count):
            solved[column] = -gradient[column] * width
    jitter = 1e-15
    while size and jitter < 1e3:
        for first in range(size):
            for second in range(first, size):
                factor[first, second] = 0.0 if by_rows else gram[first, second]
        if by_rows:
            blas.add_gram(buffer, count, 0, size, 1.0, factor)
        for first in range(size):
            own = abs(factor[first, first]) * (1 + jitter)
            factor[first, first] = own + (1.0 if by_rows else diagonal[first] * width + jitter / len(curvature))
        if blas.factorise(factor, 0, size):
            blas.solve_triangle(factor, 0, size, solved, True)
            blas.solve_triangle(factor, 0, size, solved, False)
            break
        jitter *= 100
    if not by_rows:
        return solved
    for column in range(count):
        total = step[column] * gradient[column]
        for position in range(band):
            total += buffer[column, position] * solved[position]
        step[column] *= -total
    return step
