"""The elastic net and its corners."""

from solvers.methods.base import LARGEST_SQUARE, Method, Route, Task
from solvers.methods.losses import LOSSES
from solvers.methods.mapped import row_space
from solvers.methods.routes import spectral, working_set


def route(task: Task) -> Route:
    options = task.options
    bounded = any(options.get(name) is not None for name in ("lower_bounds", "upper_bounds")) or options.get(
        "nonnegative"
    )
    unpenalised = task.lambdas is not None and not task.lambdas.any()
    if options.get("alpha", 0) > 0 and not unpenalised:
        return working_set(task, None if options["alpha"] > 0.05 else task.features)
    side = min(task.rows, task.features)
    # Least squares has no other exact route, so only its memory limits it.
    affordable = side <= LARGEST_SQUARE or (unpenalised and side <= 3 * LARGEST_SQUARE)
    too_sparse = task.sparse and not task.has_small_gram and task.rows * task.features > max(50 * task.stored, 10**8)
    if task.loss.name == "squared" and not bounded and affordable and not too_sparse:
        return spectral(task)
    if not (bounded or task.sparse) and side <= LARGEST_SQUARE and (unpenalised or task.features >= task.rows):
        return row_space(task)
    return working_set(task, task.features)


_EVERY_LOSS = tuple(LOSSES)
_ELASTIC_NET = "solvers.penalties.elastic_net:elastic_net"
_FACTORS_AND_BOUNDS = {"penalty_factors": None, "lower_bounds": None, "upper_bounds": None, "nonnegative": False}

METHODS = [
    Method(
        "none",
        "0",
        "Flat: every coefficient is as likely as any other.",
        "solvers.penalties.elastic_net:no_penalty",
        route,
        _EVERY_LOSS,
        takes_lambda=False,
        drops_first_level=True,
    ),
    Method(
        "ridge",
        "Σ fⱼ uⱼ²",
        "Gaussian: many small effects.",
        _ELASTIC_NET,
        route,
        _EVERY_LOSS,
        {**_FACTORS_AND_BOUNDS, "kernel": None, "posterior": None},
        fixed={"alpha": 0.0},
        criteria=("evidence", "l_curve"),
        family="quadratic",
    ),
    Method(
        "lasso",
        "Σ fⱼ |uⱼ|",
        "Laplace: a few large effects, and the rest zero.",
        _ELASTIC_NET,
        route,
        _EVERY_LOSS,
        _FACTORS_AND_BOUNDS,
        fixed={"alpha": 1.0},
        sparse=True,
        relaxes=True,
    ),
    Method(
        "elastic_net",
        "Σ fⱼ (α|uⱼ| + (1 − α) uⱼ²)",
        "Laplace times Gaussian: few effects, shared among correlated features.",
        _ELASTIC_NET,
        route,
        _EVERY_LOSS,
        {"alpha": 0.5, **_FACTORS_AND_BOUNDS},
        sparse=True,
        relaxes=True,
    ),
]
