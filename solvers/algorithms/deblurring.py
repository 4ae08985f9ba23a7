"""The squared loss with an image's total variation, by accelerated proximal gradient steps.

Each proximal step is a few turns of the image denoiser, which keeps its dual field from one step to the next.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Vector
from solvers.losses.base import Curvature
from solvers.path import Solution, Stretch
from solvers.penalties.variation import ImageVariation
from solvers.quadratic.hessian import ColumnHessian, GramHessian, Hessian
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.signals.image import Flow, field_with_divergence, longest_arrow

# The gap that a path's points are solved to, as a share of the null model's loss.
_PATH_GAP = 1e-4
_STEPS_PER_CHECK, _TURNS_PER_STEP = 20, 5


class _Descent:
    """The image's level costs nothing, so it is minimised out, as the intercept is."""

    def __init__(self, sample: Sample, effort: Effort) -> None:
        self._sample, self._effort, self._penalty = sample, effort, cast(ImageVariation, sample.penalty)
        self._features = np.arange(sample.design.feature_count)
        self._hessian: Hessian
        if sample.moments.covariance is None:
            curvature = Curvature(2 * sample.weights[None])
            self._hessian = ColumnHessian(sample.columns(self._features)[0], curvature, sample.problem.fit_intercept)
        else:
            self._hessian = GramHessian(sample.gram()[0])
        self._pull = sample.correlate(2 * sample.weights * (sample.y - sample.null_eta)[0])
        self._level_response = self._hessian.times(np.ones(len(self._features)))
        stiffness = float(self._level_response.sum())
        self._level_give = 1 / stiffness if stiffness > 1e-13 * sample.mean_squares.sum() else 0.0
        self._step = self._safe_step()
        self._flow = Flow(np.zeros(self._penalty.shape), np.ones(()), np.float64)
        self.u = np.zeros(len(self._features))

    def largest_lambda(self) -> float:
        """One at which the image is certainly flat."""
        return longest_arrow(field_with_divergence(self._gradient(self.u).reshape(self._penalty.shape)))

    def descend(self, strength: float, share: float) -> float:
        """Returns the duality gap, which is within this share of the null model's loss unless the steps run out."""
        flow, radius = self._flow, max(strength * self._step, 1e-150)
        ahead, age = self.u, 0
        for done in range(self._effort.limit):
            if not done % _STEPS_PER_CHECK and (gap := self._gap(strength)) <= share * self._sample.null_excess:
                return gap
            checkpoint()
            self._effort.steps += 1
            flow.target[:] = (ahead - self._step * self._gradient(ahead)).reshape(flow.target.shape)
            flow.advance(radius, 0.3, 0.0, _TURNS_PER_STEP + done // 100)
            before, self.u = self.u, flow.image.flatten()
            age = 0 if (ahead - self.u) @ (self.u - before) > 0 else age + 1
            ahead = self.u + age / (age + 3) * (self.u - before)
        return self._gap(strength)

    def start_from(self, model: Stretch) -> None:
        self.u = self._sample.standardised(model)[0][0, 0]
        self._flow.image[:] = self.u.reshape(self._penalty.shape)
        self._flow.restart()

    def model(self) -> Stretch:
        level = self._level_give * (self._pull.sum() - self._level_response @ self.u)
        u = self.u + (level if self._level_give else -self.u.mean())
        return self._sample.to_stretch(self._features, u[None, None], self._sample.null_intercepts[None])

    def _without_level(self, gradient: Vector) -> Vector:
        return np.asarray(gradient - self._level_give * gradient.sum() * self._level_response)

    def _gradient(self, u: Vector) -> Vector:
        return self._without_level(self._hessian.times(u) - self._pull)

    def _safe_step(self) -> float:
        """From the largest curvature, by power iteration."""
        direction, size = np.random.default_rng(0).normal(size=len(self._features)), 0.0
        for _ in range(30):
            checkpoint()
            direction = self._without_level(self._hessian.times(direction / np.linalg.norm(direction)))
            if not (size := float(np.linalg.norm(direction))):
                return 1.0
        return 0.9 / size

    def _gap(self, strength: float) -> float:
        """The denoiser's field is mended to balance the gradient exactly, and both are shrunk until it is allowed."""
        sample, gradient = self._sample, self._gradient(self.u)
        field = self._flow.field / self._step
        divergence = np.diff(field[0], prepend=0) + np.diff(field[1], axis=0, prepend=0)
        longest = longest_arrow(field + field_with_divergence(gradient.reshape(divergence.shape) - divergence))
        shrink = min(strength / longest, 1.0) if longest else 1.0
        loss = float(sample.mean_loss(sample.predict(self.model())[0]))
        slack = strength * float(self._penalty.value(self.u[None])) + shrink * float(gradient @ self.u)
        return max((1 - shrink) ** 2 * loss + slack, 0.0)


class Deblurring(Algorithm):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        top = _Descent(sample, effort).largest_lambda() or 1.0
        return np.geomspace(top, 1e-4 * top, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        descent = _Descent(sample, effort)
        for strength in lambdas:
            descent.descend(strength, _PATH_GAP)
            yield descent.model()

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        descent = _Descent(sample, effort)
        descent.start_from(model)
        gap, model = descent.descend(strength, tolerance), descent.model()
        eta = sample.predict(model)[0]
        objective = float(sample.mean_loss(eta) + strength * sample.penalty.value(descent.u[None]))
        return Solution(model, objective, eta, gap <= tolerance * sample.null_excess, gap)
