"""Cross-entropy over several classes. `y` has a 1 in each row's class."""

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import SEPARABLE, Curvature, Likelihood, exponent_limit, negative_entropy


class Multinomial(Likelihood):
    has_margin = True
    unbounded_message = SEPARABLE

    def suits_single_precision(self, y: Matrix) -> bool:
        return True

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        below_top = eta - eta.max(axis=-2, keepdims=True)
        own = np.einsum("...kn,kn->...n", below_top, y)
        shares = np.exp(np.maximum(below_top, -exponent_limit(eta), out=below_top), out=below_top)
        total = shares.sum(axis=-2, keepdims=True)
        shares /= total
        shares -= y
        return np.log(total[..., 0, :]) - own, shares

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        shares = self.predict(eta)
        return Curvature(shares, shares)

    def predict(self, eta: Floats) -> Floats:
        return self.slope(np.zeros(eta.shape[-2:]), eta)

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return np.asarray(negative_entropy(y + dual).sum(axis=0))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        logs = np.log(np.maximum(y @ weights, 1e-12))
        return np.asarray(logs - logs.mean())

    def margins(self, y: Matrix, eta: Matrix) -> Floats:
        return np.asarray((y * eta).sum(axis=0) - eta.max(axis=0, where=y == 0, initial=-np.inf))

    def redundant_outputs(self) -> int:
        return 1
