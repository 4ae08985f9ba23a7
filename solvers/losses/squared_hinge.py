"""max(0, 1 − tη)², for t = ±1."""

import numpy as np
from scipy.optimize import brentq

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Curvature, SmoothLoss, over_outputs


class SquaredHinge(SmoothLoss):
    has_margin = True
    curvature_jumps = True

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        shortfall = np.maximum(1 - y * eta, 0)
        return over_outputs(shortfall**2), shortfall * (-2 * y)

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        return Curvature(2.0 * (y * eta < 1))

    def step_curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        return Curvature(np.where(y * eta < 1, 2, 1e-5))

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return over_outputs(np.where(y * dual <= 1e-14, y * dual + dual**2 / 4, np.inf))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        if offset is None:
            return np.asarray(y @ weights)

        def derivative(intercept: float, row: Matrix) -> float:
            return float(self.slope(row, intercept + offset[None])[0] @ weights)

        return np.array([brentq(derivative, -2 - offset.max(), 2 - offset.min(), (row[None],)) for row in y])
