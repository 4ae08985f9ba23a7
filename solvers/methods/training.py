"""What gradient steps can train, and what they will need."""

from itertools import pairwise

from solvers.methods.base import Route, Task
from solvers.methods.losses import LOSSES
from solvers.methods.routes import wrapped
from solvers.selection.folds import Validation
from solvers.training.settings import Settings

NETWORK_PENALTIES = ("none", "ridge", "lasso", "elastic_net")
TRAINED_PENALTIES = (
    *NETWORK_PENALTIES,
    *("group_lasso", "sparse_group_lasso", "latent_group_lasso", "slope"),
    *("tikhonov", "total_variation", "fused_lasso"),
)
# The trimmed loss is no sum over rows, so a batch says nothing of its gradient.
TRAINED_LOSSES = tuple(name for name in LOSSES if name != "trimmed")


def parameter_count(task: Task, hidden: tuple[int, ...]) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise((task.features, *hidden, task.outputs)))


def training_route(
    task: Task, penalty: str, settings: Settings, validation: Validation, metric: str, paths: int
) -> Route:
    parameters, stored = parameter_count(task, settings.hidden), task.stored
    if penalty == "latent_group_lasso":
        copies = -(-len(task.options["feature_groups"].members) // task.features)
        parameters, stored = parameters * copies, stored * copies
    # Copies of the rows, the optimizer's state, the predictors, a network's activations, and the histories.
    memory = (48 if task.sparse else 16) * stored + 120 * parameters + 160 * task.outputs * task.rows
    memory += 4096 * sum(settings.hidden) + 2**26 * (task.sparse and bool(settings.hidden))
    memory += settings.max_epochs * (250 + 32 * task.path_length * paths)
    batch = min(settings.batch_size or task.rows, task.rows)
    route = Route(
        settings.optimizer,
        "solvers.training.algorithm:Training",
        memory,
        parameters // task.outputs,
        min(batch, 512) * parameters if settings.hidden else stored * task.outputs * (1 if batch == task.rows else 10),
        arguments={
            "settings": settings,
            "validation": validation,
            "metric": metric,
            "model_count": paths * task.path_length,
        },
        tolerance=settings.tolerance,
    )
    if penalty == "latent_group_lasso":
        return wrapped(route, "solvers.groups.latent:Latent", groups=task.options["feature_groups"])
    return route
