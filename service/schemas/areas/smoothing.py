"""Signals, images, and penalties on how neighbouring coefficients differ."""

from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from service.schemas.base import Reply, Request
from service.schemas.example_data import NUMBERS, example
from service.schemas.numbers import Count


class SignalOptions(Request):
    """What is known of a signal or an image. A table that comes with this and names no features is a signal."""

    shape: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    """For `total_variation`: the rows and columns of an image, whose pixels are listed row by row."""
    min_segment: Count | None = None
    """For `potts`: the fewest points between two changes, or between a change and an end. By default 1."""
    noise_sd: Annotated[float, Field(ge=1e-150, le=1e150)] | None = None
    """The noise at a point of average weight, which lambda is chosen by. By default estimated from the differences."""


class TikhonovOptions(Request):
    """The Γ of ‖Γu‖². Give one of the two."""

    order: Annotated[int, Field(ge=0, le=10)] | None = None
    """Γ takes differences of this order, so polynomials of a lower degree cost nothing. By default 1."""
    operator: list[list[Annotated[float, Field(ge=-1e50, le=1e50)]]] | None = None
    """Γ itself, as rows with an entry for each feature, or for each point of a signal."""


class SmoothingFields(Request):
    signal: SignalOptions | None = None
    """For `tikhonov`, `total_variation`, `fused_lasso` and `potts`."""
    tikhonov: TikhonovOptions | None = None
    """For `tikhonov`."""


class SmoothingFindings(Reply):
    change_points: list[int] | None = None
    """For `potts`: the position in `coefficients` at which each segment after the first begins."""


class SmoothingPathFields(Reply):
    residual_norm: FiniteFloat | None = None
    """For the L-curve: the root of the mean squared residual."""
    penalty_norm: FiniteFloat | None = None
    """For the L-curve: ‖Γu‖."""


_STEP = {"y": [1.1, 0.8, 1.0, 1.2, 0.9, 1.0, 4.1, 3.8, 4.0, 4.2, 3.9, 4.1]}
_ONCE = {"validation": {"method": "none"}}

EXAMPLES: dict[str, Any] = {
    "potts": example("Change points, with no lambda to choose", data=_STEP, penalty="potts"),
    "total_variation": example("Denoising a signal", data=_STEP, penalty="total_variation", **_ONCE),
    "image": example(
        "Denoising an image", data=_STEP, penalty="total_variation", signal={"shape": [4, 3]}, strength=0.02, **_ONCE
    ),
    "tikhonov": example("A smooth curve", data=_STEP, penalty="tikhonov", tikhonov={"order": 2}, strength=0.1, **_ONCE),
    "fused_lasso": example("Neighbours share effects", data=NUMBERS, penalty="fused_lasso", strength=0.5, **_ONCE),
}
