"""Total variation and the fused lasso on a signal, exactly and in linear time, by Johnson's dynamic programme."""

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.signals.smoother import Proof, Smoothed, Smoother, geometric

# The programme divides by weights. The certificate is for the true ones.
_LEAST_WEIGHT = 1e-12


class Chain(Smoother):
    """For a `Fused` penalty."""

    needs_bridges = True

    def grid(self, length: int) -> Vector:
        signal, alpha = self.signal, self.penalty.alpha
        gradient = 2 * signal.weights * ((0 if alpha else signal.mean) - signal.y)
        top = self.penalty.dual_norm(gradient[None]) * (1 + 1e-9)
        # Lambda moves a point by about its multiple of the length.
        return geometric(top, 0.05 * self.noise_sd / len(signal.kept), length)

    def solve(self, lambdas: Vector) -> Smoothed:
        signal, alpha = self.signal, self.penalty.alpha
        if alpha:
            values = self._with_l1(lambdas)
        else:
            values = denoise(signal.at_kept(signal.y), signal.at_kept(signal.weights), signal.mean, 0, lambdas)
            if not signal.complete:
                values, solved = np.empty((len(lambdas), len(signal.y))), values
                values[:, signal.kept] = solved
                signal.bridge(values)
        if not lambdas[-1]:
            values[-1, signal.kept] = signal.at_kept(signal.y)
        self.effort.steps += len(lambdas)
        return Smoothed(values, {"size": self.penalty.free_segments(signal.at_kept(values))})

    def prove(self, solved: Smoothed, strength: float, allowed_gap: float) -> Proof:
        signal, values, alpha = self.signal, solved.values[0], self.penalty.alpha
        reach = max(signal.limits[1], values.max()) - min(signal.limits[0], values.min())
        reach += abs(signal.mean) if alpha else 0
        gap = _gap(signal.y, signal.weights, values, strength * alpha, strength * (1 - alpha), reach)
        return Proof(values, float(self.penalty.value(solved.values)), gap)

    def _with_l1(self, lambdas: Vector) -> Matrix:
        """Above zero the L1 term is a constant pull down, and below it a pull up, so each side is total variation.

        Soft thresholding one solution would be right only with equal weights.
        """
        signal, alpha = self.signal, self.penalty.alpha
        y = np.where(signal.weights > 0, signal.y, 0)
        lambdas = np.minimum(lambdas, 4 * np.abs(signal.weights * y).max() / alpha)
        above, below = (denoise(y, signal.weights, signal.mean, side * alpha, lambdas) for side in (1, -1))
        return np.asarray(np.maximum(above, 0, out=above) + np.minimum(below, 0, out=below))


def denoise(y: Vector, weights: Vector, level: float, pull: float, lambdas: Vector) -> Matrix:
    """Minimises the loss + lambda · (pull · Σu + (1 − |pull|) · Σ|Δu|)."""
    values = np.empty((len(lambdas), len(y)))
    # Only the middle of the queue is ever touched, and the rest takes no memory.
    _sweep(y, weights, level, float(pull), lambdas, np.empty((2 * len(y) + 1, 2)), np.empty(len(y)), values)
    return values


@in_place_kernel
def _sweep(
    y: Vector, weights: Vector, level: float, pull: float, lambdas: Vector, knots: Matrix, upper: Vector, values: Matrix
) -> None:
    """Half the derivative of the best cost so far, in the latest point's value, is piecewise linear and rising.

    A knot is the line that passing it adds, and lies at that line's root. Allowing a jump flattens the derivative
    beyond two bounds, and each point is then the next one, clipped to its bounds.
    """
    count, mass, least_weight = len(y), 0.0, _LEAST_WEIGHT / len(y)
    for point in range(count):
        mass += weights[point] * abs(y[point] - level)
    for model in range(len(lambdas)):
        lower, drift = values[model], pull * lambdas[model] / 2
        # Past this nothing jumps, and a larger price would only cost digits.
        price = min((1 - abs(pull)) * lambdas[model] / 2, 2 * (mass + count * abs(drift)))
        first, last, tail, one = np.uint64(count + 1), np.uint64(count), 0.0, np.uint64(1)
        for point in range(count):
            weight = max(weights[point], least_weight)
            own = drift - weights[point] * (y[point] - level)
            bound = price if point < count - 1 else 0.0
            left_slope, left = weight, own - tail + bound
            # The signs of these lines at a knot, found without waiting for a division.
            while first <= last and (left * knots[first, 0] - left_slope * knots[first, 1]) * knots[first, 0] < 0:
                left_slope += knots[first, 0]
                left += knots[first, 1]
                first += one
            right_slope, right = weight, own + tail - bound
            while first <= last and (right * knots[last, 0] - right_slope * knots[last, 1]) * knots[last, 0] > 0:
                right_slope -= knots[last, 0]
                right -= knots[last, 1]
                last -= one
            first, last, tail = first - one, last + one, price
            left_slope, right_slope = max(left_slope, weight), max(right_slope, weight)
            lower[point], upper[point] = -left / left_slope, -right / right_slope
            knots[first, 0], knots[first, 1], knots[last, 0], knots[last, 1] = left_slope, left, -right_slope, -right
        value = lower[count - 1]
        for point in range(count - 1, -1, -1):
            value = max(min(value, upper[point]), lower[point])
            lower[point] = value + level


@in_place_kernel
def _gap(y: Vector, weights: Vector, values: Vector, l1: float, price: float, reach: float) -> float:
    """Carries along the range of dual values that the signs allow. Where a point cannot meet it, it pays for the miss.

    No solution's point is further than `reach` from this one's, which bounds the payment where there is no weight.
    """
    low = high = gap = 0.0
    for point in range(len(y)):
        value, slope = values[point], 2 * weights[point] * (values[point] - y[point])
        low += slope + (l1 if value > 0 else -l1)
        high += slope + (-l1 if value < 0 else l1)
        least = most = 0.0
        if point < len(y) - 1:
            least = price if values[point + 1] > value else -price
            most = -price if values[point + 1] < value else price
        miss = max(low - most, least - high)
        if miss > 0:
            gap += miss * min(miss / (4 * weights[point]), reach)
        low, high = min(max(low, least), most), min(max(high, least), most)
    return gap
