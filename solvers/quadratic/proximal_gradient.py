"""Accelerated proximal gradient steps: the minimiser for any penalty that has a proximal operator."""

from collections.abc import Callable
from functools import cache

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, IterativeMinimiser, Minimiser
from solvers.runtime import checkpoint

# The minimiser of ½‖u − point‖² + threshold · R(u), on flattened points.
Prox = Callable[[Vector, float], Vector]
_PATIENCE = 300
# Steps lengthen by this while they meet much less curvature than they allow for.
_BOLDNESS = 0.9


class ProximalGradient(IterativeMinimiser):
    """The step is as long as the curvature met so far allows. Momentum restarts whenever it points uphill."""

    def __init__(self, hessian: Hessian, prox: Prox, effort: Effort) -> None:
        self._times: Callable[[Vector], Vector] = hessian.times
        self._prox, self._effort = prox, effort
        probe = np.cos(np.arange(hessian.size))
        self._curvature = max(float(probe @ hessian.times(probe) / (probe @ probe or 1)), 0.0) or 1.0
        # Restarts come about every 4√(condition number) steps, which tells how far a short step is from the end.
        self._longest_run = 16

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        self._run(anchor, gradient, point, strength, slack, share, self._effort.limit)

    def _run(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float, limit: int
    ) -> bool:
        """False if `limit` steps were not enough."""
        slope = gradient + self._times(point - anchor)
        ahead, slope_ahead, run, gained = point.copy(), slope, 0, 0.0
        for _ in range(limit):
            checkpoint()
            new, response = self._step(ahead, slope_ahead, strength)
            step, stride, new_slope = new - ahead, new - point, slope_ahead + response
            point[:] = new
            gain = self._curvature * float(step @ step) / 2
            gained, run = gained + gain, run + 1
            self._effort.steps += 1
            self._longest_run = max(self._longest_run, run)
            lost_in_rounding = step @ step <= 1e-30 * (new @ new)
            # Until the steps have shrunk a good deal, they say little about how much is left.
            condition = max((self._longest_run / 4) ** 2, 1e4 if gain > 1e-3 * gained else 1)
            if lost_in_rounding or gain * condition <= max(slack, share * gained):
                return True
            if step @ stride < 0:
                run, new_slope = 0, gradient + self._times(point - anchor)
            momentum = run / (run + 3)
            ahead, slope_ahead, slope = new + momentum * stride, new_slope + momentum * (new_slope - slope), new_slope
        return False

    def _step(self, point: Vector, slope: Vector, strength: float) -> tuple[Vector, Vector]:
        """The next point, and the change of the slope on the way there."""
        while True:
            new = self._prox(point - slope / self._curvature, strength / self._curvature)
            step = new - point
            response = self._times(step)
            bend, length = float(step @ response), float(step @ step)
            if not bend > self._curvature * length:
                self._curvature *= _BOLDNESS if bend < self._curvature * length / 2 else 1
                return new, response
            self._curvature = 1.2 * bend / length


class ProximalGradientFirst(ProximalGradient):
    """Hands over to a minimiser that is costly to set up, if its own steps turn out to be too many."""

    def __init__(self, hessian: Hessian, prox: Prox, effort: Effort, successor: Callable[[], Minimiser]) -> None:
        super().__init__(hessian, prox, effort)
        self._hessian, self._successor = hessian, cache(successor)
        if isinstance(hessian, ColumnHessian) and hessian.worth_factorising(0):
            matrix, factored = hessian.dense()
            self._times = _in_single_precision(matrix) if factored else matrix.dot

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        if not self._run(anchor, gradient, point, strength, slack, share, min(_PATIENCE, self._effort.limit)):
            slope = gradient + self._hessian.times(point - anchor)
            lambdas, slacks = np.array([strength]), np.array([slack])
            point[:] = self._successor().minimise(point[None], slope[None], lambdas, slacks, share)[0]


def _in_single_precision(root: Matrix) -> Callable[[Vector], Vector]:
    """Multiplies by root · rootᵀ with half the traffic. Only changes are multiplied, so the error shrinks with them."""
    scale = max(root.max(), -root.min()) or 1.0
    single = np.multiply(root, 1 / scale, out=np.empty(root.shape, np.float32), casting="same_kind")

    def times(change: Vector) -> Vector:
        length = np.sqrt(change @ change) or 1.0
        return np.multiply(
            single @ ((change / length).astype(np.float32) @ single), length * scale**2, dtype=np.float64
        )

    return times
