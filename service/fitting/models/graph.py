"""The nodes of a graph with their values, from which new rows take theirs."""

from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from service.datasets.observations import Observations
from service.fitting.model import StoredModel
from solvers.arrays import Matrix
from solvers.graphs.penalty import Space
from solvers.graphs.propagation import NodeValues
from solvers.path import Stretch

_DOUBLE = np.dtype("<f8")
# Far beyond any fit's, and small enough that sums of squares, and of values, stay finite.
_LARGEST_POINT, _LARGEST_VALUE = 1e100, 1e200


class StoredGraph(StoredModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    neighbours: Annotated[int, Field(ge=1, le=1000)]
    origin: Annotated[list[float], Field(min_length=1)]
    multiple: list[float]
    # Little-endian doubles: nodes × features, and outputs × nodes.
    points: bytes
    values: bytes

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if not len(self.origin) == len(self.multiple) == self.encoding.width:
            raise ValueError("scales of the wrong shape")
        points, values = self._arrays()
        if values.shape[1] != len(points) or self.neighbours > len(points):
            raise ValueError("nodes of the wrong shape")
        if not (np.abs(points).max() <= _LARGEST_POINT and np.abs(values).max() <= _LARGEST_VALUE):
            raise ValueError("numbers out of range")
        return self

    def _arrays(self) -> tuple[Matrix, Matrix]:
        points, values = (np.frombuffer(content, _DOUBLE).astype(float) for content in (self.points, self.values))
        return points.reshape(-1, self.encoding.width), values.reshape(self.outputs, -1)

    @classmethod
    def fields_of(cls, model: Stretch) -> dict[str, Any]:
        space = cast(NodeValues, model).space
        assert space is not None
        return {
            "neighbours": space.neighbours,
            "origin": space.origin.tolist(),
            "multiple": space.multiple.tolist(),
            "points": np.asarray(space.points, _DOUBLE).tobytes(),
            "values": np.asarray(model.coefficients[0, :, : len(space.points)], _DOUBLE).tobytes(),
        }

    def predictors(self, observations: Observations) -> Matrix:
        points, values = self._arrays()
        space = Space(points, np.array(self.origin), np.array(self.multiple), self.neighbours)
        return space.interpolate(observations.x, values)

    def predictions(self, eta: Matrix) -> dict[str, Any]:
        fields = super().predictions(eta)
        return fields | {"probabilities": fields["scores"]} if self.classes else fields


KIND = StoredGraph
