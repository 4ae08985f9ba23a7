"""Routes through a feature map."""

from dataclasses import replace
from typing import Any

from solvers.methods.base import LARGEST_SQUARE, Route, Task
from solvers.methods.routes import working_set, wrapped


def on_dense(task: Task, features: int) -> Task:
    """The task that an algorithm meets behind a feature map."""
    return replace(task, features=features, stored=task.rows * features, sparse=False)


def on_feature_map(inner: Route, algorithm: str, memory: int, **arguments: Any) -> Route:
    """`memory` is the map's own. Covariances are of use only after it, so it is what computes them."""
    return replace(
        wrapped(inner, algorithm, with_covariance=inner.uses_covariance, **arguments),
        memory=inner.memory + memory,
        uses_covariance=False,
        closed_form_leave_one_out=inner.closed_form_leave_one_out,
    )


def row_space(task: Task) -> Route:
    """Ridge, or no penalty, on as many directions as there are rows."""
    side = min(task.rows, task.features)
    memory = 8 * (side * (8 * side + 2 * task.rows + 4096) + 3 * task.outputs * task.path_length * task.features)
    if task.options.get("penalty_factors") is not None:
        memory += 40 * side * min(task.features, LARGEST_SQUARE)
    inner = working_set(on_dense(task, side), side)
    algorithm = "OnRowSpace" if task.features >= task.rows else "FinishedOnRowSpace"
    route = on_feature_map(inner, f"solvers.feature_maps.row_space:{algorithm}", memory)
    return replace(route, support=task.features, work_per_call=max(inner.work_per_call, 10 * task.stored))
