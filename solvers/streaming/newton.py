"""The proximal Newton driver and the certificate, with passes over a stream in place of rows in memory."""

import numpy as np

from solvers.algorithms.certificate import Certificate
from solvers.algorithms.restricted import Restricted
from solvers.arrays import Floats, Mask, Matrix, Vector
from solvers.errors import ProblemError
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import GramHessian, Hessian
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.selection.folds import Parts
from solvers.streaming.lockstep import Ask
from solvers.streaming.questions import Gaps, Slopes

_POLISHES = 6


class InterceptHessian(GramHessian):
    """From the whole Hessian, whose last row and column are the intercept's."""

    def __init__(self, whole: Matrix, fit_intercept: bool) -> None:
        self._inverse = fit_intercept / (whole[-1, -1] + 1e-300)
        self._follows = whole[-1, :-1] * self._inverse
        matrix = whole[:-1, :-1] - np.outer(self._follows, whole[-1, :-1])
        # Keeps the matrix positive definite through the rounding of the sums.
        matrix.flat[:: len(matrix) + 1] += 1e-14 * whole.diagonal()[:-1]
        super().__init__(matrix)

    def reduce(self, gradients: Floats) -> Matrix:
        return np.asarray(super().reduce(gradients) - gradients[..., -1] * self._follows)

    def intercept_changes(self, gradients: Floats, changes: Matrix) -> Matrix:
        return np.asarray(-gradients[..., -1] * self._inverse - (changes @ self._follows)[:, None])


