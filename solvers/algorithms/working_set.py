"""Paths for a smooth loss and a convex penalty, and the polish that takes one model to its tolerance."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import certify
from solvers.algorithms.points import narrow, null_point, point_of, start_point, stretch_of, widen
from solvers.algorithms.restricted import PATH_PRECISION, restrict
from solvers.algorithms.screening import Screen, admit
from solvers.arrays import Indices, Vector
from solvers.errors import ProblemError
from solvers.losses.base import SmoothLoss
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import ColumnHessian, GramHessian, Hessian
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.selection.grid import geometric_grid

_FEW_FEATURES = 150
_POLISHES = 12


class WorkingSet(Algorithm):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        penalty = cast(ConvexPenalty, sample.penalty)
        _, gradient = null_point(sample, effort)
        loss = cast(SmoothLoss, sample.loss)
        curvature = float((loss.curvature(sample.y, sample.null_eta).diagonal @ sample.weights).mean())
        return geometric_grid(sample, penalty.dual_norm(gradient), curvature, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        penalty, count = cast(ConvexPenalty, sample.penalty), sample.design.feature_count
        point = start_point(sample)
        many = sample.moments.covariance is None and count > _FEW_FEATURES
        if many and 2 * penalty.unscreened(count).sum() < count:
            screen = Screen(sample, effort)
            while len(lambdas) and (stretch := screen.advance(_batch(sample, lambdas, screened=True))):
                yield stretch
                lambdas = lambdas[len(stretch) :]
            if not len(lambdas):
                return
            point = screen.point
        features = np.arange(count)
        restricted = restrict(sample, features, penalty, effort, rough=True)
        while len(lambdas):
            small = restricted.is_small(np.ones_like(point))
            batch = lambdas[:50] if small else _batch(sample, lambdas, screened=False)
            points = restricted.solve(batch, point, PATH_PRECISION)
            yield stretch_of(sample, features, points)
            point, lambdas = points[-1], lambdas[len(points) :]

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        penalty, loss = cast(ConvexPenalty, sample.penalty), cast(SmoothLoss, sample.loss)
        point = point_of(sample, model)
        if strength == 0 and not penalty.bounded:
            loss.refuse_separation(sample.y, sample.predict(model)[0])
        if loss.unbounded_message and np.abs(point).max() > 1e30 and np.abs(sample.predict(model)).max() > 1e30:
            # Newton steps have run off along a direction that has lost its curvature.
            raise ProblemError("penalty", loss.unbounded_message, "no_solution")
        certificate = best = certify(sample, point, strength)
        lower, upper = penalty.bounds(np.arange(sample.design.feature_count))
        working = (penalty.unscreened(len(lower)) | (strength == 0)) & (lower < upper)
        for attempt in range(min(_POLISHES, effort.limit - 1)):
            drifting = loss.unbounded_message is not None and certificate.drift > 0.5
            if drifting and attempt == 2 and effort.limit > _POLISHES:
                raise ProblemError("penalty", loss.unbounded_message or "", "no_solution")
            if best.meets(tolerance, sample) and not drifting:
                break
            working = admit(
                working | point[:, :-1].any(axis=0), penalty.pressure(certificate.gradient), 0.99 * strength
            )
            features = np.flatnonzero(working)
            restricted = restrict(sample, features, penalty.restrict(features), effort, rough=False)
            # The gap is of first order in the error, and the objective of second.
            precision = max(tolerance**1.5 / 1000**attempt, 1e-30)
            gradient = certificate.gradient[:, features]
            solved = restricted.solve(np.array([strength]), narrow(point, features), precision, gradient)[0]
            point = widen(solved, features, point)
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


def _batch(sample: Sample, lambdas: Vector, screened: bool) -> Vector:
    """The next lambdas: as many as one Hessian and one working set can serve."""
    if screened:
        size, span = 10, 2.0
    elif not cast(SmoothLoss, sample.loss).quadratic:
        size, span = 16, 4.0
    else:
        size, span = (1000 if sample.design.feature_count <= _FEW_FEATURES else 25), 1e12
    return lambdas[: max(1, np.count_nonzero(lambdas[:size] * span > lambdas[0]))]
