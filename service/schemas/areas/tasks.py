"""Several related tasks."""

from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from service.schemas.base import Reply, Request
from service.schemas.example_data import X, Y, example
from service.schemas.numbers import Count, Identifier
from solvers.methods.base import LARGEST_SQUARE

_Weight = Annotated[float, Field(ge=0, le=1e50)]


class TaskOptions(Request):
    """The tasks, and how they are related. Lists follow the order of the tasks."""

    names: list[str] | None = None
    """Every task, in the order wanted. By default ids are sorted, numbers as numbers, and columns keep their order."""
    clusters: list[Identifier] | None = None
    """For `task_clusters`: each task's cluster."""
    cluster_count: Count | None = None
    """For `task_clusters`, in place of `clusters`: how many to learn."""
    similarity: Annotated[list[list[_Weight]], Field(max_length=LARGEST_SQUARE)] | None = None
    """For `task_graph`: a symmetric matrix with a row for each task. Its diagonal counts for nothing."""
    ridge: _Weight | None = None
    """For `task_mean`, `task_clusters` and `task_graph`: adds this times Σ u² to the penalty, so that what the tasks
    share is shrunk too. By default 0, or 0.1 with an `rbf` kernel."""


class TaskFields(Request):
    tasks: TaskOptions | None = None
    """For data with several tasks."""


class TaskFindings(Reply):
    task_names: list[str] | None = None
    """In the order of the rows of `coefficient_matrix`."""
    rank: int | None = None
    """For `nuclear`: the rank of `coefficient_matrix`."""
    clusters: list[int] | None = None
    """With `tasks.cluster_count`: each task's cluster, numbered from 0 in order of appearance."""


class TaskError(Reply):
    """One task's share of the held-out error."""

    task: str
    """Its name."""
    rows: int
    """How many of its rows were scored."""
    error: FiniteFloat | None = None
    """Their weighted mean. Absent where they are too few for the metric."""


class TaskHeldOutFields(Reply):
    task_errors: list[TaskError] | None = None
    """For data with several tasks, in the order of `task_names`."""


_COLUMNS = {"x": X, "y_matrix": [[y, 0.9 * y + x[2], 20 - y] for x, y in zip(X, Y, strict=True)]}
_ROWS = {"x": X, "y": Y, "task_ids": ["north", "south"] * 5}
_ONE_FIT: dict[str, Any] = {"strength": 0.5, "validation": {"method": "none"}}

EXAMPLES: dict[str, Any] = {
    "multitask_lasso": example(
        "Three targets that use the same features", data=_COLUMNS, penalty="multitask_lasso", **_ONE_FIT
    ),
    "nuclear": example("Three targets with coefficients of low rank", data=_COLUMNS, penalty="nuclear", **_ONE_FIT),
    "task_mean": example("Two regions, pulled toward their mean", data=_ROWS, penalty="task_mean", **_ONE_FIT),
    "task_clusters": example(
        "Three targets in two clusters, which are learnt",
        data=_COLUMNS,
        penalty="task_clusters",
        tasks={"cluster_count": 2},
        **_ONE_FIT,
    ),
    "task_graph": example(
        "Two regions, pulled together by their similarity",
        data=_ROWS,
        penalty="task_graph",
        tasks={"similarity": [[0, 1], [1, 0]]},
        **_ONE_FIT,
    ),
}
