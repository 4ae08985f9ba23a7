"""A request's tasks: their names, their target, and the options that say how they are related."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from service.datasets.checks import listed, quoted
from service.datasets.observations import Observations
from service.fitting.options import refuse
from service.fitting.target import Target, read_target
from service.schemas.areas.tasks import TaskOptions
from service.schemas.fit import FitSpec
from solvers.arrays import Matrix
from solvers.errors import ProblemError

_RELATIONS = {
    "task_mean": ("ridge",),
    "task_clusters": ("clusters", "cluster_count", "ridge"),
    "task_graph": ("similarity", "ridge"),
}


@dataclass(frozen=True, kw_only=True)
class Columns(Target):
    """A target with a column for each task."""

    # The data's columns, in the order of the tasks.
    order: list[int]

    @property
    def outputs(self) -> int:
        return len(self.order)

    def encode(self, observations: Observations, where: str) -> Matrix:
        matrix = observations.y_matrix
        if matrix is None or matrix.shape[1] != len(self.order):
            raise ProblemError(where, f"Give a column for each of the {len(self.order)} tasks.")
        return np.ascontiguousarray(
            super().encode(_as_one_column(observations), where).reshape(matrix.shape).T[self.order]
        )


def read_columns(spec: FitSpec, observations: Observations, names: list[str], where: str) -> Columns:
    positions = {name: position for position, name in enumerate(observations.target_names or [])}
    target = read_target(spec, _as_one_column(observations), where)
    return Columns(**vars(target), order=[positions[name] for name in names])


def _as_one_column(observations: Observations) -> Observations:
    assert observations.y_matrix is not None
    rows, count = observations.y_matrix.shape
    sources = np.arange(rows) if observations.source_rows is None else observations.source_rows
    weights = None if observations.weights is None else np.repeat(observations.weights, count)
    return replace(
        observations, y=observations.y_matrix.ravel(), weights=weights, source_rows=np.repeat(sources, count)
    )


def ordered_names(options: TaskOptions, found: list[str]) -> list[str]:
    if options.names is None:
        return found
    if missing := sorted(set(found) - set(options.names)):
        raise ProblemError("tasks.names", f"List every task of the data. These are missing: {listed(missing)}.")
    if unknown := sorted(set(options.names) - set(found)):
        raise ProblemError("tasks.names", f"The data has no task {quoted(unknown[0])}. Its tasks are {listed(found)}.")
    if len(options.names) > len(found):
        raise ProblemError("tasks.names", "List each task once.")
    return options.names


def refuse_foreign_relations(options: TaskOptions, penalty: str) -> None:
    for name in TaskOptions.model_fields:
        takers = [taker for taker, own in _RELATIONS.items() if name in own]
        if takers and penalty not in takers:
            refuse(options, [name], f"it is for {', '.join(takers)}, not {penalty}", "tasks.")


def relation_arguments(options: TaskOptions, penalty: str, count: int, ridge: float) -> dict[str, Any]:
    """The keyword arguments that build one of the quadratic penalties."""
    if penalty == "task_graph":
        return {"similarity": _similarity(options, count), "ridge": ridge}
    if options.clusters is not None:
        refuse(options, ["cluster_count"], "`tasks.clusters` is given", "tasks.")
        if len(options.clusters) != count:
            message = f"Give a cluster for each of the {count} tasks, not {len(options.clusters)}."
            raise ProblemError("tasks.clusters", message)
    elif penalty == "task_clusters" and options.cluster_count is None:
        raise ProblemError("tasks", "Give `tasks.clusters`, or `tasks.cluster_count` to learn them.")
    elif (options.cluster_count or 1) > count:
        raise ProblemError("tasks.cluster_count", f"There cannot be more clusters than the {count} tasks.")
    return {"clusters": np.array(options.clusters or [0] * count), "ridge": ridge}


def _similarity(options: TaskOptions, count: int) -> Matrix:
    rows = options.similarity or []
    if len(rows) != count or any(len(row) != count for row in rows):
        raise ProblemError("tasks.similarity", f"Give a row and a column for each of the {count} tasks.")
    matrix = np.array(rows, float)
    # A matrix that was computed, such as one of correlations, is often symmetric only to rounding.
    if (lopsided := np.abs(matrix - matrix.T) > 1e-9 * matrix).any():
        row, column = np.argwhere(lopsided)[0]
        message = f"The similarity must be symmetric, but row {row}, column {column} differs from its mirror image."
        raise ProblemError("tasks.similarity", message)
    return np.asarray((matrix + matrix.T) / 2)
