"""log(1 + exp(−tη)), for t = ±1."""

import numpy as np
from scipy.special import expit

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import SEPARABLE, Curvature, Likelihood, exponent_limit, negative_entropy, over_outputs


class Logistic(Likelihood):
    has_margin = True
    unbounded_message = SEPARABLE

    def suits_single_precision(self, y: Matrix) -> bool:
        return True

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        shortfall, limit = eta * -y, exponent_limit(eta)
        odds = np.clip(shortfall, -limit, limit)
        total = np.exp(odds, out=odds) + 1
        # numpy's log1p is not vectorised, and single precision has no digits for it to save.
        value = np.log(total) if eta.dtype == np.float32 else np.log1p(odds)
        odds /= total
        odds *= -y
        return over_outputs(np.maximum(value, shortfall, out=value)), odds

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        odds = np.exp(-np.minimum(np.abs(eta), exponent_limit(eta)))
        return Curvature(odds / (1 + odds) ** 2)

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return over_outputs(negative_entropy(-y * dual) + negative_entropy(1 + y * dual))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        share = np.clip((y > 0) @ weights, 1e-12, 1 - 1e-12)
        odds = np.log(share / (1 - share))
        if offset is None:
            return np.asarray(odds)
        low, high = odds - offset.max(), odds - offset.min()
        for _ in range(60):
            middle = (low + high) / 2
            too_high = expit(middle[:, None] + offset) @ weights > share
            low, high = np.where(too_high, low, middle), np.where(too_high, middle, high)
        return np.asarray(middle)
