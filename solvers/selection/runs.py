"""Fitting one path for each split of the rows, and scoring it as it comes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.errors import ProblemError
from solvers.moments import MomentSource
from solvers.path import Stretch, locate
from solvers.problem import Problem, Rows
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint, report_progress
from solvers.sample import Sample
from solvers.selection.choice import RULES, first_best
from solvers.selection.criteria import criterion_along
from solvers.selection.folds import Partition, Split
from solvers.selection.metrics import Metric

# Not a field of the runner, which must pickle.
_counting = Lock()


@dataclass
class Run:
    """What is kept of one path."""

    # Scored sets × models, and each set's weight.
    errors: Matrix
    weights: Vector
    # Of the first scored set, from row to row. Only a lone split has them.
    standard_errors: Vector
    # The criterion's choice, where one selects.
    choice: int = 0
    # The last scored set, and the intercept-only model's predictors for it.
    rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    baseline: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    # The models, or their predictions for `rows` where those are smaller.
    kept: list[Stretch | Floats] = field(default_factory=list)
    supports: list[tuple[Indices, Mask]] = field(default_factory=list)

    def predict(self, data: Rows, index: int) -> Matrix:
        position, model = locate([len(kept) for kept in self.kept], index)
        kept = self.kept[position][model]
        return np.asarray((kept.predict(data, self.rows) if isinstance(kept, Stretch) else kept)[0])

    def support(self, index: int) -> Indices:
        position, model = locate([len(used) for _, used in self.supports], index)
        features, used = self.supports[position]
        return features.compress(used[model][0])


@dataclass
class Runner:
    problem: Problem
    algorithm: Algorithm
    partition: Partition
    moments: MomentSource
    lambdas: Vector
    select: str
    metric: Metric
    max_iterations: int
    sparse: bool
    # How many paths there are, and how many models have been fitted.
    path_count: int
    _done: int = 0

    def whole(self, sample: Sample, effort: Effort) -> tuple[list[Stretch], Vector | None]:
        """The path on every row, with the criterion along it."""
        stretches, criteria = [], []
        for models, stretch in self._path(sample, effort):
            stretches.append(stretch)
            criteria += self._criteria(sample, models, stretch)
        return stretches, np.array(criteria) if criteria else None

    def run(self, split: Split, reported: bool, alone: bool = False) -> Run:
        """A split that is not `reported` only helps to choose, so nothing but its errors is kept."""
        data = self.problem.data
        rows = self.partition.rows_without(split.excluded)
        sample = Sample(self.problem, rows, self.moments.without(split.excluded, rows))
        scored = [self.partition.rows_of(parts) for parts in split.scored]
        outcomes = [data.outcomes(rows) for rows in scored]
        weights = [
            data.weights[rows].sum() * self.metric.is_defined(y)
            for rows, (y, _, _) in zip(scored, outcomes, strict=True)
        ]
        run = Run(np.empty((len(scored), len(self.lambdas))), np.array(weights), np.full(len(self.lambdas), np.nan))
        criteria: list[float] = []
        # Where a set has many more rows than features, its covariances give the squared error far sooner.
        shortcut = self.metric.name == "mse" and not alone and len(scored[0]) > max(2 * data.design.feature_count, 200)
        moments = [self.moments.within(parts) if shortcut else None for parts in split.scored]
        for models, stretch in self._path(sample, Effort(self.max_iterations), 1 if moments[0] else len(scored[0])):
            kept: Stretch | Floats = stretch
            for position, (own, (y, shares, _)) in enumerate(zip(moments, outcomes, strict=True)):
                errors = own.mean_squared_errors(stretch) if own and stretch.kind == "linear" else None
                if errors is None:
                    eta = stretch.predict(data, scored[position])
                    errors = self.metric.mean(y, eta, shares)
                    if position == len(scored) - 1 and eta.size < stretch.coefficients.size:
                        kept = eta
                    if alone and not position:
                        run.standard_errors[models] = self.metric.standard_error(y, eta, shares)
                run.errors[position, models] = errors
            if reported:
                criteria += self._criteria(sample, models, stretch)
                run.kept.append(kept)
                if self.sparse:
                    run.supports.append((stretch.features, stretch.used()))
        if reported:
            run.rows, run.choice = scored[-1], best_by_criterion(self.select, np.array(criteria)) if criteria else 0
            run.baseline = self.algorithm.baseline(sample).predict(data, run.rows)[0]
        return run

    def count_models(self, count: int) -> None:
        with _counting:
            self._done += count
            report_progress(0.98 * self._done / (self.path_count * len(self.lambdas)))

    def _path(self, sample: Sample, effort: Effort, scored_rows: int = 1) -> Iterator[tuple[slice, Stretch]]:
        done = 0
        for whole in self.algorithm.path(sample, self.lambdas, effort):
            for stretch in whole.runs(scored_rows):
                checkpoint()
                yield slice(done, done + len(stretch)), stretch
                done += len(stretch)
            self.count_models(len(whole))

    def _criteria(self, sample: Sample, models: slice, stretch: Stretch) -> list[float]:
        if self.select in RULES:
            return []
        return criterion_along(self.select, self.algorithm, sample, self.lambdas[models], stretch)


def best_by_criterion(name: str, values: Vector) -> int:
    if not np.isfinite(values).any():
        message = f"Every model on the path is too large for `{name}` to consider. Use `min`, or larger lambdas."
        raise ProblemError("select", message)
    return int(first_best(values))
