"""The algorithms that many methods share, and what each will need."""

from dataclasses import replace
from typing import Any

from solvers.methods.base import LARGEST_SQUARE, Method, Route, Task


def working_set(task: Task, support: int | None = None) -> Route:
    support = support or min(task.features, 2 * task.rows)
    algorithm = "solvers.algorithms.working_set:WorkingSet"
    # A wide Gram matrix is singular, which does the solvers no harm. It pays while screening would save little.
    squarish = task.features <= min(1.5 * task.rows, LARGEST_SQUARE / 2) and not task.sparse
    tiny = task.features <= 500 and task.rows * task.features**2 <= 10**8
    if task.has_small_gram or (task.loss.name == "squared" and task.outputs == 1 and (squarish or tiny)):
        work = 30 * task.features**2 + task.stored
        return Route("working_set", algorithm, 40 * task.features**2, support, work, uses_covariance=True)
    columns = task.stored * min(1, 3 * support / task.features) * (3 if task.sparse else 1.5)
    square = 3 * min(task.outputs * min(task.features, 3 * support), LARGEST_SQUARE) ** 2
    vectors = task.outputs * (40 * (task.features + task.rows) + task.outputs * min(task.features, 3 * support))
    return Route("working_set", algorithm, int(8 * (columns + square + vectors)), support, 10 * task.stored)


def spectral(task: Task) -> Route:
    side = min(task.rows, task.features)
    memory = 8 * (10 * side**2 + 2 * 2048 * side + (4 * task.rows * task.path_length if task.leave_one_out else 0))
    return Route(
        "spectral",
        "solvers.algorithms.spectral:Spectral",
        memory,
        task.features,
        side**3 + task.stored,
        uses_covariance=task.has_small_gram,
        closed_form_leave_one_out=task.leave_one_out,
        arguments={"leave_one_out": task.leave_one_out},
    )


def wrapped(inner: Route, algorithm: str, **arguments: Any) -> Route:
    """An algorithm that is built around another, which it takes as its first argument."""
    return replace(inner, algorithm=algorithm, arguments=arguments, inner=inner, closed_form_leave_one_out=False)


def route_for(task: Task, method: Method) -> Route:
    """Classes that are fitted one against the rest are separate problems, whatever the method."""
    if method.routes_every_loss:
        return method.route(task)
    if task.outputs > 1 and not (task.loss.couples_outputs or method.couples_outputs):
        single = route_for(replace(task, outputs=1, leave_one_out=False), method)
        return wrapped(single, "solvers.algorithms.per_output:PerOutput")
    return task.loss.route(task, method) if task.loss.route else method.route(task)