class OnStream(Restricted):
    """`sample` holds stand-in rows, which give the scales. The real ones, outside `excluded`, weigh `weight` in all.

    Every evaluation brings a Hessian with it, which costs no pass of its own.
    """

    def __init__(
        self, sample: Sample, excluded: Parts, weight: float, penalty: ConvexPenalty, effort: Effort, ask: Ask
    ) -> None:
        count = sample.design.feature_count
        super().__init__(sample, np.arange(count), penalty, effort)
        self._excluded, self._weight, self._ask = excluded, weight, ask
        # A point times this is a model in the caller's units.
        self._to_model = np.diag(np.append(sample.multiple, 1))
        self._to_model[:-1, -1] = -sample.multiple * sample.moments.mean
        self._curved_at, self._whole_hessian = np.empty(0), np.empty(0)
        self._exact = False

    @property
    def mean_curvature(self) -> float:
        """Of the loss, in the last evaluation."""
        return float(self._whole_hessian[-1, -1])

    def full_gradients(self, points: Floats) -> Floats:
        return self._evaluate(points)[1][..., :-1]

    def improve(self, lambdas: Vector, starts: Floats, precision: float) -> Floats:
        """Like `solve`, from a start for each lambda. Good starts take a single pass."""
        objectives, gradients = self._objectives(starts, lambdas)
        floor = 1e-6 * (self.sample.null_excess or objectives[0]) + 1e-300
        points, _, unfinished = self._advance(starts, gradients, lambdas, objectives, precision, floor)
        if unfinished.any():
            rest = points[unfinished]
            self._iterate(lambdas[unfinished], rest, starts[unfinished], objectives[unfinished], precision, floor)
            points[unfinished] = rest
        return points

    def stretch(self, points: Floats) -> Stretch:
        return self.sample.to_stretch(self.features, points[..., :-1], points[..., -1])

    def points(self, models: Stretch) -> Floats:
        u, intercepts = self.sample.standardised(models)
        return np.concatenate([u, intercepts[..., None]], axis=-1)

    def finish(self, strength: float, point: Matrix, tolerance: float) -> tuple[Solution, float | None]:
        """Takes a point of the path to the tolerance, and proves it. Also its degrees of freedom."""
        points, lambdas = point[None], np.array([strength])
        for attempt in range(_POLISHES):
            if self._effort.limit > attempt + 1:
                # The gap is of first order in the error, and the objective of second.
                points = self.improve(lambdas, points, max(tolerance**1.5 / 1000**attempt, 1e-30))
            certificate = self._certify(points[0], strength)
            if certificate.drift and attempt == 2 and self._effort.limit > _POLISHES:
                raise ProblemError("penalty", self._loss.unbounded_message or "", "no_solution")
            if certificate.meets(tolerance, self.sample) and not certificate.drift:
                break
        matrix = self._hessian_at(points[0], unless_close=True).dense()[0]
        size = self._penalty.degrees_of_freedom(
            points[0, :, :-1], strength, lambda features: GramHessian(matrix[np.ix_(features, features)])
        )
        return certificate.solution(tolerance, self.sample), size

    def _certify(self, point: Matrix, strength: float) -> Certificate:
        """As `algorithms.certificate.certify`. The Hessian tells the gradient at the dual point, so two passes do."""
        sample, penalty, u = self.sample, self._penalty, point[:, :-1]
        excess, slopes = self._evaluate(point[None])
        objective = float(excess[0] + sample.least_loss + strength * penalty.value(u))
        unpenalised = (penalty.unpenalised(len(self.features)) | (strength == 0)) & ~sample.constant
        lower, upper = penalty.bounds(self.features)
        free = unpenalised & (lower < u) & (u < upper)
        while True:
            step = self._newton_step(free[0], slopes)
            gradient = (slopes[0] + self._whole_hessian @ step)[:, :-1]
            pulled_off_bound = unpenalised & ~free & np.where(gradient > 0, u > lower, (gradient < 0) & (u < upper))
            if not pulled_off_bound.any():
                break
            free |= pulled_off_bound
        multiples, penalty_gaps = zip(*penalty.dual_gaps(u, np.where(free, 0, gradient), strength), strict=True)
        loss_gaps, drifting = self._ask(Gaps(point[0] @ self._to_model, step @ self._to_model, multiples))
        gap = float(np.nan_to_num(loss_gaps / self._weight + penalty_gaps, nan=np.inf, posinf=np.inf).min())
        model = self.stretch(point[None])
        return Certificate(model, np.empty((1, 0)), objective, max(gap, 0.0), gradient, float(drifting > 0))

    def _newton_step(self, free: Mask, slopes: Floats) -> Vector:
        """On the free coefficients and the intercept."""
        moving = np.flatnonzero(np.append(free, self.sample.problem.fit_intercept))
        step = np.zeros(len(free) + 1)
        if len(moving):
            hessian = self._whole_hessian[np.ix_(moving, moving)]
            scale = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
            values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
            # A floor, not a cut: a gradient along a nearly dependent direction must still show in the gap.
            lengths = (scale * slopes[0, 0, moving]) @ vectors / np.maximum(values, 1e-15 * values[-1] + 1e-300)
            step[moving] = -scale * (vectors @ lengths)
        return step

    def _evaluate(self, points: Floats) -> tuple[Vector, Floats]:
        middle, to_model = len(points) // 2, self._to_model
        excess, gradients, hessian, _ = self._ask(Slopes(points[:, 0] @ to_model, self._excluded, middle))
        if np.isfinite(hessian).all():
            self._curved_at, self._whole_hessian = points[middle].copy(), to_model @ hessian @ to_model.T / self._weight
        return excess / self._weight, (gradients @ to_model.T / self._weight)[:, None]

    def _hessian_at(self, point: Matrix, unless_close: bool) -> Hessian:
        if self._exact and not np.array_equal(point, self._curved_at):
            self._evaluate(point[None])
        return InterceptHessian(self._whole_hessian, self.sample.problem.fit_intercept)

    def _use_double_precision(self) -> None:
        """Slow steps are worth a pass for the Hessian at the very point."""
        self._exact = True

    def _advance(
        self, anchors: Floats, gradients: Floats, lambdas: Vector, objectives: Vector, precision: float, floor: float
    ) -> tuple[Floats, Vector, Mask]:
        if not self._exact or self._minimiser is None:
            self._refresh(anchors[len(anchors) // 2])
        return super()._advance(anchors, gradients, lambdas, objectives, precision, floor)
