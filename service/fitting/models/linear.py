"""Coefficients and intercepts."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from service.datasets.observations import Observations
from service.fitting.model import StoredModel
from solvers.arrays import Matrix
from solvers.design.matrix import design_of
from solvers.path import Inputs, Stretch


class StoredLinear(StoredModel):
    features: list[int] = Field(default_factory=list)
    # Outputs × listed features.
    coefficients: list[list[float]]
    intercepts: list[float]

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        edges = [-1, *self.features, self.width]
        widths = [len(row) for row in self.coefficients]
        if not all(map(int.__lt__, edges, edges[1:])) or widths != [len(self.features)] * self.outputs:
            raise ValueError("coefficients of the wrong shape")
        if len(self.intercepts) != self.outputs:
            raise ValueError("intercepts of the wrong shape")
        return self

    @classmethod
    def fields_of(cls, model: Stretch) -> dict[str, Any]:
        return {
            "features": model.features.tolist(),
            "coefficients": model.coefficients[0].tolist(),
            "intercepts": model.intercepts[0].tolist(),
        }

    def stretch(self) -> Stretch:
        return Stretch(np.array(self.features, np.int64), np.array([self.coefficients]), np.array([self.intercepts]))

    def predictors(self, observations: Observations) -> Matrix:
        inputs = Inputs(design=design_of(observations.x), offset=observations.offset)
        return np.asarray(self.stretch().predict(inputs, np.arange(inputs.design.row_count))[0])


KIND = StoredLinear
