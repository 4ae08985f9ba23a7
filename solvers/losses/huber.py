"""r² up to |r| = δ, then 2δ|r| − δ²."""

from typing import Self

import numpy as np
from scipy.optimize import brentq

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Curvature, SmoothLoss, over_outputs
from solvers.losses.bounded_slope import BoundedSlope, weighted_quantile
from solvers.robust.multipliers import robust_scale
from solvers.sample import Sample

# In standard deviations. On normal noise this is 95% as efficient as least squares.
_DEFAULT_DELTA = 1.345


class Huber(BoundedSlope, SmoothLoss):
    shifts_with_target = True
    curvature_jumps = True
    softness = 0.5

    def __init__(self, huber_delta: float | None) -> None:
        self._delta = huber_delta or np.nan

    def learnt_from(self, sample: Sample) -> Self:
        return type(self)(_DEFAULT_DELTA * robust_scale(sample)) if np.isnan(self._delta) else self

    def learnt_options(self) -> dict[str, float]:
        return {"huber_delta": self._delta}

    def slope_range(self, y: Floats) -> tuple[float, float]:
        return -2 * self._delta, 2 * self._delta

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        errors = eta - y
        clipped = np.clip(errors, -self._delta, self._delta)
        return over_outputs(clipped * (2 * errors - clipped)), 2 * clipped

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        return Curvature(2.0 * (np.abs(y - eta) <= self._delta))

    def step_curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        sizes = np.maximum(np.abs(y - eta) / self._delta, 1)
        return Curvature(np.where(sizes > 1, 0.02 / sizes, 2))

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return over_outputs(np.where(np.abs(dual) <= 2 * self._delta * (1 + 1e-14), dual * (y + dual / 4), np.inf))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        return np.array([self._location(row if offset is None else row - offset, weights) for row in y])

    def _location(self, target: Vector, weights: Vector) -> float:
        """It lies within δ of the median."""
        median = weighted_quantile(target, weights, 0.5)
        deviations = target - median
        reach = min(self._delta, float(np.abs(deviations).max()))

        def pull(shift: float) -> float:
            return float(np.clip(deviations - shift * reach, -self._delta, self._delta) @ weights)

        if not pull(-1) > 0 > pull(1):
            return median
        return median + reach * float(brentq(pull, -1, 1, xtol=1e-16, disp=False))
