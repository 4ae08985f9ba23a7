"""Total variation on an image, by the accelerated primal-dual method of Chambolle and Pock."""

from typing import Any

import numpy as np
from scipy.fft import dctn, idctn

from solvers.arrays import Floats, Matrix, SingleOrDoubleMatrix, Vector
from solvers.caching import cached_property
from solvers.compiled import in_place_kernel, kernel
from solvers.penalties.variation import slopes
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.signals.smoother import Proof, Signal, Smoothed, Smoother

# The planes of the state. `_AHEAD` is the extrapolated image; the last two are the dual field.
_TARGET, _WEIGHT, _IMAGE, _AHEAD, _ACROSS, _DOWN = range(6)
_PIXELS_PER_CHECKPOINT = 2**26


class Flow:
    """Minimises Σ weight · (u − target)² / 2 + radius · TV(u), from wherever it last stood.

    Each plane has a spare row and column. The dual field is stored one step on, so that zeros lead up to it.
    """

    def __init__(self, target: Matrix, weights: Floats, dtype: Any) -> None:
        self.planes = np.zeros((6, target.shape[0] + 1, target.shape[1] + 1), dtype)
        self.target, self.weights, self.image = self.planes[:_AHEAD, :-1, :-1]
        self.target[:], self.weights[:], self.image[:] = target, weights, target
        self._flat = self.planes.reshape(-1, self.planes.shape[2])

    @property
    def field(self) -> Floats:
        return np.stack([self.planes[_ACROSS, :-1, 1:], self.planes[_DOWN, 1:, :-1]])

    def advance(self, radius: float, step: float, convexity: float, count: int) -> float:
        """Returns the step to go on with."""
        # Rounding must not carry the field past the radius.
        return _advance(self._flat, radius * (1 - 4 * float(np.finfo(self.planes.dtype).eps)), step, convexity, count)

    def restart(self) -> None:
        self.planes[_AHEAD] = self.planes[_IMAGE]

    def measure(self, radius: float, reach: float) -> tuple[float, float, float]:
        """The duality gap, the loss and the total variation.

        No pixel is further than `reach` from its best value. With 0, those with no weight are only judged roughly.
        """
        return _measure(self._flat, radius, reach)

    def settle(self, radius: float, allowed: float, own_share: float, reach: float, effort: Effort) -> None:
        weights = self.weights
        convexity = 0.3 * max(float(weights.min(where=weights > 0, initial=1)), 0.1)
        if reach and not weights.all():
            convexity /= 3
        self.restart()
        step, done = 1.0, 0
        while done < effort.limit:
            checkpoint()
            count = min(10 + done // 8, 1 + _PIXELS_PER_CHECKPOINT // weights.size, effort.limit - done)
            step, done = self.advance(radius, step, convexity, count), done + count
            gap, loss, variation = self.measure(radius, reach)
            if gap <= min(allowed, own_share * (loss + radius * variation)):
                break
        effort.steps += done


class Image(Smoother):
    """For an `ImageVariation` penalty. It works on the image less its mean, over its spread."""

    noise_order = 2

    def __init__(self, signal: Signal, penalty: Any, noise_sd: float | None, effort: Effort, path_gap: float) -> None:
        """A path's points have a gap within `path_gap` of the null model's loss, and ten times that of their own."""
        super().__init__(signal, penalty, noise_sd, effort)
        self._path_gap = path_gap

    @cached_property
    def _spread(self) -> float:
        return float(np.sqrt(self.signal.losses(np.array([[self.signal.mean]]))[0])) or 1.0

    @cached_property
    def _target(self) -> Matrix:
        target = (self.signal.y[None] - self.signal.mean) / self._spread
        if not self.signal.complete:
            self.signal.bridge(target)
        return target.reshape(self.penalty.shape)

    @cached_property
    def _weights(self) -> Matrix:
        return np.asarray(self.signal.weights.reshape(self.penalty.shape) * len(self.signal.kept))

    @cached_property
    def _flow(self) -> Flow:
        return Flow(self._target, self._weights, np.float32)

    def grid(self, length: int) -> Vector:
        """Larger lambdas erase all but the broadest shapes, and take the longest."""
        unit = 2 * (self.noise_sd or self._spread) / len(self.signal.kept)
        return np.geomspace(3 * unit if length > 1 else unit, 0.05 * unit, length)

    def solve(self, lambdas: Vector) -> Smoothed:
        values = np.array([self._follow(self._flow, strength) for strength in lambdas])
        return Smoothed(values * self._spread + self.signal.mean, {})

    def prove(self, solved: Smoothed, strength: float, allowed_gap: float) -> Proof:
        signal, radius = self.signal, self._radius(strength)
        if not radius or signal.limits[0] == signal.limits[1]:
            values = np.where(signal.weights > 0, signal.y, solved.values[0])
            return Proof(values, float(self.penalty.value(values[None])), 0.0)
        if self._is_flat(radius):
            return Proof(np.full(len(signal.y), signal.mean), 0.0, 0.0)
        flow, unit = Flow(self._target, self._weights, np.float64), 2 * self._spread**2 / len(signal.kept)
        if "_flow" not in vars(self):
            self._follow(self._flow, strength)
        flow.planes[_IMAGE:] = self._flow.planes[_IMAGE:]
        # The best image lies within the range of the data, and this one strays less than that range from it.
        reach = 2 * float(np.ptp(self._target))
        gap, _, variation = flow.measure(radius, reach)
        if gap * unit > allowed_gap:
            flow.settle(radius, 0.99 * allowed_gap / unit, 1.0, reach, self.effort)
            gap, _, variation = flow.measure(radius, reach)
        return Proof(flow.image.ravel() * self._spread + signal.mean, variation * self._spread, gap * unit)

    def _radius(self, strength: float) -> float:
        return strength * len(self.signal.kept) / (2 * self._spread)

    def _is_flat(self, radius: float) -> bool:
        """Where steps would be slow, a field that carries the flat image's residuals proves it the best."""
        return radius > 2 and radius >= self._flattening_radius

    @cached_property
    def _flattening_radius(self) -> float:
        return longest_arrow(field_with_divergence(self._weights * self._target))

    def _follow(self, flow: Flow, strength: float) -> Vector:
        radius = self._radius(strength)
        if self._is_flat(radius):
            return np.zeros(flow.image.size)
        if radius < 1e-15:
            flow.image[:], flow.planes[_ACROSS:] = flow.target, 0
        else:
            allowed = 0.99 * self._path_gap * len(self.signal.kept) / 2
            flow.settle(radius, allowed, max(10 * self._path_gap, 1e-6 / radius), 0.0, self.effort)
        return np.asarray(flow.image, np.float64).ravel()


class ProbedImage(Image):
    """Finds the degrees of freedom from how the solution follows a little added noise (Ramani, Blu and Unser)."""

    @cached_property
    def _probe(self) -> Matrix:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.penalty.shape)
        size = 0.2 * max(self.noise_sd / self._spread, 1e-3)
        return np.asarray(np.divide(size * signs, np.sqrt(self._weights), out=0 * signs, where=self._weights > 0))

    @cached_property
    def _twin(self) -> Flow:
        return Flow(self._target + self._probe, self._weights, np.float32)

    def solve(self, lambdas: Vector) -> Smoothed:
        values = super().solve(lambdas).values
        moved = np.array([self._follow(self._twin, strength) for strength in lambdas])
        moved -= (values - self.signal.mean) / self._spread
        weighted = (self._probe * self._weights).ravel()
        shares = moved @ weighted / (self._probe.ravel() @ weighted)
        return Smoothed(values, {"size": np.clip(shares * len(self.signal.kept), 1, len(self.signal.kept))})


