"""Penalties on groups of features, and SLOPE."""

from dataclasses import replace

import numpy as np

from solvers.methods.base import Method, Route, Task
from solvers.methods.losses import SMOOTH_LOSSES
from solvers.methods.routes import working_set, wrapped


def _groups(task: Task) -> Route:
    """As many groups as there are rows can be in the model, each with all its features."""
    members, sizes, _ = task.options["feature_groups"]
    route = working_set(task, min(task.features, int(np.sort(sizes)[-2 * task.rows :].sum())))
    return replace(route, memory=route.memory + 64 * task.outputs * len(members))


def _latent_groups(task: Task) -> Route:
    groups = task.options["feature_groups"]
    copies = np.bincount(groups.members)
    stored = task.stored * int(copies.max()) if task.sparse else task.rows * len(groups.members)
    inner = _groups(replace(task, features=len(groups.members), stored=stored))
    route = wrapped(inner, "solvers.groups.latent:Latent", groups=groups)
    memory = inner.memory + 24 * stored + 8 * task.path_length * task.outputs * inner.support
    return replace(route, memory=memory, support=min(inner.support, task.features))


def _slope(task: Task) -> Route:
    """The rows limit the number of clusters, but not of features."""
    return working_set(task, min(task.features, 5 * task.rows))


_GROUP_LASSO = "solvers.groups.penalty:group_lasso"

METHODS = [
    Method(
        "group_lasso",
        "Σ_g c_g ‖u_g‖₂",
        "Laplace on each group's length: a few groups matter, each with all its features.",
        _GROUP_LASSO,
        _groups,
        SMOOTH_LOSSES,
        {"feature_groups": None},
        family="groups",
        sparse=True,
    ),
    Method(
        "sparse_group_lasso",
        "α‖u‖₁ + (1 − α) Σ_g c_g ‖u_g‖₂",
        "Laplace on groups and on features: a few groups matter, each through a few of its features.",
        _GROUP_LASSO,
        _groups,
        SMOOTH_LOSSES,
        {"alpha": 0.5, "feature_groups": None},
        family="groups",
        sparse=True,
    ),
    Method(
        "latent_group_lasso",
        "min Σ_g c_g ‖z_g‖₂ over u = Σ_g z_g, with z_g zero outside g",
        "A sum of a few effects, each on one group: the features that matter are a union of groups.",
        "solvers.groups.latent:penalty_on_copies",
        _latent_groups,
        SMOOTH_LOSSES,
        {"feature_groups": None},
        family="groups",
        sparse=True,
    ),
    Method(
        "slope",
        "Σ qᵢ |u|₍ᵢ₎, largest first",
        "An unknown number of effects: the more that are found, the lower the bar for the next.",
        "solvers.slope.penalty:slope",
        _slope,
        SMOOTH_LOSSES,
        {"slope": None},
        family="slope",
        sparse=True,
    ),
]
