"""Paths for a smooth loss and a convex penalty.

A batch of lambdas is solved on the features that are likely to matter. One matrix product then checks every feature
for the whole batch, and whatever follows the first violation is solved again with more features.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import certify
from solvers.algorithms.restricted import PATH_PRECISION, Legacy, restrict
from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.errors import ProblemError
from solvers.losses.base import SmoothLoss
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import no_penalty
from solvers.quadratic.hessian import ColumnHessian, GramHessian, Hessian
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.selection.grid import geometric_grid

_FEW_FEATURES = 150
_POLISHES = 12
_STRIDE_PRECISION = 1e-3


class WorkingSet(Algorithm):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        penalty = cast(ConvexPenalty, sample.penalty)
        _, gradient = null_point(sample, effort)
        loss = cast(SmoothLoss, sample.loss)
        curvature = float((loss.curvature(sample.y, sample.null_eta).diagonal @ sample.weights).mean())
        return geometric_grid(sample, penalty.dual_norm(gradient), curvature, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        penalty, count = cast(ConvexPenalty, sample.penalty), sample.design.feature_count
        screened = sample.moments.covariance is None and count > _FEW_FEATURES
        if screened and 2 * penalty.unscreened(count).sum() < count:
            return _screened_path(sample, lambdas, effort)
        return _plain_path(sample, lambdas, start_point(sample), effort)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        penalty, loss = cast(ConvexPenalty, sample.penalty), cast(SmoothLoss, sample.loss)
        point = _point_of(sample, model)
        if strength == 0 and not penalty.bounded:
            loss.refuse_separation(sample.y, sample.predict(model)[0])
        certificate = best = certify(sample, point, strength)
        lower, upper = penalty.bounds(np.arange(sample.design.feature_count))
        working = (penalty.unscreened(len(lower)) | (strength == 0)) & (lower < upper)
        for attempt in range(min(_POLISHES, effort.limit - 1)):
            drifting = loss.unbounded_message is not None and certificate.drift > 0.5
            if drifting and attempt == 2 and effort.limit > _POLISHES:
                raise ProblemError("penalty", loss.unbounded_message or "", "no_solution")
            if best.meets(tolerance, sample) and not drifting:
                break
            working = _widen(
                working | point[:, :-1].any(axis=0), penalty.pressure(certificate.gradient), 0.99 * strength
            )
            features = np.flatnonzero(working)
            restricted = restrict(sample, features, penalty.restrict(features), effort, rough=False)
            # The gap is of first order in the error, and the objective of second.
            precision = max(tolerance**1.5 / 1000**attempt, 1e-30)
            gradient = certificate.gradient[:, features]
            solved = restricted.solve(np.array([strength]), narrow(point, features), precision, gradient)[0]
            point = widen_point(solved, features, point)
            certificate = certify(sample, point, strength)
            best = certificate if certificate.gap <= best.gap else best
        return best.solution(tolerance, sample)

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        def hessian_of(features: Indices) -> Hessian:
            if sample.moments.covariance is not None:
                return GramHessian(sample.gram()[0][np.ix_(features, features)])
            curvature = cast(SmoothLoss, sample.loss).curvature(sample.y, sample.predict(model)[0])
            return ColumnHessian(
                sample.columns(features)[0], curvature.weighted(sample.weights), sample.problem.fit_intercept
            )

        u = sample.standardised(model)[0][0]
        return cast(ConvexPenalty, sample.penalty).degrees_of_freedom(u, strength, hessian_of)


def start_point(sample: Sample) -> Matrix:
    u = cast(ConvexPenalty, sample.penalty).start(len(sample.y), sample.design.feature_count)
    return np.hstack([u, sample.null_intercepts[:, None]])


def null_point(sample: Sample, effort: Effort) -> tuple[Matrix, Matrix]:
    """The solution for an infinite lambda, and the loss's gradient there."""
    penalty, point = cast(ConvexPenalty, sample.penalty), start_point(sample)
    unpenalised = penalty.unpenalised(sample.design.feature_count)
    features = np.flatnonzero(unpenalised | (point[0, :-1] != 0))
    if not len(features):
        if sample.moments.covariance is not None:
            return point, -2 * sample.multiple * sample.moments.covariance[-1:, :-1]
        return point, sample.correlate(cast(SmoothLoss, sample.loss).slope(sample.y, sample.null_eta) * sample.weights)
    lower, upper = (np.where(unpenalised[features], bound, point[0, features]) for bound in penalty.bounds(features))
    restricted = restrict(sample, features, no_penalty(len(features), lower, upper), effort, rough=False)
    solved = restricted.solve(np.zeros(1), narrow(point, features), 1e-16)
    return widen_point(solved[0], features, point), restricted.full_gradients(solved)[0]


def narrow(point: Matrix, features: Indices) -> Matrix:
    return point.take(np.append(features, -1), axis=1)


