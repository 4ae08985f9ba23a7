"""The penalties. Requests are checked against these rows, and /v1/methods lists them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from solvers.methods import routes
from solvers.methods.losses import LOSSES


@dataclass(frozen=True)
class Method:
    name: str
    formula: str
    prior: str
    # Import path of a function from the number of features and the options to the `Penalty`.
    build: str
    route: Callable[[routes.Task], routes.Route]
    losses: tuple[str, ...]
    # Each with its default, or None.
    options: Mapping[str, Any] = field(default_factory=dict)
    # Passed on like options, but not the caller's to set.
    fixed: Mapping[str, Any] = field(default_factory=dict)
    takes_lambda: bool = True
    # It sets coefficients to exactly zero.
    sparse: bool = False
    relaxes: bool = False
    standardize: bool = True
    fit_intercept: bool = True
    # Nothing else keeps a text column's levels from adding up to the intercept.
    drops_first_level: bool = False


_EVERY_LOSS = tuple(LOSSES)
_ELASTIC_NET = "solvers.penalties.elastic_net:elastic_net"
_FACTORS_AND_BOUNDS = {"penalty_factors": None, "lower_bounds": None, "upper_bounds": None, "nonnegative": False}

METHODS = {
    method.name: method
    for method in [
        Method(
            "none",
            "0",
            "Flat: every coefficient is as likely as any other.",
            "solvers.penalties.elastic_net:no_penalty",
            routes.elastic_net,
            _EVERY_LOSS,
            takes_lambda=False,
            drops_first_level=True,
        ),
        Method(
            "ridge",
            "Σ fⱼ uⱼ²",
            "Gaussian: many small effects.",
            _ELASTIC_NET,
            routes.elastic_net,
            _EVERY_LOSS,
            _FACTORS_AND_BOUNDS,
            fixed={"alpha": 0.0},
        ),
        Method(
            "lasso",
            "Σ fⱼ |uⱼ|",
            "Laplace: a few large effects, and the rest zero.",
            _ELASTIC_NET,
            routes.elastic_net,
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
            routes.elastic_net,
            _EVERY_LOSS,
            {"alpha": 0.5, **_FACTORS_AND_BOUNDS},
            sparse=True,
            relaxes=True,
        ),
    ]
}
