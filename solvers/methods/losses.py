"""The losses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class LossRow:
    name: str
    formula: str
    # Import path of the class, which takes the options.
    build: str
    # The first is the default.
    metrics: tuple[str, ...]
    # Each with its default; None where there is none, or the data decides.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The rules for `select` that it has besides `min` and `one_se`.
    criteria: tuple[str, ...] = ()


_LIKELIHOOD = ("aic", "bic", "mdl")

LOSSES = {
    row.name: row
    for row in [
        LossRow("squared", "r²", "solvers.losses.squared:Squared", ("mse", "mae"), criteria=(*_LIKELIHOOD, "gcv")),
    ]
}
