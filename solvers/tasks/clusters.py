"""Learning which tasks belong together, by alternating between the coefficients and the clusters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.restricted import PATH_PRECISION
from solvers.arrays import Indices, Matrix, Vector, blocks
from solvers.path import Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.tasks.coupled import Coupled
from solvers.tasks.hessian import TaskHessian
from solvers.tasks.newton import OnTasks
from solvers.tasks.sample import TaskSample
from solvers.tasks.spread import ClusterSpread

_STARTS = 6


class _Found(NamedTuple):
    objective: float
    penalty: ClusterSpread
    point: Matrix
    # No change of clusters was left to gain from.
    settled: bool


class LearntClusters(Coupled):
    """The sample's own penalty has all tasks in one cluster. Every fold learns its clusters anew."""

    def __init__(self, count: int, seed: int) -> None:
        super().__init__()
        self._count, self._seed = count, seed
        self._found: WeakKeyDictionary[Sample, dict[float, tuple[ClusterSpread, bool]]] = WeakKeyDictionary()

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        tasks, together = self.tasks_of(sample), cast(ClusterSpread, sample.penalty)
        newton, remembered = OnTasks(tasks, together, effort), self._found.setdefault(sample, {})
        found = self._best_start(tasks, newton, together, effort)
        newton.use(found.penalty)
        for batch in blocks(len(lambdas), 2**18 // found.point.size):
            points = []
            for strength in lambdas[batch].tolist():
                found = _alternate(newton, found.penalty, found.point, strength, effort)
                remembered[strength] = found.penalty, found.settled
                points.append(found.point)
            yield tasks.stretch_of(np.array(points))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        penalty, settled = self._found[sample][strength]
        solution = self._polish(sample, penalty, strength, model, tolerance, effort)
        numbers: dict[int, int] = {}
        details = {"clusters": [numbers.setdefault(label, len(numbers)) for label in penalty.labels.tolist()]}
        # The gap holds for these clusters alone.
        return replace(solution, converged=solution.converged and settled, duality_gap=None, details=details)

    def _best_start(self, tasks: TaskSample, newton: OnTasks, together: ClusterSpread, effort: Effort) -> _Found:
        """At a lambda that halves the tasks' differences, from k-means++ seeds among their own fits."""
        strength = newton.hessian.typical / 2
        point = newton.solve(np.array([strength]), tasks.null_point, PATH_PRECISION)[0]
        hessian, pulls = newton.hessian, newton.objective_and_pulls(point, strength)[1]
        random, u, candidates = np.random.default_rng(self._seed), point[:, :-1], []
        for _ in range(_STARTS):
            seeds: list[int] = []
            distances = np.ones(len(u))
            while len(seeds) < self._count:
                checkpoint()
                seeds.append(int(np.searchsorted(np.cumsum(distances), random.random() * distances.sum())))
                own = np.square(u - u[seeds[-1]]).sum(axis=1)
                distances = np.minimum(distances, own) if len(seeds) > 1 else own
            penalty = ClusterSpread(_assign(hessian, pulls, u[seeds], strength, together.ridge), together.ridge)
            newton.use(penalty)
            candidates.append(_alternate(newton, penalty, point, strength, effort))
        return min(candidates, key=lambda found: found.objective)


def _alternate(newton: OnTasks, penalty: ClusterSpread, point: Matrix, strength: float, effort: Effort) -> _Found:
    """`newton` has the penalty that is given, and is left with the one that is found."""
    best = _Found(np.inf, penalty, point, False)
    for _ in range(effort.limit):
        point = newton.solve(np.array([strength]), point, PATH_PRECISION)[0]
        objective, pulls = newton.objective_and_pulls(point, strength)
        if best.objective - objective <= 1e-9 * abs(objective):
            newton.use(best.penalty)
            return best._replace(settled=True)
        best = _Found(objective, penalty, point, False)
        labels = _assign(newton.hessian, pulls, penalty.means(point[:, :-1]), strength, penalty.ridge)
        if np.array_equal(labels, penalty.labels):
            return best._replace(settled=True)
        penalty = ClusterSpread(labels, penalty.ridge)
        newton.use(penalty)
    newton.use(best.penalty)
    return best


def _assign(hessian: TaskHessian, pulls: Vector, means: Matrix, strength: float, ridge: float) -> Indices:
    """Each task's cheapest cluster, once it has been refitted about that cluster's mean.

    Mere distance would leave a task where it is, since a large lambda holds it close to its present mean.
    """
    values, task_count = hessian.values, hessian.shape[0]
    weights = (1 + ridge) / (values * (values + 2 * strength * (1 + ridge)))
    costs = np.empty((len(means), task_count))
    for cost, mean in zip(costs, means, strict=True):
        checkpoint()
        misses = pulls - values * hessian.project(np.tile(mean / (1 + ridge), (1, task_count, 1)))[0]
        cost[:] = np.bincount(hessian.owners, weights * misses**2, task_count) + ridge / (1 + ridge) * (mean @ mean)
    labels, least = costs.argmin(axis=0), costs.min(axis=0)
    for empty in np.setdiff1d(np.arange(len(means)), labels).tolist():
        labels[np.where(np.bincount(labels)[labels] > 1, least, -1).argmax()] = empty
    return np.asarray(labels)
