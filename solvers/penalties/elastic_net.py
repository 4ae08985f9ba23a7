"""Σ fⱼ (α|uⱼ| + (1 − α)uⱼ²) within bounds. The lasso, ridge and no penalty at all are its corners."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.caching import cached_property
from solvers.errors import ProblemError
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.active_set import ActiveSet
from solvers.quadratic.conjugate_gradient import ConjugateGradient
from solvers.quadratic.coordinate_descent import CoordinateDescent
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.ridge import SharedRidge


@dataclass(frozen=True)
class ElasticNet(ConvexPenalty):
    l1: Vector
    l2: Vector
    lower: Vector
    upper: Vector
    bounded: bool = False

    @property
    def terms(self) -> Matrix:
        """As the kernels take them."""
        return np.array([self.l1, self.l2, self.lower, self.upper])

    def on_scale(self, scale: Vector, scaleless: Mask) -> Self:
        if not self.bounded:
            return self
        # Only a bound that excludes zero can make a constant feature's coefficient count.
        charged = ~(scaleless & ((self.lower > 0) | (self.upper < 0)))
        with np.errstate(over="ignore"):
            return type(self)(self.l1 * charged, self.l2 * charged, self.lower * scale, self.upper * scale, True)

    def restrict(self, features: Indices) -> Self:
        lower, upper = self.bounds(features)
        return replace(self, l1=self.l1[features], l2=self.l2[features], lower=lower, upper=upper)

    def bounds(self, features: Indices) -> tuple[Vector, Vector]:
        return self.lower[features], self.upper[features]

    def value(self, u: Floats) -> Floats:
        return np.asarray((np.abs(u) @ self.l1 + (u * u) @ self.l2).sum(axis=-1))

    def prox(self, point: Matrix, threshold: float | Floats) -> Matrix:
        """The minimiser of ½‖u − point‖² + threshold · R(u)."""
        shrunk = (point - np.clip(point, -threshold * self.l1, threshold * self.l1)) / (1 + 2 * threshold * self.l2)
        return np.asarray(np.clip(shrunk, self.lower, self.upper) if self.bounded else shrunk)

    def start(self, outputs: int, feature_count: int) -> Matrix:
        return np.asarray(np.minimum(np.maximum(np.zeros((outputs, feature_count)), self.lower), self.upper))

    def unscreened(self, feature_count: int) -> Mask:
        return np.asarray((self.l1 == 0) | (self.lower > 0) | (self.upper < 0))

    def lightest_share(self) -> float:
        kinks = self.l1[self.l1 > 0]
        return float(kinks.min() / np.median(kinks)) if len(kinks) and kinks.min() < kinks.max() else 1.0

    def ridge_weights(self, feature_count: int) -> Vector:
        return self.l2

    @cached_property
    def _inverse_l1(self) -> Vector:
        return np.asarray(np.divide(1, self.l1, out=np.zeros(len(self.l1)), where=self.l1 > 0))

    def pressure(self, gradient: Floats) -> Floats:
        push = self._unblocked(gradient, 0.0)
        pressure: Floats = push[..., 0, :] if push.shape[-2] == 1 else push.max(axis=-2)
        pressure *= self._inverse_l1
        return pressure

    def unpenalised(self, feature_count: int) -> Mask:
        return np.asarray(self.l1 + self.l2 == 0)

    def dual_gaps(self, u: Matrix, gradient: Matrix, strength: float) -> list[tuple[float, float]]:
        l1, l2 = strength * self.l1, strength * self.l2
        push = self._unblocked(gradient, u)
        kinked = (push > l1) & (l1 > 0)
        shrink = float((l1 / np.where(kinked, push, 1)).min(where=kinked, initial=1.0))
        shrinks = {shrink, 1.0} if self.bounded or l2.any() else {shrink}
        # One step below the limit, so that rounding cannot carry the product past it.
        return [(each, self._dual_gap(u, gradient * (each * (1 - 4e-16)), l1, l2)) for each in shrinks]

    def _dual_gap(self, u: Matrix, gradient: Matrix, l1: Vector, l2: Vector) -> float:
        """How much lower gradient · u + penalty could be."""
        excess = np.abs(gradient) - l1
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            best = np.clip(np.where(excess > 0, -np.sign(gradient) * excess / (2 * l2), 0), self.lower, self.upper)
            gap = float((gradient * (u - best) + l1 * (np.abs(u) - np.abs(best)) + l2 * (u - best) * (u + best)).sum())
        return gap if np.isfinite(gap) else np.inf

    def _unblocked(self, gradient: Floats, u: Matrix | float) -> Floats:
        """The size of the gradient, where no bound stands in its way."""
        if not self.bounded:
            return np.asarray(np.abs(gradient))
        return np.asarray(np.maximum(gradient * (u > self.lower), -gradient * (u < self.upper)))

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        if isinstance(hessian, ColumnHessian) and not (self.bounded or self.l1.any()):
            weights = np.tile(self.l2, len(start))
            if SharedRidge.suits(hessian, weights):
                return SharedRidge(hessian, weights, effort, lambda: self._general_minimiser(hessian, start, effort))
        return self._general_minimiser(hessian, start, effort)

    def _general_minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        terms = np.concatenate([self.terms] * len(start), axis=1)
        support = np.count_nonzero((start != 0) | (self.l1 == 0))
        if isinstance(hessian, ColumnHessian) and not hessian.worth_factorising(int(support)):
            if not (self.bounded or self.l1.any()):
                return ConjugateGradient(hessian, np.tile(self.l2, len(start)), effort)
            return CoordinateDescent(hessian, terms, effort)
        return ActiveSet(hessian, terms, effort)

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float | None:
        moving = (u != 0) | (strength * self.l1 == 0)
        if self.bounded:
            moving &= (self.lower < u) & (u < self.upper)
        features = np.flatnonzero(moving.any(axis=0))
        ridge = 2 * strength * self.l2[features]
        if not ridge.any() and len(u) == 1 and (strength * self.l1[features]).all():
            return float(len(features))
        return hessian_of(features).effective_size(moving[:, features].ravel(), np.tile(ridge, len(u)))


def elastic_net(
    feature_count: int,
    alpha: float,
    penalty_factors: Vector | None = None,
    lower_bounds: Vector | None = None,
    upper_bounds: Vector | None = None,
    nonnegative: bool = False,
) -> ElasticNet:
    factors = np.ones(feature_count) if penalty_factors is None else penalty_factors
    lower = np.full(feature_count, -np.inf) if lower_bounds is None else lower_bounds
    upper = np.full(feature_count, np.inf) if upper_bounds is None else upper_bounds
    if nonnegative:
        lower = np.maximum(lower, 0)
    if (lower > upper).any():
        floor = "0, which `nonnegative` asks for" if lower_bounds is None else "its entry in `lower_bounds`"
        raise ProblemError("upper_bounds", f"The upper bound of feature {np.argmax(lower > upper)} is below {floor}.")
    bounded = nonnegative or lower_bounds is not None or upper_bounds is not None
    return ElasticNet(alpha * factors, (1 - alpha) * factors, lower, upper, bounded)


def no_penalty(feature_count: int, lower: Vector | None = None, upper: Vector | None = None) -> ElasticNet:
    return elastic_net(feature_count, 0.0, np.zeros(feature_count), lower, upper)
