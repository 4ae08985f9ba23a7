"""The losses that outliers do not sway."""

from dataclasses import replace

from solvers.methods.base import LARGEST_SQUARE, LossRow, Method, Route, Task
from solvers.methods.routes import wrapped

_ELASTIC_NETS = ("none", "ridge", "lasso", "elastic_net")


def multipliers(task: Task, method: Method) -> Route:
    screened = task.options.get("alpha", 0) > 0.05 and (task.lambdas is None or task.lambdas.all())
    support = min(task.features, 2 * task.rows) if screened else task.features
    working = min(task.features, 2 * support + 100)
    columns = task.stored * working / max(task.features, 1) * (8 if task.sparse else 4)
    side = min(working, 2 * task.rows)
    squares = 3 * (min(side, LARGEST_SQUARE) if task.sparse else side) ** 2
    vectors = 80 * (task.rows + task.features)
    memory = int(8 * (columns + squares + vectors))
    return Route(
        "multipliers", "solvers.robust.multipliers:Multipliers", memory, support, min(columns, 4 * side**3) * 10
    )


def _huber(task: Task, method: Method) -> Route:
    """An exact line search takes a small delta in its stride, but only the elastic net has one."""
    return multipliers(task, method) if method.name in _ELASTIC_NETS else method.route(task)


def _concentration(task: Task, method: Method) -> Route:
    squares = method.route(replace(task, loss=replace(task.loss, name="squared"), leave_one_out=False))
    own = multipliers(task, method)
    return replace(
        wrapped(squares, "solvers.robust.trimming:Trimming", seed=task.seed),
        name="concentration",
        memory=own.memory + squares.memory,
        work_per_call=own.work_per_call,
        uses_covariance=False,
        fits_per_model=3 if task.path_length > 20 else 25,
    )


ROBUST_LOSSES = [
    LossRow(
        "hinge",
        "max(0, 1 − tη)",
        "solvers.losses.bounded_slope:Hinge",
        class_metrics=("error_rate", "mean_loss", "auc", "average_precision"),
        smooth=False,
        route=multipliers,
    ),
    LossRow(
        "huber",
        "r² up to |r| = δ, then 2δ|r| − δ²",
        "solvers.losses.huber:Huber",
        ("mse", "mae", "mean_loss"),
        options={"huber_delta": None},
        route=_huber,
    ),
    LossRow(
        "absolute", "|r|", "solvers.losses.bounded_slope:Absolute", ("mae", "mse"), smooth=False, route=multipliers
    ),
    LossRow(
        "quantile",
        "max(τr, (τ − 1)r)",
        "solvers.losses.bounded_slope:Quantile",
        ("mean_loss", "mae", "mse"),
        options={"quantile": 0.5},
        smooth=False,
        route=multipliers,
    ),
    LossRow(
        "trimmed",
        "the mean of r² over the rows that fit best",
        "solvers.losses.trimmed:Trimmed",
        ("mean_loss", "mae", "mse"),
        options={"trim": 0.25},
        smooth=False,
        route=_concentration,
    ),
]
