"""Paths for a penalty that ties the tasks together, in either layout."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.restricted import PATH_PRECISION
from solvers.arrays import Vector
from solvers.errors import ProblemError
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.tasks.newton import OnTasks, certify
from solvers.tasks.norms import Nuclear
from solvers.tasks.sample import TaskSample
from solvers.tasks.spread import Spread

_POLISHES = 12
_SEPARABLE = (
    "The classes are separable by what the penalty leaves free, so no best coefficients exist. Use a positive lambda "
    "and, where the tasks' mean is free, a positive `tasks.ridge`."
)


class TaskAlgorithm(Algorithm):
    def __init__(self) -> None:
        self._tasks: WeakKeyDictionary[Sample, TaskSample] = WeakKeyDictionary()

    def tasks_of(self, sample: Sample) -> TaskSample:
        if sample not in self._tasks:
            self._tasks[sample] = TaskSample(sample)
        return self._tasks[sample]

    def baseline(self, sample: Sample) -> Stretch:
        return self.tasks_of(sample).baseline()


class Coupled(TaskAlgorithm):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        tasks, penalty = self.tasks_of(sample), cast(ConvexPenalty, sample.penalty)
        if not isinstance(penalty, Spread):
            top = float(penalty.pressure(tasks.null_gradient[:, :-1]).max()) * (1 + 1e-9) or 1.0
            tall = tasks.y.size > tasks.count * sample.design.feature_count
            return np.geomspace(top, top * (1e-3 if tall else 1e-2), length)
        # From where the tasks are all but one model to where they are all but separate.
        hessian = tasks.hessian(tasks.curvature(tasks.null_eta), precise=False)
        stiffest = penalty.levels.max() or 1.0
        softest = max(penalty.levels.min(where=penalty.levels > 0, initial=stiffest), 1e-6 * stiffest)
        trace = max(hessian.values.sum() / tasks.count, hessian.typical)
        return np.geomspace(50 * trace / softest, 1e-4 * hessian.typical / stiffest, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        tasks = self.tasks_of(sample)
        newton, point, done = OnTasks(tasks, cast(ConvexPenalty, sample.penalty), effort), tasks.null_point, 0
        exact = tasks.smooth_loss.quadratic and newton.is_exact()
        while done < len(lambdas):
            batch = lambdas[done : done + max(1, min(100 if exact else 16, 2**19 // point.size))]
            if not exact:
                batch = batch[: max(1, np.count_nonzero(4 * batch > batch[0]))]
            points = newton.solve(batch, point, PATH_PRECISION)
            yield tasks.stretch_of(points)
            point, done = points[-1], done + len(points)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        return self._polish(sample, cast(ConvexPenalty, sample.penalty), strength, model, tolerance, effort)

    def _polish(
        self, sample: Sample, penalty: ConvexPenalty, strength: float, model: Stretch, tolerance: float, effort: Effort
    ) -> Solution:
        tasks = self.tasks_of(sample)
        point, newton = tasks.point_of(model), None
        certificate = best = certify(tasks, penalty, point, strength)
        for attempt in range(min(_POLISHES, effort.limit - 1)):
            drifting = tasks.smooth_loss.unbounded_message is not None and certificate.drift > 0.5
            if drifting and attempt == 2 and effort.limit > _POLISHES:
                raise ProblemError("penalty", _SEPARABLE, "no_solution")
            if best.meets(tolerance, tasks) and not drifting:
                break
            newton = newton or OnTasks(tasks, penalty, effort, precise=True)
            # The gap of a norm is of first order in the error, and the objective of second.
            point = newton.solve(np.array([strength]), point, max(tolerance**2 / 1000**attempt, 1e-30))[0]
            certificate = certify(tasks, penalty, point, strength)
            best, stuck = (certificate, False) if certificate.gap <= best.gap else (best, attempt >= 5)
            if stuck:
                break
        details = {"rank": penalty.rank(tasks.point_of(best.model)[:, :-1])} if isinstance(penalty, Nuclear) else {}
        return replace(best.solution(tolerance, tasks), eta=sample.predict(best.model)[0], details=details)
