"""Penalties on the differences between neighbouring coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.penalties.base import ConvexPenalty, Penalty
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.intervals import Intervals, dual_norm
from solvers.quadratic.minimiser import Effort, Minimiser


@dataclass(frozen=True)
class Fused(ConvexPenalty):
    """α‖u‖₁ + (1 − α) Σ|Δu|. It is a norm where α is above 0, and only then serves as a `ConvexPenalty`."""

    alpha: float

    def value(self, u: Floats) -> Floats:
        steps = np.diff(u)
        total = (1 - self.alpha) * np.abs(steps, out=steps).sum(axis=(-2, -1))
        return np.asarray(total + self.alpha * np.abs(u).sum(axis=(-2, -1)) if self.alpha else total)

    def dual_norm(self, gradient: Matrix) -> float:
        """With α at 0, the gradient must sum to zero."""
        if not self.alpha:
            return float(np.abs(np.cumsum(gradient, axis=1)).max())
        return max(dual_norm(np.ascontiguousarray(row), self.alpha) for row in gradient)

    def free_segments(self, u: Matrix) -> Vector:
        """For each row, how many levels can move with the data."""
        begins = np.ones(u.shape, bool)
        if self.alpha < 1:
            np.not_equal(u[:, 1:], u[:, :-1], out=begins[:, 1:])
        return np.asarray(np.count_nonzero(begins & (u != 0) if self.alpha else begins, axis=1), float)

    def unscreened(self, feature_count: int) -> Mask:
        """A feature cannot be left out without cutting the chain."""
        return np.ones(feature_count, bool)

    def restrict(self, features: Indices) -> Self:
        return self

    def pressure(self, gradient: Floats) -> Floats:
        norms = [self.dual_norm(model) for model in gradient.reshape(-1, *gradient.shape[-2:])]
        return np.repeat(np.reshape(norms, (*gradient.shape[:-2], 1)), gradient.shape[-1], axis=-1)

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        return Intervals(hessian, self.alpha, effort)

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float:
        return float(self.free_segments(u).sum())


@dataclass(frozen=True)
class ImageVariation(Penalty):
    """Σ √(dx² + dy²), by forward differences."""

    shape: tuple[int, int]

    def value(self, u: Floats) -> Floats:
        across, down = slopes(u.reshape(*u.shape[:-1], *self.shape))
        return np.asarray(np.sqrt(across * across + down * down).sum(axis=(-3, -2, -1)))


@dataclass(frozen=True)
class Jumps(Penalty):
    """The number of changes of level, between segments of `min_segment` at least."""

    min_segment: int

    def value(self, u: Floats) -> Floats:
        return np.asarray(np.count_nonzero(u[..., 1:] != u[..., :-1], axis=(-2, -1)), float)

    def details(self, u: Vector) -> dict[str, Any]:
        return {"change_points": (np.flatnonzero(u[1:] != u[:-1]) + 1).tolist()}


def slopes(image: Floats) -> tuple[Floats, Floats]:
    """Along the rows and down the columns; 0 at the far edges."""
    return np.diff(image, append=image[..., -1:]), np.diff(image, axis=-2, append=image[..., -1:, :])


def total_variation(feature_count: int, shape: tuple[int, int] | None = None) -> Penalty:
    return ImageVariation(shape) if shape else Fused(0.0)


def fused_lasso(feature_count: int, alpha: float) -> Fused:
    return Fused(alpha)


def potts(feature_count: int, min_segment: int) -> Jumps:
    return Jumps(min_segment)
