"""Rows that each belong to a task, fitted task by task. The tasks share only their lambda and the features' scales."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.per_output import side_by_side
from solvers.arrays import Floats, Matrix, Vector, blocks
from solvers.design.dense import DenseDesign
from solvers.feature_maps.base import sample_of
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.problem import Rows
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.tasks.coupled import TaskAlgorithm
from solvers.tasks.sample import TaskSample

# Each task that has a say, with its rows as a sample and their total weight, which divides its lambda.
Parts = dict[int, tuple[Sample, float]]


class PerTask(TaskAlgorithm):
    def __init__(self, single: Algorithm, uses_covariance: bool) -> None:
        super().__init__()
        self._single, self._uses_covariance = single, uses_covariance
        self._parts: WeakKeyDictionary[Sample, Parts] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        ends = [
            weight * self._single.grid(part, 2, effort)
            for part, weight in self._parts_of(sample).values()
            if part.null_excess and not part.constant.all()
        ]
        tops, bottoms = np.transpose(ends or [np.array([1.0, 0.01])])
        return np.geomspace(tops.max() * (1 + 1e-9), np.median(bottoms), length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        tasks = self.tasks_of(sample)
        points = np.repeat(_start(tasks)[None], len(lambdas), axis=0)
        for task, (part, weight) in self._parts_of(sample).items():
            checkpoint()
            points[:, task] = _points(side_by_side([list(self._single.path(part, lambdas / weight, effort))]), part)
        for models in blocks(len(lambdas), 2**20 // points[0].size):
            yield tasks.stretch_of(points[models])

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        tasks = self.tasks_of(sample)
        point, features, solutions = tasks.point_of(model), np.arange(sample.design.feature_count), []
        for task, (part, weight) in self._parts_of(sample).items():
            checkpoint()
            own = Stretch(features, point[None, task : task + 1, :-1], point[None, task : task + 1, -1])
            solutions.append((self._single.finish(part, strength / weight, own, tolerance, effort), weight))
            point[task] = _points(solutions[-1][0].model, part)[0]
        model, gaps = tasks.stretch_of(point[None]), [(own.duality_gap, weight) for own, weight in solutions]
        gap = None if any(own is None for own, _ in gaps) else sum((own or 0) * weight for own, weight in gaps)
        objective = sum(own.objective * weight for own, weight in solutions)
        objective += strength * float(sample.penalty.value(point[tasks.one_class, :-1]))
        converged = all(own.converged for own, _ in solutions)
        converged |= gap is not None and gap <= tolerance * tasks.null_excess
        return Solution(model, objective, sample.predict(model)[0], converged, gap)

    def _parts_of(self, sample: Sample) -> Parts:
        """The same objects each time, since the inner algorithm may remember them."""
        if sample not in self._parts:
            tasks = self.tasks_of(sample)
            weights = tasks.by_task(tasks.weights).tolist()
            self._parts[sample] = {task: (self._part(tasks, task), own) for task, own in enumerate(weights) if own}
        return self._parts[sample]

    def _part(self, tasks: TaskSample, task: int) -> Sample:
        checkpoint()
        span, rows = tasks.spans[task], np.arange(tasks.sizes[task])
        offset = None if tasks.offset is None else tasks.offset[span]
        data = Rows(tasks.y[:, span].copy(), tasks.weights[span], design=DenseDesign(tasks.x_of(task)), offset=offset)
        problem = replace(tasks.problem, data=data, penalty=tasks.penalty, standardize=False)
        return sample_of(problem, rows, self._uses_covariance)


def _start(tasks: TaskSample) -> Matrix:
    point = tasks.null_point
    point[:, :-1] = cast(ConvexPenalty, tasks.penalty).start(tasks.count, tasks.design.feature_count)
    return point


def _points(stretch: Stretch, part: Sample) -> Floats:
    return np.hstack([stretch.spread(part.design.feature_count)[:, 0], stretch.intercepts])
