"""r², with no ½."""

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Curvature, SmoothLoss, over_outputs


class Squared(SmoothLoss):
    shifts_with_target = True
    quadratic = True

    def value(self, y: Matrix, eta: Floats) -> Floats:
        return over_outputs(np.square(y - eta))

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        return self.value(y, eta), self.slope(y, eta)

    def slope(self, y: Matrix, eta: Floats) -> Floats:
        return np.asarray(2 * (eta - y))

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        return Curvature(np.full(y.shape, 2.0))

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return over_outputs(dual * (y + dual / 4))

    def dual_gap(self, y: Matrix, eta: Matrix, dual: Matrix) -> Vector:
        """In this form nothing cancels, so a near-perfect fit keeps its digits."""
        return self.value(y, eta - dual / 2)

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        return np.asarray((y if offset is None else y - offset) @ weights)

    def deviance(self, mean_excess: Floats, row_count: int) -> Floats:
        return np.asarray(row_count * np.log(np.maximum(mean_excess, np.finfo(float).tiny)))
