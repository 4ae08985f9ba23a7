"""Least trimmed squares on a working set: fit the rows that are kept, keep the rows that fit best, and repeat."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.caching import cached_property
from solvers.design.base import Columns
from solvers.losses.base import Curvature
from solvers.losses.trimmed import Trimmed
from solvers.methods.base import LARGEST_SQUARE
from solvers.penalties.elastic_net import ElasticNet
from solvers.quadratic.active_set import ActiveSet
from solvers.quadratic.hessian import ColumnHessian, GramHessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.robust.columns import WorkingColumns
from solvers.robust.screening import Iterate, Subproblem
from solvers.runtime import checkpoint
from solvers.sample import Sample

# A random start has a row for each parameter, up to this many. More would seldom be free of outliers.
_LARGEST_START = 8


class _Trial(NamedTuple):
    point: Vector
    residuals: Vector
    # Of the rows that this point fits best. They sum to 1.
    weights: Vector
    objective: float


class Concentration(Subproblem):
    def __init__(self, sample: Sample, columns: WorkingColumns, unit: float, effort: Effort) -> None:
        self._sample, self._columns, self._unit, self._effort = sample, columns, unit, effort
        self._loss, self._x = cast(Trimmed, sample.loss), columns.x
        self._penalty, count = ElasticNet(*columns.terms), columns.x.shape[1]
        self._dense = isinstance(self._x, np.ndarray)
        self._has_gram = self._dense and count <= min(LARGEST_SQUARE, 4 * len(sample.rows) + 100)
        self._level = np.zeros(count)
        if self._dense and sample.problem.fit_intercept:
            # An outlier drags a column's mean away from the rows that are kept, which would cost them their digits.
            self._level[:-1] = np.median(self._x[:: 1 + len(sample.rows) // 100, :-1], axis=0)
            self._x = self._x - self._level
        # The weights that the minimiser was made for, its Gram matrix, and the largest diagonal that has been in that.
        self._weights, self._gram, self._peak = np.zeros(len(sample.rows)), np.zeros((0, 0)), np.zeros(count)
        self._minimiser: Minimiser | None = None

    def solve(self, strength: float, start: Iterate, precision: float) -> Iterate:
        return self._iterate(self._concentrate(strength, self._trial(strength, self._point(start)), precision))

    def search(self, strength: float, start: Iterate, count: int, random: np.random.Generator) -> Iterate:
        """The best of `start` and of about `count` fresh starts. All get two steps, and the best tenth go on."""
        origin = self._trial(strength, self._penalty.start(1, len(self._level))[0])
        best, room = [self._trial(strength, self._point(start))], 2 + count // 10
        for rows in self._starts(count, random):
            weights = np.zeros(len(self._weights))
            weights[rows] = self._sample.weights[rows] / self._sample.weights[rows].sum()
            trial = origin._replace(weights=weights)
            for _ in range(3):
                trial = self._step(strength, trial, 1e-2)
            better = [other.weights for other in best if other.objective <= trial.objective]
            if len(better) < room and not (better and (np.array(better) == trial.weights).all(axis=1).any()):
                best = [*best[: len(better)], trial, *best[len(better) :]][:room]
        finalists = (self._concentrate(strength, trial, 1e-6) for trial in best)
        return self._iterate(min(finalists, key=lambda each: each.objective))

    def _starts(self, count: int, random: np.random.Generator) -> Iterator[Vector]:
        """Every row, the half that is central in the target, the half that is in the features, then a few at random."""
        target = self._columns.target
        rows, distances = len(target), [np.abs(target - np.median(target))]
        yield np.arange(rows)
        if self._dense:
            sizes = np.abs(self._x)
            sizes /= np.median(sizes[:: 1 + rows // 100], axis=0) + 0.01 * sizes.mean(axis=0) + 1e-300
            distances.append(np.square(sizes, out=sizes).sum(axis=1))
        for distance in distances:
            yield np.argsort(distance, kind="stable")[: rows // 2 + 1]
        for _ in range(count):
            yield random.choice(rows, min(len(self._level), _LARGEST_START, rows), replace=False)

    def _concentrate(self, strength: float, trial: _Trial, precision: float) -> _Trial:
        for _ in range(self._effort.limit):
            old, trial = trial, self._step(strength, trial, max(precision / 10, 1e-10))
            if (
                old.objective - trial.objective <= precision * trial.objective + 1e-24 * self._unit**2
                or (old.weights == trial.weights).all()
            ):
                break
        return trial

    def _step(self, strength: float, trial: _Trial, precision: float) -> _Trial:
        checkpoint()
        gradient = -2 * (trial.residuals * trial.weights) @ self._x
        slack = np.array([precision * min(trial.objective, self._unit**2) + 1e-24 * self._unit**2])
        minimiser = self._minimiser_for(trial.weights, trial.point)
        point = minimiser.minimise(trial.point[None], gradient[None], np.array([strength]), slack, 0.0)[0]
        return self._trial(strength, point)

    def _minimiser_for(self, weights: Vector, point: Vector) -> Minimiser:
        changed = np.flatnonzero(weights != self._weights)
        if self._minimiser is not None and not len(changed):
            return self._minimiser
        if self._has_gram:
            self._minimiser = ActiveSet(
                GramHessian(self._gram_for(weights, changed)), self._columns.terms, self._effort
            )
        else:
            hessian = ColumnHessian(self._by_feature, Curvature(2 * weights[None]), fit_intercept=False)
            self._minimiser = self._penalty.minimiser(hessian, point[None], self._effort)
        self._weights = weights
        return self._minimiser

    @cached_property
    def _by_feature(self) -> Columns:
        return np.ascontiguousarray(self._x.T) if self._dense else self._x.T.tocsr()

    def _gram_for(self, weights: Vector, changed: Vector) -> Matrix:
        """Corrects the last one for the rows that came or went, unless that is no quicker or cancels too much."""
        if len(weights) * len(self._level) ** 2 > 10**6 and 4 * len(changed) < np.count_nonzero(weights):
            x = self._x[changed]
            self._gram += (x.T * (2 * (weights[changed] - self._weights[changed]))) @ x
            np.maximum(self._peak, self._gram.diagonal(), out=self._peak)
            if (self._gram.diagonal() >= 1e-3 * self._peak).all():
                return self._gram
        rows = np.flatnonzero(weights)
        roots = self._x.take(rows, axis=0)
        roots *= np.sqrt(2 * weights[rows, None])
        self._gram = roots.T @ roots
        self._peak = self._gram.diagonal().copy()
        return self._gram

    def _trial(self, strength: float, point: Vector) -> _Trial:
        residuals = self._columns.target - self._x @ point
        squares = residuals * residuals
        weights = self._loss.kept_weights(squares, self._sample.weights)
        penalty = np.abs(point) @ self._penalty.l1 + (point * point) @ self._penalty.l2
        return _Trial(point, residuals, weights, float(squares @ weights + strength * penalty))

    def _point(self, iterate: Iterate) -> Vector:
        point = self._columns.coordinates(iterate.u, iterate.intercept)
        point[-1] += point @ self._level
        return point

    def _iterate(self, trial: _Trial) -> Iterate:
        point = trial.point.copy()
        point[-1] -= point @ self._level
        slopes = 2 * trial.residuals * trial.weights / self._sample.weights
        return Iterate(*self._columns.model(point), trial.residuals, slopes)
