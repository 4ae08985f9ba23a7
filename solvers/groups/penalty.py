"""l1 · ‖u‖₁ + Σ c_g ‖u_g‖₂. With several outputs, a group holds its features' coefficients in all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.groups.descent import BlockDescent
from solvers.groups.layout import Groups, Listing, arrange
from solvers.groups.shrinkage import find_pressures, shrink
from solvers.methods.base import LARGEST_SQUARE
from solvers.penalties.proximal import ProximalPenalty
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.proximal_gradient import Prox, ProximalGradient, ProximalGradientFirst
from solvers.runtime import checkpoint


@dataclass(frozen=True)
class GroupLasso(ProximalPenalty):
    groups: Groups
    l1: float = 0.0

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
        flat = np.ascontiguousarray(gradient, np.float64).reshape(-1, groups.count)
        pressures = np.empty_like(flat)
        find_pressures(*groups.layout, self.l1, flat, pressures)
        return pressures.reshape(gradient.shape)[..., 0, :]

    def dual_gaps(self, u: Matrix, gradient: Matrix, strength: float) -> list[tuple[float, float]]:
        gaps = super().dual_gaps(u, gradient, strength)
        if self.groups.overlap and strength and u.any() and gradient.any():
            multiple = strength / (strength + float(self.pressure(self._unabsorbed(u, gradient, strength)).max()))
            gaps.append((multiple, strength * float(self.value(u)) + multiple * float(np.vdot(gradient, u))))
        return gaps

    def _unabsorbed(self, u: Matrix, gradient: Matrix, strength: float) -> Matrix:
        """The downhill gradient, less a point of the dual ball. At the optimum, a proximal step finds all of it."""
        groups = self.groups.across(len(u))
        # Any multiple of u would do. A large one soon settles the groups that are in the model.
        far = u.ravel() * (1e3 * np.abs(gradient).max() / np.abs(u).max())
        target, duals, new = far - gradient.ravel(), np.zeros(len(groups.members)), np.empty(groups.count)
        passes, blocks = max(10, min(1000, 10**7 // len(duals))), len(groups.layout[1]) - 1
        for _ in range(20):
            checkpoint()
            pull = target.copy()
            shrink(*groups.layout, self.l1, strength, 0, blocks, passes, np.ones(len(far)), far, pull, duals, new)
        duals *= np.repeat(
            _within(np.add.reduceat(duals**2, groups.starts[:-1]), strength * groups.weights), groups.sizes
        )
        absorbed = np.clip(target, -strength * self.l1, strength * self.l1) + np.bincount(groups.members, duals)
        return np.asarray(-gradient - absorbed.reshape(u.shape))

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        return group_minimiser(hessian, self.groups.across(len(start)), self.l1, effort)

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float | None:
        """The trace of H(H + the penalty's curvature)⁺ on the non-zeros: how the fit follows its target."""
        features = np.flatnonzero(u.any(axis=0))
        if not len(features):
            return 0.0
        if len(u) * len(features) > LARGEST_SQUARE:
            return None
        groups, values = self.groups.restrict(features).across(len(u)), u[:, features].ravel()
        matrix, factored = hessian_of(features).dense()
        chosen = np.flatnonzero(values)
        matrix = matrix[chosen] @ matrix[chosen].T if factored else matrix[np.ix_(chosen, chosen)]
        bend = strength * _curvature(groups.restrict(chosen), values[chosen])
        # The floor makes a direction that neither term bends count for nothing.
        bend.flat[:: len(bend) + 1] += 1e-10 * (matrix.diagonal() + bend.diagonal()) + 1e-300
        _, solved, failed = lapack.dposv(matrix + bend, matrix)
        return None if failed else round(float(solved.trace()), 6)


def group_minimiser(hessian: Hessian, groups: Groups, l1: float, effort: Effort) -> Minimiser:
    """For any groups of the flattened coefficients."""
    cheap = hessian.worth_factorising(0) if isinstance(hessian, ColumnHessian) else hessian.affordable()
    if cheap:
        return BlockDescent(hessian, groups, l1, effort)
    if not hessian.affordable():
        return ProximalGradient(hessian, _flat_prox(groups, l1), effort)
    return ProximalGradientFirst(
        hessian, _flat_prox(groups, l1), effort, lambda: BlockDescent(hessian, groups, l1, effort)
    )


def _flat_prox(groups: Groups, l1: float) -> Prox:
    """Where groups overlap, each call starts from the last."""
    metric, duals, last = np.ones(groups.count), np.zeros(len(groups.members)), np.zeros(groups.count)

    def prox(point: Vector, threshold: float) -> Vector:
        new = np.empty(groups.count)
        shrink(*groups.layout, l1, threshold, 0, len(groups.layout[1]) - 1, 200, metric, last, point.copy(), duals, new)
        last[:] = new
        return new

    return prox


def _within(squares: Vector, bounds: Vector) -> Vector:
    """The multiples that bring norms within their bounds."""
    return np.asarray(np.divide(bounds, np.sqrt(squares), out=np.ones(len(bounds)), where=np.sqrt(squares) > bounds))


def _curvature(groups: Groups, u: Vector) -> Matrix:
    """The Hessian of Σ c_g ‖u_g‖₂, where no group is zero."""
    norms = np.repeat(np.sqrt(groups.sums(u * u)), groups.sizes)
    bends = np.repeat(groups.weights, groups.sizes) / norms
    radial = np.zeros((len(groups.weights), len(u)))
    radial[np.repeat(np.arange(len(radial)), groups.sizes), groups.members] = np.sqrt(bends) * u[groups.members] / norms
    return np.asarray(np.diag(np.bincount(groups.members, bends)) - radial.T @ radial)


def group_lasso(feature_count: int, feature_groups: Listing | None = None, alpha: float = 0.0) -> GroupLasso:
    """A feature in no group is a group of its own, of weight 1."""
    listing = feature_groups or Listing(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    listing = listing.with_singletons(feature_count, 1.0)
    return GroupLasso(arrange(feature_count, listing._replace(weights=(1 - alpha) * listing.weights)), float(alpha))
