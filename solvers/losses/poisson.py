"""exp(η) − yη, for counts and other amounts that are not negative."""

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Curvature, Likelihood, exponent_limit, negative_entropy, over_outputs


class Poisson(Likelihood):
    # One row with an extreme feature can change its curvature many times over between lambdas.
    curvature_jumps = True
    unbounded_message = (
        "The unpenalised features separate some zero counts from the rest, so the best coefficients are infinite. "
        "Use a penalty such as `ridge`."
    )

    def suits_single_precision(self, y: Matrix) -> bool:
        # The loss of a large count is a small difference of large terms.
        return bool(y.max() <= 1000 and 0.01 <= y.mean() <= 20)

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        mean = self.predict(eta)
        value = y * eta
        np.subtract(mean, value, out=value)
        mean -= y
        return over_outputs(value), mean

    def predict(self, eta: Floats) -> Floats:
        limited = np.clip(eta, -exponent_limit(eta), exponent_limit(eta))
        return np.asarray(np.exp(limited, out=limited))

    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        return Curvature(self.predict(eta))

    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        return over_outputs(negative_entropy(y + dual) - (y + dual))

    def floor(self, y: Matrix) -> Vector:
        return over_outputs(y - negative_entropy(y))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        exposure = 0.0 if offset is None else offset.max() + np.log(np.exp(offset - offset.max()) @ weights)
        return np.asarray(np.log(np.where(y.any(axis=1), y @ weights, 1e-12)) - exposure)
