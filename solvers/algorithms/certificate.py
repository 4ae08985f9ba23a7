"""The duality gap of a model under a smooth loss, computed from the rows and over every feature.

The dual point starts as the loss's slope. One Newton step on the intercepts and the unpenalised features makes it
orthogonal to them, and the penalty then shrinks it until it is feasible.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from solvers.arrays import Mask, Matrix, Vector
from solvers.losses.base import Curvature, SmoothLoss
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import ColumnHessian
from solvers.runtime import checkpoint
from solvers.sample import Sample

_LARGEST_DIRECT_SOLVE = 3000


@dataclass(frozen=True)
class Certificate:
    model: Stretch
    eta: Matrix
    objective: float
    # Infinite where no feasible dual point was found.
    gap: float
    # The loss's gradient at the dual point.
    gradient: Matrix
    # The most that the Newton step moves any row's predictor. It stays near 1 when the minimum is at infinity.
    drift: float = 0.0

    def meets(self, tolerance: float, sample: Sample) -> bool:
        # Where the null model is perfect its excess is 0, and a gap that is the square of rounding must still pass.
        rounding = 1e-28 * abs(sample.least_loss)
        return self.gap <= max(tolerance * (sample.null_excess or self.objective - sample.least_loss), rounding)

    def solution(self, tolerance: float, sample: Sample) -> Solution:
        gap = self.gap if np.isfinite(self.gap) else None
        return Solution(self.model, self.objective, self.eta, self.meets(tolerance, sample), gap)


def certify(sample: Sample, point: Matrix, strength: float, aims: Matrix | None = None) -> Certificate:
    """Where `aims` is not zero, the Newton step also brings the dual point's gradient to it."""
    loss, penalty = cast(SmoothLoss, sample.loss), cast(ConvexPenalty, sample.penalty)
    u, everything = point[:, :-1], np.arange(sample.design.feature_count)
    unpenalised = (penalty.unpenalised(len(everything)) | (strength == 0)) & ~sample.constant
    if loss.redundant_outputs():
        # Of the models that predict alike, the smallest.
        point = point - point.mean(axis=0) * np.append(unpenalised & (not penalty.bounded), True)
        u = point[:, :-1]
    model = sample.to_stretch(everything, u[None], point[None, :, -1])
    eta = sample.predict(model)[0]
    objective = float(sample.mean_loss(eta) + strength * penalty.value(u))
    slope, curvature = loss.slope(sample.y, eta), loss.curvature(sample.y, eta)
    lower, upper = penalty.bounds(everything)
    free = unpenalised & (lower < u) & (u < upper)
    aims = np.zeros(u.shape) if aims is None else aims
    for _ in range(10):
        change = _newton_change(sample, free | (aims != 0), aims, slope, curvature)
        if change is None:
            return Certificate(model, eta, objective, np.inf, sample.correlate(slope * sample.weights))
        drift = np.abs(change if len(change) == 1 else change - change.mean(axis=0)).max()
        dual = slope + curvature.times(change)
        gradient = sample.correlate(dual * sample.weights)
        if loss.has_margin and not loss.unbounded_message and (crossed := sample.y * dual > 1e-14).any():
            # These rows have passed the margin, where the loss is flat.
            slope, curvature = slope * ~crossed, Curvature(curvature.diagonal * ~crossed)
            continue
        if not penalty.bounded:
            break
        pulled_off_bound = unpenalised & ~free & np.where(gradient > 0, u > lower, (gradient < 0) & (u < upper))
        if not pulled_off_bound.any():
            break
        free |= pulled_off_bound
    gap = min(
        penalty_gap + float(loss.dual_gap(sample.y, eta, shrink * dual) @ sample.weights)
        for shrink, penalty_gap in penalty.dual_gaps(u, np.where(free, 0, gradient), strength)
    )
    if free.any():
        gradient = sample.correlate(slope * sample.weights)
    return Certificate(model, eta, objective, max(gap, 0.0), gradient, float(drift))


def _newton_change(sample: Sample, free: Mask, aims: Matrix, slope: Matrix, curvature: Curvature) -> Matrix | None:
    """What a Newton step on the free coefficients and the intercepts does to the predictors."""
    weights, features = sample.weights, np.flatnonzero(free.any(axis=0))
    if not len(features) and curvature.coupling is None:
        return np.asarray(
            (sample.problem.fit_intercept * -(slope @ weights) / (curvature.diagonal @ weights + 1e-300))[:, None]
        )
    columns, _ = sample.columns(features)
    hessian = ColumnHessian(columns, curvature.weighted(weights), sample.problem.fit_intercept)
    gradients = np.hstack([(slope * weights) @ columns.T - aims[:, features], (slope @ weights)[:, None]])[None]
    chosen = free[:, features].ravel()
    step = _solve(hessian, chosen, -hessian.reduce(gradients)[0] * chosen)
    if step is None:
        return None
    intercepts = hessian.intercept_changes(gradients, step[None])
    return np.asarray(step.reshape(len(slope), -1) @ columns + intercepts.T)


def _solve(hessian: ColumnHessian, chosen: Mask, right: Vector) -> Vector | None:
    """H⁺ · right on the chosen coefficients."""
    step = np.zeros(hessian.size)
    if not chosen.any():
        return step
    # A feature that is constant wherever the loss curves is one with the intercept.
    distinct = hessian.diagonal > 1e-14 * (hessian.intercept_rows**2).sum(axis=0)
    scale = (chosen & distinct) / np.sqrt(np.maximum(hessian.diagonal, 1e-300))
    if hessian.size <= _LARGEST_DIRECT_SOLVE:
        values, vectors = np.linalg.eigh(hessian.gram * scale * scale[:, None])
        # A floor, not a cut: a gradient along a nearly dependent direction must still show in the gap.
        return np.asarray(
            scale * (vectors @ ((scale * right) @ vectors / np.maximum(values, 1e-15 * values[-1] + 1e-300)))
        )
    operator = LinearOperator((hessian.size,) * 2, lambda change: scale * hessian.times(scale * change), dtype=float)
    step, failed = cg(operator, scale * right, rtol=1e-6, maxiter=2000, callback=lambda _: checkpoint())
    return None if failed else np.asarray(scale * step)
