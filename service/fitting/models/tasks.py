"""A row of coefficients for each task."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from service.datasets.checks import listed
from service.datasets.observations import Observations
from service.fitting.model import Header
from service.fitting.models.linear import StoredLinear
from solvers.arrays import Indices, Matrix
from solvers.design.matrix import design_of
from solvers.errors import Notice
from solvers.path import Inputs, Stretch
from solvers.tasks.model import UNSEEN, TaskStretch


class TaskHeader(Header):
    task_names: list[str]

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        if not 0 < len(set(self.task_names)) == len(self.task_names) or (self.classes and self.positive_class is None):
            raise ValueError("tasks must be distinct, with one output each")
        return self

    @property
    def outputs(self) -> int:
        return len(self.task_names)


class StoredTasks(TaskHeader, StoredLinear):
    def stretch(self) -> Stretch:
        stretch = super().stretch()
        return TaskStretch(**vars(stretch)) if self.encoding.has_tasks else stretch

    def predictors(self, observations: Observations) -> Matrix:
        inputs = Inputs(design=design_of(observations.x), offset=observations.offset)
        inputs = replace(inputs, tasks=task_positions(observations, self.task_names))
        return np.asarray(self.stretch().predict(inputs, np.arange(inputs.design.row_count))[0])

    def predictions(self, eta: Matrix) -> dict[str, Any]:
        if self.encoding.has_tasks:
            return super().predictions(eta)
        if self.classes:
            return {"prediction_matrix": expit(eta).T.tolist(), "scores": eta.T.tolist()}
        return {"prediction_matrix": eta.T.tolist()}


def task_positions(observations: Observations, names: list[str]) -> Indices | None:
    """Each row's position in `names`. Warns, among the observations' notices, of tasks that are not there."""
    if observations.tasks is None:
        return None
    found, positions = observations.tasks, {name: position for position, name in enumerate(names)}
    tasks = np.array([positions.get(name, UNSEEN) for name in found.names])[found.codes]
    if unseen := [found.names[code] for code in np.unique(found.codes[tasks == UNSEEN])]:
        message = f"These tasks were not in the training data, so they get the tasks' mean model: {listed(unseen)}."
        observations.notices.append(Notice("unseen_task", message))
    return np.asarray(tasks)


KIND = StoredTasks
