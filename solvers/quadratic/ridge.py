"""Newton steps under a pure ridge penalty, for a batch of lambdas from one reduction of the Hessian."""

from collections.abc import Callable

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.caching import cached_property
from solvers.quadratic.hessian import ColumnHessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.shifted import Tridiagonal

_SIZES = range(24, 4001)
_WORTH_REDUCING = 3
# Beside the trace, a smaller lambda is lost in the reduction's rounding.
_LEAST_SHARE = 1e-12


class SharedRidge(Minimiser):
    def __init__(self, hessian: ColumnHessian, weights: Vector, effort: Effort, other: Callable[[], Minimiser]) -> None:
        """The penalty is Σ weights · u². `other` builds the minimiser for the lambdas that this one does not suit."""
        self._hessian, self._effort, self._build_other = hessian, effort, other
        self._roots = np.sqrt(2 * weights)
        self._reduced: Tridiagonal | None = None
        self._least = 0.0

    @staticmethod
    def suits(hessian: ColumnHessian, weights: Vector) -> bool:
        shaped = not hessian.sparse and hessian.size in _SIZES and len(hessian.columns) <= 2 * hessian.row_count
        return shaped and bool(weights.min() > 1e-6 * weights.max())

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        if self._reduced is None and len(lambdas) >= _WORTH_REDUCING:
            matrix = self._hessian.gram / self._roots
            matrix /= self._roots[:, None]
            self._least, self._reduced = _LEAST_SHARE * matrix.trace(), Tridiagonal(matrix)
        least = lambdas.min()
        if self._reduced is None or least <= self._least or not self._reduced.is_definite(least / 2):
            return self._other.minimise(anchors, gradients, lambdas, slacks, share)
        self._effort.steps += len(lambdas)
        slopes = gradients / self._roots + lambdas[:, None] * (anchors * self._roots)
        return np.asarray(anchors - self._reduced.solve(slopes, lambdas) / self._roots)

    @cached_property
    def _other(self) -> Minimiser:
        return self._build_other()
