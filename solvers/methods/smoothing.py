"""Penalties on how neighbouring coefficients differ. Each takes a bare signal, or a design."""

from dataclasses import replace
from typing import Any

import numpy as np

from solvers.errors import ProblemError
from solvers.methods.base import LARGEST_SQUARE, Method, Route, Task
from solvers.methods.feature_maps import tikhonov_route
from solvers.methods.losses import LOSSES, SMOOTH_LOSSES
from solvers.methods.routes import working_set, wrapped

# A signal's path with more values than this lets each solution go once it is scored.
MOST_HELD_VALUES = 2**21
_IMAGE_TOLERANCE, _IMAGE_ITERATIONS = 1e-4, 100_000


def signal_route(
    task: Task, penalty: str, criterion: str | None, noise_sd: float | None, posterior: bool, tolerance: float | None
) -> Route:
    """`task.rows` is the length of the signal. `criterion` is the one that selects, if any."""
    count, options = task.rows, task.options
    route = Route("dynamic_programming", "solvers.signals.denoising:Denoising", 8 * 12 * count, count, 100 * count)
    smoother, own = "chain:Chain", dict[str, Any]()
    if penalty == "potts":
        priced = task.lambdas is None and task.path_length == 1
        route = replace(route, name="functional_pruning")
        smoother = "potts:PricedSegmenter" if priced else "potts:Segmenter"
    elif penalty == "tikhonov":
        own = {"select": criterion or "min", "posterior": posterior}
        operator, width = options["tikhonov"].operator, (options["tikhonov"].order or 0) + 1
        if operator is not None:
            spans = [np.flatnonzero(row) for row in operator]
            width = max(int(span[-1] - span[0]) + 1 if len(span) else 1 for span in spans)
            _refuse_wide(count, "An operator for a signal", "tikhonov.operator")
            route = replace(route, memory=8 * 8 * count * (count + len(operator)))
        banded = operator is None or width**2 <= count
        smoother = "whittaker:Banded" if banded else "whittaker:Diagonalised"
        route = replace(route, name="banded" if banded else "spectral", memory=route.memory + 16 * width * count)
    elif options.get("shape"):
        own = {"path_gap": max(tolerance or 0, _IMAGE_TOLERANCE)}
        smoother = "image:ProbedImage" if criterion else "image:Image"
        route = replace(
            route,
            name="primal_dual",
            memory=8 * 28 * count,
            tolerance=_IMAGE_TOLERANCE,
            max_iterations=_IMAGE_ITERATIONS,
            fits_per_model=2 if criterion else 1,
        )
    arguments = {"smoother": f"solvers.signals.{smoother}", "noise_sd": noise_sd, "criterion": criterion}
    return replace(route, arguments={**arguments, "options": own})


def _refuse_wide(features: int, subject: str, field: str) -> None:
    if features > LARGEST_SQUARE:
        raise ProblemError(field, f"{subject} takes {LARGEST_SQUARE:,} columns at most, and there are {features:,}.")


def _deep_working_set(task: Task, support: int | None = None) -> Route:
    return replace(working_set(task, support), algorithm="solvers.algorithms.deep_grid:DeepGrid")


def _total_variation(task: Task) -> Route:
    cells = task.rows * task.features
    if task.options.get("shape"):
        if task.loss.name != "squared":
            raise ProblemError("loss", "The total variation of an image takes only the loss `squared`.")
        return Route(
            "proximal_gradient",
            "solvers.algorithms.deblurring:Deblurring",
            8 * (3 * task.stored + 40 * task.features + 3 * task.has_small_gram * task.features**2),
            task.features,
            task.stored,
            uses_covariance=task.has_small_gram,
            tolerance=_IMAGE_TOLERANCE,
        )
    lasso = _deep_working_set(replace(task, stored=cells, sparse=False))
    route = wrapped(lasso, "solvers.algorithms.cumulated:Cumulated", with_covariance=lasso.uses_covariance)
    return replace(route, memory=lasso.memory + 32 * cells, support=task.features, uses_covariance=False)


def _fused_lasso(task: Task) -> Route:
    if not task.options["alpha"]:
        return _total_variation(task)
    _refuse_wide(task.features, "`fused_lasso` with a design", "data")
    route = _deep_working_set(task, task.features)
    return replace(route, memory=route.memory + 32 * task.features**2)


def _potts(task: Task) -> Route:
    _refuse_wide(task.features, "`potts` with a design", "data")
    memory = 32 * task.features * (task.rows + task.features + task.path_length)
    algorithm = "solvers.algorithms.jump_search:JumpSearch"
    return Route("local_search", algorithm, memory, task.features, 100 * task.features, fits_per_model=2)


_NEIGHBOURS: dict[str, Any] = {"family": "smoothing", "standardize": False, "ordered": True}

METHODS = [
    Method(
        "tikhonov",
        "‖Γu‖², for differences of some order or any operator Γ",
        "Gaussian differences: a smooth curve.",
        "solvers.penalties.tikhonov:tikhonov",
        tikhonov_route,
        tuple(LOSSES),
        {"tikhonov": None, "signal": None, "posterior": None},
        criteria=("sure", "evidence", "l_curve"),
        routes_every_loss=True,
        **_NEIGHBOURS,
    ),
    Method(
        "total_variation",
        "Σ |uⱼ₊₁ − uⱼ|; for an image, Σ √(dx² + dy²)",
        "Laplace steps: flat stretches with a few jumps.",
        "solvers.penalties.variation:total_variation",
        _total_variation,
        SMOOTH_LOSSES,
        {"signal": None},
        criteria=("sure",),
        **_NEIGHBOURS,
    ),
    Method(
        "fused_lasso",
        "α‖u‖₁ + (1 − α) Σ |uⱼ₊₁ − uⱼ|",
        "Laplace values and steps: a few flat stretches, and the rest zero.",
        "solvers.penalties.variation:fused_lasso",
        _fused_lasso,
        tuple(name for name in SMOOTH_LOSSES if name != "multinomial"),
        {"alpha": 0.5, "signal": None},
        criteria=("sure",),
        sparse=True,
        **_NEIGHBOURS,
    ),
    Method(
        "potts",
        "The number of j with uⱼ₊₁ ≠ uⱼ",
        "A jump at each place with a fixed chance, to any level.",
        "solvers.penalties.variation:potts",
        _potts,
        ("squared",),
        {"signal": None},
        criteria=("jump_price",),
        **_NEIGHBOURS,
    ),
]
