"""How many landmarks a kernel gets, and Tikhonov's route."""

from dataclasses import replace
from math import isqrt

from solvers.errors import ProblemError
from solvers.methods import elastic_net
from solvers.methods.base import LARGEST_SQUARE, Route, Task
from solvers.methods.mapped import on_dense, on_feature_map
from solvers.methods.routes import route_for

_RIDGE = next(method for method in elastic_net.METHODS if method.name == "ridge")


def default_landmarks(rows: int, closed_form: bool) -> int:
    """Every row while that is affordable. Past that, fewer as rows grow, since the work is rows × landmarks²."""
    if closed_form:
        return rows if rows <= LARGEST_SQUARE else min(max(isqrt(2 * 10**10 // rows), 300), 2000)
    return rows if rows <= LARGEST_SQUARE // 2 else min(max(isqrt(2 * 10**9 // rows), 200), 1000)


def tikhonov_route(task: Task) -> Route:
    count = task.features
    if count > LARGEST_SQUARE:
        message = f"With a design or an operator, `tikhonov` takes {LARGEST_SQUARE:,} features at most, not {count:,}."
        raise ProblemError("data", message)
    inner = route_for(replace(on_dense(task, count), options=_RIDGE.fixed), _RIDGE)
    memory = 8 * (10 * count**2 + 5 * task.rows * count)
    return on_feature_map(inner, "solvers.feature_maps.operator:OnOperator", memory)
