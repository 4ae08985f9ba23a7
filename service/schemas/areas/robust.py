"""The options, findings and examples of the losses that outliers do not sway."""

from typing import Annotated, Any

from pydantic import Field

from service.schemas.base import Reply, Request
from service.schemas.example_data import CLASSES, X, Y, example


class RobustFields(Request):
    huber_delta: Annotated[float, Field(ge=1e-100, le=1e100)] | None = None
    """For `huber`: the residual past which the loss is linear. By default 1.345 times a robust scale of the noise."""
    quantile: Annotated[float, Field(ge=1e-6, le=0.999999)] | None = None
    """For `quantile`: the share of rows that the fit should lie above. By default 0.5."""
    trim: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """For `trimmed`: the share of rows that is discarded, rounded down to whole rows. By default 0.25."""


class RobustFindings(Reply):
    outliers: list[int] | None = None
    """For `trimmed`: the rows that were discarded, in order, numbered from 0 as in the data that was sent."""


_SPOILT = {"x": X, "y": [*Y[:4], 99, *Y[5:]]}
_ONE_FIT: dict[str, Any] = {"strength": 0.1, "validation": {"method": "none"}}

EXAMPLES: dict[str, Any] = {
    "hinge": example("A support vector machine", data=CLASSES, loss="hinge", penalty="ridge", **_ONE_FIT),
    "huber": example("Squares, until a residual is large", data=_SPOILT, loss="huber", penalty="ridge", **_ONE_FIT),
    "absolute": example("Least absolute deviations", data=_SPOILT, loss="absolute", penalty="lasso", **_ONE_FIT),
    "quantile": example(
        "The upper quartile", data=_SPOILT, loss="quantile", quantile=0.75, penalty="lasso", **_ONE_FIT
    ),
    "trimmed": example("Without the worst row", data=_SPOILT, loss="trimmed", trim=0.1, penalty="lasso", **_ONE_FIT),
}
