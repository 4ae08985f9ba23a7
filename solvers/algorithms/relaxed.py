"""Lets another algorithm choose the features, then refits them with no penalty. Bounds still hold."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.points import narrow, point_of, stretch_of
from solvers.algorithms.restricted import PATH_PRECISION, restrict
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Vector
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import ElasticNet, no_penalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample


class Relaxed(Algorithm):
    def __init__(self, chooser: Algorithm) -> None:
        self._chooser = chooser

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return self._chooser.grid(sample, length, effort)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        for stretch in self._chooser.path(sample, lambdas, effort):
            used = stretch.used()
            coefficients, intercepts = stretch.coefficients.copy(), stretch.intercepts.copy()
            for index in range(len(stretch)):
                checkpoint()
                if index and (used[index] == used[index - 1]).all():
                    coefficients[index], intercepts[index] = coefficients[index - 1], intercepts[index - 1]
                elif used[index].any():
                    refit = self._refit(sample, stretch[index : index + 1], effort)
                    coefficients[index] = refit.spread(sample.design.feature_count)[0][:, stretch.features]
                    intercepts[index] = refit.intercepts[0]
            yield Stretch(stretch.features, coefficients, intercepts)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """The objective is the refit's. The gap is the larger of the two fits', so it vouches for both."""
        start = next(self._chooser.path(sample, np.array([strength]), effort))
        chosen = self._chooser.finish(sample, strength, start, tolerance, effort)
        pinned = sample.with_penalty(_pinned(sample, chosen.model))
        refit = self._chooser.finish(pinned, 0.0, chosen.model, tolerance, effort)
        gaps = [solution.duality_gap for solution in (chosen, refit) if solution.duality_gap is not None]
        gap = max(gaps) if len(gaps) == 2 else None
        return replace(refit, converged=chosen.converged and refit.converged, duality_gap=gap)

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        return float(np.count_nonzero(model.coefficients))

    def _refit(self, sample: Sample, model: Stretch, effort: Effort) -> Stretch:
        if not isinstance(self._chooser, WorkingSet):
            return next(self._chooser.path(sample.with_penalty(_pinned(sample, model)), np.zeros(1), effort))
        features = model.features[model.used()[0]]
        restricted = restrict(
            sample, features, no_penalty(len(features), *sample.penalty.bounds(features)), effort, True
        )
        points = restricted.solve(np.zeros(1), narrow(point_of(sample, model), features), PATH_PRECISION)
        return stretch_of(sample, features, points)


def _pinned(sample: Sample, model: Stretch) -> ElasticNet:
    """No penalty, with the features that the model leaves out bound to zero."""
    count = sample.design.feature_count
    features = model.features[model.used()[0]]
    lower, upper = np.zeros(count), np.zeros(count)
    lower[features], upper[features] = sample.problem.penalty.bounds(features)
    return no_penalty(count, lower, upper)
