"""What is asked of a way to clean a signal."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import comb
from typing import Any

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.caching import cached_property
from solvers.quadratic.minimiser import Effort

# Of a standard normal variable: the median size, and the variance of the part within ±3.
_MEDIAN_SIZE, _TRUNCATION, _TRUNCATED_VARIANCE = 0.6744897501960817, 3.0, 0.9733369246625415


@dataclass(frozen=True)
class Signal:
    """`weights` sum to 1. They are 0 outside `kept`, where `y` must have no influence on anything."""

    y: Vector
    weights: Vector
    kept: Indices

    @property
    def complete(self) -> bool:
        return len(self.kept) == len(self.y)

    def at_kept(self, values: Vector) -> Vector:
        return values if self.complete else values.take(self.kept, axis=-1)

    @cached_property
    def limits(self) -> tuple[float, float]:
        y = self.at_kept(self.y)
        return float(y.min()), float(y.max())

    @cached_property
    def mean(self) -> float:
        return float(np.clip(self.y @ self.weights, *self.limits))

    def losses(self, values: Matrix) -> Vector:
        residuals = values - self.y
        return np.asarray(np.square(residuals, out=residuals) @ self.weights)

    def bridge(self, values: Matrix) -> None:
        """Puts each point with no weight on the line between its neighbours."""
        missing = np.flatnonzero(self.weights == 0)
        after = missing - np.arange(len(missing))
        left, right = self.kept[np.maximum(after - 1, 0)], self.kept[np.minimum(after, len(self.kept) - 1)]
        share = (missing - left) / np.maximum(right - left, 1)
        values[:, missing] = values[:, left] + share * (values[:, right] - values[:, left])

    def noise_sd(self, order: int) -> float:
        """At a point of average weight, from the differences of this order. Jumps and spikes are left out."""
        order = min(order, len(self.kept) - 1)
        if not order:
            return 0.0
        sizes = np.abs(self._differences(order))
        rough = float(np.median(sizes)) / _MEDIAN_SIZE
        if rough <= 1e-14 * max(map(abs, self.limits)):
            # Most neighbours are equal. Noise, as of rare counts, comes straight back, and a clean step does not.
            steps = self._differences(1)
            return float(np.sqrt(max(-2 * steps[1:] @ steps[:-1], 1e-6 * steps @ steps) / len(steps)))
        # The median alone wastes most of a short signal.
        for _ in range(2):
            usual = sizes[sizes <= _TRUNCATION * rough]
            rough = float(np.sqrt(usual @ usual / len(usual) / _TRUNCATED_VARIANCE))
        return rough

    def _differences(self, order: int) -> Vector:
        """Scaled to have the variance of the noise."""
        variances = 1 / np.maximum(len(self.kept) * self.at_kept(self.weights), 1e-200)
        spreads = np.convolve(variances, [comb(order, lag) ** 2 for lag in range(order + 1)], "valid")
        return np.asarray(np.diff(self.at_kept(self.y), order) / np.sqrt(spreads))


@dataclass(frozen=True)
class Smoothed:
    """Cleaned signals as rows, and named figures with an entry for each. `size` is the degrees of freedom."""

    values: Matrix
    figures: dict[str, Vector]


@dataclass(frozen=True)
class Proof:
    """`gap` is None where the problem is not convex and `values` is its exact solution."""

    values: Vector
    roughness: float
    gap: float | None
    details: dict[str, Any] = field(default_factory=dict)


class Smoother(ABC):
    """Serves one set of kept points, on one thread."""

    # The order of the differences that show the noise.
    noise_order = 1
    # What it gives a point with no weight is no guide to that point's value.
    needs_bridges = False

    def __init__(self, signal: Signal, penalty: Any, noise_sd: float | None, effort: Effort) -> None:
        self.signal, self.penalty, self.given_noise_sd, self.effort = signal, penalty, noise_sd, effort

    @cached_property
    def noise_sd(self) -> float:
        return self.given_noise_sd or self.signal.noise_sd(self.noise_order)

    @abstractmethod
    def grid(self, length: int) -> Vector:
        """The lambdas worth trying, largest first."""

    @abstractmethod
    def solve(self, lambdas: Vector) -> Smoothed: ...

    @abstractmethod
    def prove(self, solved: Smoothed, strength: float, allowed_gap: float) -> Proof:
        """Takes one solution to within the allowed gap if it can, and says how close it is."""

    def criterion(self, name: str, lambdas: Vector, figures: dict[str, Vector]) -> Vector:
        """`figures` also has each solution's `loss`."""
        loss, share = figures["loss"], figures["size"] / len(self.signal.kept)
        if name == "gcv":
            return np.asarray(np.divide(loss, (1 - share) ** 2, out=np.full(len(loss), np.inf), where=share < 1 - 1e-9))
        # Stein's unbiased estimate of the mean squared distance from the noiseless signal.
        return np.asarray(loss + self.noise_sd**2 * (2 * share - 1))


def geometric(top: float, bottom: float, length: int) -> Vector:
    """Spans two decades at least. A constant signal gives no `top`, and any lambda will do for it."""
    top = top or 1.0
    return np.geomspace(top, min(max(bottom, 1e-30 * top), top / 100), length)
