"""Conjugate gradients for ridge and for no penalty, where the Hessian is too large to factorise."""

import numpy as np

from solvers.arrays import Vector
from solvers.quadratic.hessian import ColumnHessian
from solvers.quadratic.minimiser import Effort, IterativeMinimiser
from solvers.runtime import checkpoint

# What the last few steps gained stands in for what is left to gain.
_RECENT_STEPS = 4


class ConjugateGradient(IterativeMinimiser):
    def __init__(self, hessian: ColumnHessian, ridge: Vector, effort: Effort) -> None:
        self._hessian, self._ridge, self._effort = hessian, ridge, effort

    def limit_guess(self, guess: Vector, last: Vector) -> Vector:
        return guess

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        ridge = 2 * strength * self._ridge
        scale = self._preconditioner(ridge)
        residual = -gradient - ridge * point - (self._hessian.times(point - anchor) if (point != anchor).any() else 0)
        direction = scale * residual
        size = float(residual @ direction)
        gains: list[float] = []
        while len(gains) < self._effort.limit:
            checkpoint()
            product = self._hessian.times(direction) + ridge * direction
            curvature = float(direction @ product)
            if not curvature > 1e-15 * (direction * self._hessian.diagonal) @ direction:
                break
            point += size / curvature * direction
            residual -= size / curvature * product
            gains.append(size**2 / curvature / 2)
            if len(gains) > 1 and sum(gains[-_RECENT_STEPS:]) <= max(slack, share * sum(gains)):
                break
            previous, size = size, float(residual @ (scale * residual))
            direction = scale * residual + size / previous * direction
        self._effort.steps += len(gains)

    def _preconditioner(self, ridge: Vector) -> Vector:
        """Scaling by the curvature would stray from the rows' span, where the solution is and no ridge is needed."""
        if not ridge.any():
            return np.ones(len(ridge))
        if ridge.all() and self._hessian.columns.shape[0] > self._hessian.row_count:
            return np.asarray(1 / ridge)
        return np.asarray(1 / np.maximum(self._hessian.diagonal + ridge, 1e-300))
