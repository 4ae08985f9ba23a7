"""The `model` string: a format version, then JSON in base64. It comes back from callers, so it is checked as input."""

from base64 import b64decode, b64encode
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.datasets.encoding import Encoding
from solvers.errors import ProblemError
from solvers.methods.losses import LOSSES
from solvers.path import Stretch

_PREFIX = "regfit.1."


class StoredModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    loss: str
    encoding: Encoding
    features: list[int] = Field(default_factory=list)
    # Outputs × listed features.
    coefficients: list[list[float]]
    intercepts: list[float]

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        edges = [-1, *self.features, self.encoding.width]
        if self.loss not in LOSSES or not all(map(int.__lt__, edges, edges[1:])):
            raise ValueError("unknown loss or features")
        if [len(row) for row in self.coefficients] != [len(self.features)] * len(self.intercepts) or len(
            self.intercepts
        ) != 1:
            raise ValueError("coefficients of the wrong shape")
        return self

    def linear(self) -> Stretch:
        return Stretch(np.array(self.features, np.int64), np.array([self.coefficients]), np.array([self.intercepts]))

    def text(self) -> str:
        return _PREFIX + b64encode(self.model_dump_json(exclude_defaults=True).encode()).decode()


def read_model(text: str) -> StoredModel:
    if not text.startswith(_PREFIX):
        raise ProblemError("model", "This is not the `model` of a fit's result, or it is from a later release.")
    try:
        return StoredModel.model_validate_json(b64decode(text.removeprefix(_PREFIX), validate=True), strict=True)
    except ValueError:
        raise ProblemError("model", "This model is damaged. Send the `model` of a fit's result unchanged.") from None
