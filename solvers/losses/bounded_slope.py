"""Losses of the residual r = y − η whose slope is bounded: the largest a·r − softness·a²/2 over a range of a."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Loss, over_outputs

if TYPE_CHECKING:
    from solvers.sample import Sample


class BoundedSlope(Loss):
    # Zero leaves a kink where the residual is zero.
    softness = 0.0

    @abstractmethod
    def slope_range(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        """The least and the greatest derivative in the residual. They are equally far apart in every row."""

    def value(self, y: Matrix, eta: Floats) -> Floats:
        slope = -self.slope(y, eta)
        return over_outputs(slope * (y - eta - self.softness / 2 * slope))

    def slope(self, y: Matrix, eta: Floats) -> Floats:
        low, high = self.slope_range(y)
        if self.softness:
            return np.asarray(-np.clip((y - eta) / self.softness, low, high))
        return np.asarray(-np.where(y > eta, high, low))

    def dual_gap(self, y: Matrix, eta: Matrix, dual: Matrix) -> Vector:
        """Each row's share of the duality gap, in a form in which an outlier's size cancels exactly."""
        (low, high), slope = self.slope_range(y), self.slope(y, eta)
        allowed = np.abs(dual + np.clip(-dual, low, high)) <= 1e-14 * np.abs(dual)
        return over_outputs(np.where(allowed, (dual - slope) * (y - eta + self.softness / 2 * (dual + slope)), np.inf))

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        """Where the slopes balance. If they do so over a whole interval, its middle."""
        constants = []
        for row in y:
            target, (low, high) = row if offset is None else row - offset, self.slope_range(row)
            constants.append(weighted_quantile(target, weights, float(np.sum(weights * high) / np.max(high - low))))
        return np.array(constants)

    def null_slopes(self, sample: "Sample") -> Vector:
        """The null model's derivatives in the residual. Rows on the kink take equal parts in balancing the others."""
        y, eta, weights = sample.y[0], sample.null_eta[0], sample.weights
        slopes, (low, high) = -self.slope(y, eta), self.slope_range(y)
        tied = np.abs(y - eta) <= 1e-15 * (np.abs(y) + abs(sample.null_intercepts[0]))
        if self.softness or not tied.any():
            return slopes
        slopes = np.where(tied, low, slopes)
        return np.asarray(np.clip(slopes - tied * (slopes @ weights) / weights[tied].sum(), low, high))


class Quantile(BoundedSlope):
    shifts_with_target = True

    def __init__(self, quantile: float) -> None:
        self._quantile = quantile

    def slope_range(self, y: Floats) -> tuple[float, float]:
        return self._quantile - 1, self._quantile


class Absolute(BoundedSlope):
    shifts_with_target = True

    def slope_range(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0


class Hinge(BoundedSlope):
    """For t = ±1, 1 − tη is t times the residual."""

    has_margin = True

    def slope_range(self, y: Floats) -> tuple[Floats, Floats]:
        return np.minimum(y, 0), np.maximum(y, 0)


def weighted_quantile(values: Vector, weights: Vector, share: float) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    first, last = np.minimum(
        np.searchsorted(below, share * below[-1] * np.array([1 - 1e-13, 1 + 1e-13])), len(below) - 1
    )
    return float(values[order[first]] + values[order[last]]) / 2