def widen_point(narrowed: Matrix, features: Indices, like: Matrix) -> Matrix:
    point = np.zeros_like(like)
    point[:, np.append(features, -1)] = narrowed
    return point


def _point_of(sample: Sample, model: Stretch) -> Matrix:
    u, intercepts = sample.standardised(model)
    return np.hstack([u[0], intercepts.T])


def _stretch(sample: Sample, features: Indices, points: Floats) -> Stretch:
    return sample.to_stretch(features, points[..., :-1], points[..., -1])


def _batch(sample: Sample, lambdas: Vector, screened: bool) -> Vector:
    """The next lambdas: as many as one Hessian and one working set can serve."""
    if screened:
        size, span = 10, 2.0
    elif not cast(SmoothLoss, sample.loss).quadratic:
        size, span = 16, 4.0
    else:
        size, span = (1000 if sample.design.feature_count <= _FEW_FEATURES else 25), 1e12
    return lambdas[: max(1, np.count_nonzero(lambdas[:size] * span > lambdas[0]))]


def _plain_path(sample: Sample, lambdas: Vector, point: Matrix, effort: Effort) -> Iterator[Stretch]:
    features = np.arange(sample.design.feature_count)
    restricted = restrict(sample, features, cast(ConvexPenalty, sample.penalty), effort, rough=True)
    while len(lambdas):
        points = restricted.solve(_batch(sample, lambdas, screened=False), point, PATH_PRECISION)
        yield _stretch(sample, features, points)
        point, lambdas = points[-1], lambdas[len(points) :]


def _screened_path(sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
    penalty, count = cast(ConvexPenalty, sample.penalty), sample.design.feature_count
    point, gradient = null_point(sample, effort)
    reached = float(penalty.pressure(gradient).max())
    unscreened = suspects = penalty.unscreened(count)
    trend, heading = np.zeros_like(gradient), None
    legacy: Legacy | None = None
    while len(lambdas):
        checkpoint()
        # A working set is only a good guess nearby, so a long way down is taken in strides, each roughly.
        striding = 0 < lambdas[0] < 0.5 * reached
        stride = max(0.6 * reached, 1.2 * lambdas[0]) if lambdas[0] > 1e-6 * reached else 0.1 * reached
        batch = np.array([stride]) if striding else _batch(sample, lambdas, screened=True)
        # Between changes of the support, the gradient is close to linear in lambda.
        expected = penalty.pressure(gradient + trend * (batch[-1] - reached))
        working = _widen(suspects | point[:, :-1].any(axis=0), expected, penalty.screening_share * batch[-1])
        features = np.flatnonzero(working)
        if batch[-1] == 0 or len(features) > 0.7 * count:
            yield from _plain_path(sample, lambdas, point, effort)
            return
        restricted = restrict(sample, features, penalty.restrict(features), effort, rough=True)
        if legacy and heading is not None:
            ahead = 0 if cast(SmoothLoss, sample.loss).quadratic else np.log(batch[len(batch) // 2] / reached)
            restricted.prepare_at(narrow(point + heading * ahead, features), legacy)
        points = restricted.solve(batch, narrow(point, features), _STRIDE_PRECISION if striding else PATH_PRECISION)
        gradients = restricted.full_gradients(points)
        legacy = restricted.legacy()
        del restricted
        pressures = penalty.pressure(gradients)
        pressures[:, features] = 0
        clear = pressures.max(axis=1) <= batch * (1 + 1e-7)
        passed = len(batch) if striding or clear.all() else int(clear.argmin())
        suspects = unscreened.copy()
        if passed < len(batch):
            # After a batch that failed from its start, the working set must grow, or the same could happen again.
            suspects[features] |= points[..., :-1].any(axis=(0, 1)) if passed else True
            suspects = _widen(suspects, (pressures[passed:] / batch[passed:, None]).max(axis=0), 0.95)
        if not passed:
            continue
        last = passed - 1
        earlier, point = point, widen_point(points[last], features, point)
        if reached > batch[last]:
            trend = (gradients[last] - gradient) / (batch[last] - reached)
        if reached > 1.1 * batch[last]:
            heading = (point - earlier) / np.log(batch[last] / reached)
        gradient, reached = gradients[last].copy(), min(reached, batch[last])
        if not striding:
            yield _stretch(sample, features, points[:passed])
            lambdas = lambdas[passed:]


def _widen(working: Mask, pressure: Vector, threshold: float) -> Mask:
    """Adds the features under most pressure: those past the threshold, up to a limit, and one at least."""
    pressure = np.where(working, -1, pressure)
    room = 100 + 2 * np.count_nonzero(working)
    candidates = pressure[pressure > threshold]
    if len(candidates) > room:
        return np.asarray(working | (pressure >= np.partition(candidates, -room)[-room]))
    working = working | (pressure > threshold)
    if not working.any():
        working = pressure == pressure.max() if pressure.max() > 0 else np.arange(len(working)) == 0
    return working
