"""Paths for least trimmed squares. The problem is not convex, so the path is checked against fresh starts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.restricted import PATH_PRECISION
from solvers.arrays import Vector, blocks
from solvers.losses.squared import Squared
from solvers.losses.trimmed import Trimmed
from solvers.moments import Moments
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import ElasticNet
from solvers.quadratic.minimiser import Effort
from solvers.robust.concentration import Concentration
from solvers.robust.screening import Iterate, Screening, stretch_of
from solvers.sample import Sample
from solvers.selection.grid import geometric_grid

# The lambdas from one search to the next.
_SEGMENT = 20
# Random starts, shared among the searches of a path; and the most that the final model gets.
_PATH_STARTS, _FINAL_STARTS = 20, 500


class Trimming(Algorithm):
    def __init__(self, squares: Algorithm, seed: int) -> None:
        self._squares, self._seed = squares, seed

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        search, top = _Search(sample, cast(ElasticNet, sample.penalty), effort), 0.0
        if search.penalty.l1.any():
            null = search.null_model()
            top = float(search.pressure(null).max())
            # Other rows can favour a model well before the null model's own rows let any feature in.
            iterate = search.improve(top / 2, null, _PATH_STARTS, np.random.default_rng(self._seed))
            while (rate := search.saving_rate(null, iterate)) > top:
                top = 1.01 * rate
                iterate = search.solve(top, iterate, PATH_PRECISION)
        return geometric_grid(sample, top * (1 + 1e-9), 2.0, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        search, random = _Search(sample, cast(ElasticNet, sample.penalty), effort), np.random.default_rng(self._seed)
        iterate, segments = search.start(), blocks(len(lambdas), min(_SEGMENT, 1 + len(lambdas) // 3))
        for segment in segments:
            strengths, iterates = lambdas[segment].tolist(), []
            for strength in strengths:
                iterate = search.solve(strength, iterate, PATH_PRECISION)
                iterates.append(iterate)
            iterate = better = search.improve(strengths[-1], iterate, max(_PATH_STARTS // len(segments), 2), random)
            # A better choice of rows may be better for the larger lambdas too.
            for index, strength in reversed(list(enumerate(strengths))):
                better = search.solve(strength, better, PATH_PRECISION)
                if search.objective(strength, better) >= search.objective(strength, iterates[index]) * (1 - 1e-9):
                    break
                iterates[index] = better
            yield stretch_of(sample, iterates)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """Converged means that the model is the best for its rows, and that they are the rows it fits best."""
        loss, search = cast(Trimmed, sample.loss), _Search(sample, cast(ElasticNet, sample.penalty), effort)
        size = max(int(model.used().sum()), 10)
        count = int(np.clip(3e8 / (size * (len(sample.rows) * 10 + size**2)), _PATH_STARTS, _FINAL_STARTS))
        iterate = search.improve(strength, search.resume(model), count, np.random.default_rng([self._seed, 1]))
        iterate = search.solve(strength, iterate, 1e-13)
        weights = loss.kept_weights(iterate.residuals**2, sample.weights)
        for _ in range(min(effort.limit, 20)):
            kept = _kept_sample(sample, weights)
            start = next(self._squares.path(kept, np.array([strength]), effort))
            solution = self._squares.finish(kept, strength, start, tolerance, effort)
            eta = sample.predict(solution.model)[0]
            squares = (sample.y - eta)[0] ** 2
            old, weights = weights, loss.kept_weights(squares, sample.weights)
            if settled := bool(squares @ (old - weights) <= tolerance * (squares @ old) + 1e-20 * search.unit**2):
                break
        u = sample.standardised(solution.model)[0][0]
        objective = float(squares @ weights + strength * sample.penalty.value(u))
        details = {"outliers": sample.rows[weights == 0].tolist()}
        return Solution(solution.model, objective, eta, solution.converged and settled, details=details)


class _Search(Screening):
    subproblem_type = Concentration

    def start(self) -> Iterate:
        return self._trimmed(super().start())

    def resume(self, model: Stretch) -> Iterate:
        return self._trimmed(super().resume(model))

    def improve(self, strength: float, start: Iterate, count: int, random: np.random.Generator) -> Iterate:
        iterate = self.solve(strength, start, PATH_PRECISION)
        found = cast(Concentration, self.subproblem).search(strength, iterate, count, random)
        return self.solve(strength, found, PATH_PRECISION)

    def objective(self, strength: float, iterate: Iterate) -> float:
        loss = (iterate.slopes * iterate.residuals) @ self.sample.weights / 2
        return float(loss + strength * self.penalty.value(iterate.u[None]))

    def _trimmed(self, iterate: Iterate) -> Iterate:
        weights = cast(Trimmed, self.sample.loss).kept_weights(iterate.residuals**2, self.sample.weights)
        return replace(iterate, slopes=2 * iterate.residuals * weights / self.sample.weights)


def _kept_sample(sample: Sample, weights: Vector) -> Sample:
    """Least squares on the rows that have weight, with the scales of all the rows."""
    problem, rows = sample.problem, sample.rows[weights > 0]
    spread = np.zeros(sample.design.row_count)
    spread[sample.rows] = weights
    mean = sample.moments.mean
    if problem.fit_intercept:
        reference = sample.design.reference(rows)
        mean = reference + sample.design.column_sums(rows, spread[rows], reference)[0]
    problem = replace(problem, data=replace(problem.data, weights=spread), loss=Squared())
    return Sample(problem, rows, Moments(mean, sample.moments.variance))
