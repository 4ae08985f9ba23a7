"""l1 · ‖u‖₁ + Σ c_g ‖u_g‖₂. With several outputs, a group holds its features' coefficients in all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.groups.descent import BlockDescent
from solvers.groups.freedom import effective_size
from solvers.groups.layout import Groups, Listing, arrange
from solvers.groups.pressure import dual_norm, pressures
from solvers.groups.shrinkage import shrink
from solvers.groups.smoothing import LARGEST_SMOOTHED, SmoothedFinish, solve_smoothed
from solvers.penalties.proximal import ProximalPenalty
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.proximal_gradient import Prox, ProximalGradient, ProximalGradientFirst
from solvers.runtime import checkpoint


@dataclass(frozen=True)
class GroupLasso(ProximalPenalty):
    groups: Groups
    l1: float = 0.0

    @property
    def screening_share(self) -> float:  # type: ignore[override]
        """A norm of several slopes strays less than one slope does. But for groups that overlap it is only a bound."""
        return 0.7 if self.groups.overlap else 0.92

    def value(self, u: Floats) -> Floats:
        norms = np.sqrt(self.groups.sums((u * u).sum(axis=-2)))
        return np.asarray(norms @ self.groups.weights + self.l1 * np.abs(u).sum(axis=(-2, -1)))

    def restrict(self, features: Indices) -> Self:
        return replace(self, groups=self.groups.restrict(features))

    def prox(self, point: Matrix, threshold: float) -> Matrix:
        prox = _flat_prox(self.groups.across(len(point)), self.l1)
        # Each call comes nearer than the last, beside how far it had to go.
        steps = [prox(point.ravel(), threshold) for _ in range(6 if self.groups.overlap else 1)]
        return steps[-1].reshape(point.shape)

    def unpenalised(self, feature_count: int) -> Mask:
        free = np.zeros(feature_count, bool)
        if not self.l1:
            free[self.groups.members[self.groups.starts[:-1][self.groups.weights == 0]]] = True
        return free

    def unscreened(self, feature_count: int) -> Mask:
        return self.unpenalised(feature_count)

    def pressure(self, gradient: Floats) -> Floats:
        groups = self.groups.across(gradient.shape[-2])
        found = pressures(groups, self.l1, gradient.reshape(-1, groups.count))
        return found.reshape(gradient.shape)[..., 0, :]

    def dual_norm(self, gradient: Matrix) -> float:
        groups, flat = self.groups.across(len(gradient)), gradient.ravel()
        found = pressures(groups, self.l1, flat[None])[0]
        return dual_norm(groups, self.l1, flat, found) if groups.overlap else float(found.max())

    def dual_gaps(self, u: Matrix, gradient: Matrix, strength: float) -> list[tuple[float, float]]:
        if not (self.groups.overlap and strength and u.any()):
            return super().dual_gaps(u, gradient, strength)
        # Groups outside the model absorb whatever is under less pressure than lambda.
        pressure = self.pressure(gradient)
        bound, core = float(pressure.max()), np.flatnonzero(pressure > strength)
        if u[:, core].any():
            bound = min(bound, strength + self.restrict(core)._excess(u[:, core], gradient[:, core], strength))
        multiple = strength / max(bound, strength)
        return [(multiple, strength * float(self.value(u)) + multiple * float(np.vdot(gradient, u)))]

    def _excess(self, u: Matrix, gradient: Matrix, strength: float) -> float:
        """The most by which the dual norm can pass lambda: that of what a proximal step from u does not absorb."""
        groups, downhill, l1 = self.groups.across(len(u)), -gradient.ravel(), strength * self.l1
        # Any multiple of u would do. A large one soon settles the groups that are in the model.
        far = u.ravel() * (1e4 * np.abs(downhill).max() / np.abs(u).max())
        norms = np.sqrt(groups.sums(far * far))
        duals = far[groups.members] * np.repeat(strength * groups.weights / np.where(norms, norms, 1), groups.sizes)
        new, metric = np.empty(len(far)), np.ones(len(far))
        blocks, least, stalled = len(groups.layout[1]) - 1, np.inf, 0
        for _ in range(30):
            checkpoint()
            shrink(*groups.layout, self.l1, strength, 0, blocks, 0.0, metric, far, far + downhill, duals, new)
            allowed = _within(np.add.reduceat(duals**2, groups.starts[:-1]), strength * groups.weights)
            absorbed = np.bincount(groups.members, duals * np.repeat(allowed, groups.sizes))
            left = downhill - absorbed - np.clip(far + downhill, -l1, l1)
            excess = float(pressures(groups, self.l1, left[None]).max())
            least, stalled = min(least, excess), 0 if excess < 0.99 * least else stalled + 1
            if stalled == 3:
                break
        if least > 1e-9 * strength and groups.count <= LARGEST_SMOOTHED:
            gram = np.eye(len(far)) * (np.abs(downhill).max() / np.abs(u).max())
            left = downhill - solve_smoothed(gram, -downhill, u.ravel(), groups, self.l1, strength)[1]
            least = min(least, float(pressures(groups, self.l1, left[None]).max()))
        return least

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        return group_minimiser(hessian, self.groups.across(len(start)), self.l1, effort)

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float | None:
        features = np.flatnonzero(u.any(axis=0))
        if not len(features):
            return 0.0
        groups = self.groups.restrict(features).across(len(u))
        return effective_size(hessian_of(features), groups, u[:, features].ravel(), strength)


def group_minimiser(hessian: Hessian, groups: Groups, l1: float, effort: Effort) -> Minimiser:
    """For any groups of the flattened coefficients."""
    cheap = hessian.worth_factorising(0) if isinstance(hessian, ColumnHessian) else hessian.affordable()
    descent = SmoothedFinish if groups.overlap and groups.count <= LARGEST_SMOOTHED else BlockDescent
    if cheap:
        return descent(hessian, groups, l1, effort)
    if not hessian.affordable():
        return ProximalGradient(hessian, _flat_prox(groups, l1), effort)
    return ProximalGradientFirst(hessian, _flat_prox(groups, l1), effort, lambda: descent(hessian, groups, l1, effort))


def _flat_prox(groups: Groups, l1: float) -> Prox:
    """Where groups overlap, each call starts from the last."""
    metric, duals, last = np.ones(groups.count), np.zeros(len(groups.members)), np.zeros(groups.count)

    def prox(point: Vector, threshold: float) -> Vector:
        new = np.empty(groups.count)
        shrink(*groups.layout, l1, threshold, 0, len(groups.layout[1]) - 1, 0.0, metric, last, point.copy(), duals, new)
        last[:] = new
        return new

    return prox


def _within(squares: Vector, bounds: Vector) -> Vector:
    """The multiples that bring norms within their bounds."""
    return np.asarray(np.divide(bounds, np.sqrt(squares), out=np.ones(len(bounds)), where=np.sqrt(squares) > bounds))


def group_lasso(feature_count: int, feature_groups: Listing | None = None, alpha: float = 0.0) -> GroupLasso:
    """A feature in no group is a group of its own, of weight 1."""
    listing = feature_groups or Listing(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    listing = listing.with_singletons(feature_count, 1.0)
    return GroupLasso(arrange(feature_count, listing._replace(weights=(1 - alpha) * listing.weights)), float(alpha))
