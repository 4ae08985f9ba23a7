"""Penalties that let related tasks borrow strength from each other."""

from dataclasses import replace

from solvers.methods.base import LARGEST_SQUARE, Method, Route, Task
from solvers.methods.routes import route_for, working_set, wrapped

TASK_LOSSES = ("squared", "logistic")
QUADRATIC = ("task_mean", "task_clusters", "task_graph")


def coupled(task: Task) -> Route:
    count, features = task.outputs, task.features
    if task.task_rows is not None:
        directions = int(task.task_rows.clip(max=features).sum())
    else:
        directions = min(task.rows, features) * (1 if task.loss.name == "squared" else count)
    # The rows and two copies of their directions; a batch of points, with all that is worked out from it.
    cells = (task.rows + 2 * directions) * features + 10 * min(directions, features, LARGEST_SQUARE) ** 2
    cells += 30 * count * features + 16 * min(100 * count * features, 2**19)
    if "similarity" in task.options or task.options.get("ridge"):
        cells += 6 * min(count, LARGEST_SQUARE) ** 2 + 5 * min(directions, 3 * features, LARGEST_SQUARE) ** 2
    work = features * (directions + count * min(count, features)) * 4
    return Route("coupled", "solvers.tasks.coupled:Coupled", 8 * cells, features, work)


def learnt_clusters(task: Task, count: int) -> Route:
    arguments = {"count": count, "seed": task.seed}
    algorithm = "solvers.tasks.clusters:LearntClusters"
    route = replace(coupled(task), name="alternating", algorithm=algorithm, arguments=arguments, fits_per_model=3)
    return replace(route, memory=route.memory + 8 * task.outputs * (count + 4 * task.path_length))


def per_task(task: Task, method: Method, relax: bool) -> Route:
    """For rows that each belong to a task. The largest task decides the route of them all."""
    assert task.task_rows is not None
    rows = int(task.task_rows.max())
    largest = replace(task, rows=rows, stored=rows * task.features, sparse=False, outputs=1, task_rows=None)
    single = route_for(largest, method)
    single = wrapped(single, "solvers.algorithms.relaxed:Relaxed") if relax else single
    route = wrapped(single, "solvers.tasks.separate:PerTask", uses_covariance=single.uses_covariance)
    kept = 4 * task.outputs * min(rows, task.features) * task.features
    cells = (task.rows + task.path_length * task.outputs) * task.features + kept
    return replace(route, memory=single.memory + 8 * cells, support=task.features, uses_covariance=False)


def _multitask_lasso(task: Task) -> Route:
    """Screening pays on a shared design, unless one decomposition covers it or the tasks are very many."""
    tall = task.loss.name == "squared" and not task.sparse and task.rows >= max(300, 2 * task.features)
    if task.task_rows is not None or (task.loss.name in TASK_LOSSES and (tall or task.outputs > 40)):
        return coupled(task)
    return replace(working_set(task), uses_covariance=False)


def _quadratic(name: str, formula: str, prior: str, build: str) -> Method:
    build, options = f"solvers.tasks.spread:{build}", {"tasks": None, "kernel": None}
    return Method(name, formula, prior, build, coupled, TASK_LOSSES, options, family="tasks", couples_outputs=True)


METHODS = [
    Method(
        "multitask_lasso",
        "Σⱼ ‖U₍·ⱼ₎‖₂, where U has a row for each task",
        "A few features matter, and they are the same in every task.",
        "solvers.tasks.norms:FeatureNorms",
        _multitask_lasso,
        (*TASK_LOSSES, "multinomial"),
        {"tasks": None},
        family="tasks",
        sparse=True,
        couples_outputs=True,
    ),
    Method(
        "nuclear",
        "The sum of the singular values of U",
        "Every task is a mixture of the same few patterns.",
        "solvers.tasks.norms:Nuclear",
        coupled,
        TASK_LOSSES,
        {"tasks": None},
        family="tasks",
        couples_outputs=True,
    ),
    _quadratic("task_mean", "Σₜ ‖uₜ − ū‖²", "Gaussian about a common model: random slopes.", "task_clusters"),
    _quadratic(
        "task_clusters",
        "Σₜ ‖uₜ − the mean of t's cluster‖²",
        "Gaussian about one model for each cluster.",
        "task_clusters",
    ),
    _quadratic(
        "task_graph",
        "Σ Mₜₛ ‖uₜ − uₛ‖², over ordered pairs of tasks",
        "A Gaussian field over the tasks: the more similar two are, the closer their models.",
        "task_graph",
    ),
]
