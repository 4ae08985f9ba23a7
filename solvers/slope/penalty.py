"""Σ qᵢ |u|₍ᵢ₎, largest first. With several outputs, all their coefficients are ranked together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.compiled import kernel
from solvers.penalties.proximal import ProximalPenalty
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.proximal_gradient import ProximalGradientFirst
from solvers.slope.clusters import TIED, ClusterActiveSet

# Past both of these, so many clusters change places between two lambdas that proximal steps sort them out sooner.
_FEW_CLUSTERS, _FEW_COEFFICIENTS = 150, 350


@dataclass(frozen=True)
class Slope(ProximalPenalty):
    # They never rise, and the first is not zero. Fewer coefficients use only the first ones.
    weights: Vector

    # Pooling lifts the pressure of many features to just under lambda.
    screening_share = 0.97

    def value(self, u: Floats) -> Floats:
        sizes = np.sort(np.abs(u).reshape(*u.shape[:-2], -1))
        return np.asarray(sizes @ self.weights[: sizes.shape[-1]][::-1])

    def restrict(self, features: Indices) -> Self:
        return self

    def prox(self, point: Matrix, threshold: float) -> Matrix:
        flat, moved = point.ravel(), np.zeros(point.size)
        sizes, weights = np.abs(flat), self.weights[: point.size]
        # What is under the lowest threshold ends at zero, and moves nothing above it.
        order = np.flatnonzero(sizes > threshold * weights[-1])
        order = order[np.argsort(-sizes[order])]
        shrunk = sizes[order] - threshold * weights[: len(order)]
        _pool(shrunk, np.ones(len(order)))
        # What is left of a size that just meets its threshold is rounding.
        moved[order] = shrunk * (shrunk > 1e-13 * threshold * weights[0])
        return np.copysign(moved, flat).reshape(point.shape)

    def pressure(self, gradient: Floats) -> Floats:
        """The slopes of the least concave curve over the running sums of the sorted sizes, against those of q."""
        flat = np.abs(gradient, dtype=np.float64).reshape(-1, gradient.shape[-2] * gradient.shape[-1])
        for sizes in flat:
            order = np.argsort(-sizes)
            slopes = sizes[order]
            _pool(slopes, self.weights)
            sizes[order] = slopes
        return np.asarray(flat.reshape(gradient.shape).max(axis=-2))

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        if not hessian.affordable():
            return super().minimiser(hessian, start, effort)
        cheap = not isinstance(hessian, ColumnHessian) or hessian.worth_factorising(0)
        if cheap and (hessian.size <= _FEW_COEFFICIENTS or cluster_count(start) <= _FEW_CLUSTERS):
            return ClusterActiveSet(hessian, self.weights, effort)
        return ProximalGradientFirst(
            hessian, self.flat_prox(start), effort, lambda: ClusterActiveSet(hessian, self.weights, effort)
        )

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float | None:
        """Each cluster is one parameter."""
        if strength:
            return float(cluster_count(u))
        features = np.flatnonzero(u.any(axis=0))
        chosen: Mask = u[:, features].ravel() != 0
        return hessian_of(features).effective_size(chosen, np.zeros(len(chosen))) if len(features) else 0.0


@kernel
def _pool(values: Vector, widths: Vector) -> None:
    """Replaces each value by its run's sum over its run's width, with runs pooled until these ratios never rise."""
    sums, spans, ends, runs = np.empty(len(values)), np.empty(len(values)), np.empty(len(values), np.int64), 0
    for index in range(len(values)):
        total, span = values[index], widths[index]
        while runs and (span == 0 or total * spans[runs - 1] >= sums[runs - 1] * span):
            runs -= 1
            total, span = total + sums[runs], span + spans[runs]
        sums[runs], spans[runs], ends[runs], runs = total, span, index + 1, runs + 1
    for run in range(runs):
        for index in range(ends[run - 1] if run else 0, ends[run]):
            values[index] = sums[run] / spans[run]


def cluster_count(u: Matrix) -> int:
    """How many different sizes there are, other than zero."""
    sizes = np.sort(np.abs(u[u != 0]))
    return int(np.count_nonzero(np.diff(sizes, prepend=0) > TIED * sizes))


def slope(feature_count: int, slope: Vector) -> Slope:
    return Slope(slope)
