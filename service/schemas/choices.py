"""The names that a request can choose from, as the method table has them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from solvers.methods.losses import LOSSES
from solvers.methods.table import METHODS


def _choice(title: str, description: str, names: Iterable[str]) -> Any:
    choice: Any = StrEnum(title, {name: name for name in names}, module=__name__)  # type: ignore[misc]
    choice.__doc__ = description
    return choice


if TYPE_CHECKING:
    PenaltyName = str
    LossName = str
    MetricName = str
    SelectRule = str
    ValidationMethod = str
else:
    PenaltyName = _choice("PenaltyName", "A penalty. /v1/methods describes each.", METHODS)
    LossName = _choice("LossName", "A loss. /v1/methods describes each.", LOSSES)
    MetricName = _choice(
        "MetricName",
        "A measure of error.",
        (name for loss in LOSSES.values() for name in (*loss.metrics, *loss.class_metrics)),
    )
    SelectRule = _choice(
        "SelectRule",
        "A rule that picks one model from the path.",
        ["min", "one_se", *(name for row in (*LOSSES.values(), *METHODS.values()) for name in row.criteria)],
    )
    ValidationMethod = _choice(
        "ValidationMethod", "A way to hold rows out.", ["kfold", "loo", "holdout", "time_series", "none"]
    )