def field_with_divergence(source: Matrix) -> Floats:
    """The smallest one. `source` sums to zero. Cosines diagonalise the Laplacian of a grid."""
    down, across = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in source.shape)
    laplacian = down[:, None] + across
    laplacian[0, 0] = np.inf
    return np.stack(slopes(idctn(dctn(source) / laplacian)))


def longest_arrow(field: Floats) -> float:
    return float(np.hypot(*field).max())


@kernel
def _advance(planes: SingleOrDoubleMatrix, radius: float, step: float, convexity: float, count: int) -> float:
    """Each step passes over the planes once: a row of the field, then that row of the image."""
    stride, width = len(planes) // 6, planes.shape[1] - 1
    # Numbers of the planes' own precision keep the loops in it.
    typed = np.empty(5, planes.dtype)
    for _ in range(count):
        slowing = 1 / np.sqrt(1 + 2 * convexity * step)
        typed[0], typed[1], typed[2], typed[3], typed[4] = radius, step, 1 / (8 * step), slowing, 1.0
        limit, primal, dual, momentum, one = typed[0], typed[1], typed[2], typed[3], typed[4]
        for row in range(stride - 1):
            ahead, below = planes[_AHEAD * stride + row], planes[_AHEAD * stride + min(row + 1, stride - 2)]
            across, down = planes[_ACROSS * stride + row], planes[_DOWN * stride + row + 1]
            ahead[width] = ahead[width - 1]
            for column in range(width):
                first = across[column + 1] + dual * (ahead[column + 1] - ahead[column])
                second = down[column] + dual * (below[column] - ahead[column])
                shrink = limit / max(np.sqrt(first * first + second * second), limit)
                across[column + 1], down[column] = first * shrink, second * shrink
            target, weight = planes[_TARGET * stride + row], planes[_WEIGHT * stride + row]
            image, above = planes[_IMAGE * stride + row], planes[_DOWN * stride + row]
            for column in range(width):
                inflow = (across[column + 1] - across[column]) + (down[column] - above[column])
                change = primal * (inflow + weight[column] * (target[column] - image[column]))
                change /= one + primal * weight[column]
                image[column] += change
                ahead[column] = image[column] + momentum * change
        step *= slowing
    return step


@in_place_kernel
def _measure(planes: SingleOrDoubleMatrix, radius: float, reach: float) -> tuple[float, float, float]:
    stride, width = len(planes) // 6, planes.shape[1] - 1
    gap = loss = variation = 0.0
    for row in range(stride - 1):
        target, weight = planes[_TARGET * stride + row], planes[_WEIGHT * stride + row]
        image, below = planes[_IMAGE * stride + row], planes[_IMAGE * stride + min(row + 1, stride - 2)]
        across, down = planes[_ACROSS * stride + row], planes[_DOWN * stride + row + 1]
        above = planes[_DOWN * stride + row]
        image[width] = image[width - 1]
        for column in range(width):
            first, second = image[column + 1] - image[column], below[column] - image[column]
            length, residual = np.sqrt(first * first + second * second), image[column] - target[column]
            inflow = (across[column + 1] - across[column]) + (down[column] - above[column])
            miss = abs(weight[column] * residual - inflow)
            gap += radius * length - (across[column + 1] * first + down[column] * second)
            gap += miss * (miss / (2 * weight[column]) if weight[column] > 0 else max(reach, miss / 2))
            loss += weight[column] * residual * residual
            variation += length
    return max(gap, 0.0), loss / 2, variation
