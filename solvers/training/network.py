"""A ReLU network that has been trained."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.path import Inputs
from solvers.runtime import checkpoint
from solvers.training.record import Trained

_ACTIVATIONS_PER_BLOCK = 2**17


class Layer(NamedTuple):
    # Units × the units of the layer before.
    weights: Matrix
    biases: Vector


@dataclass(frozen=True, kw_only=True)
class Network(Trained):
    """Its coefficients and intercepts are those of the first hidden layer."""

    kind: ClassVar[str] = "network"
    has_coefficients: ClassVar[bool] = False

    later: tuple[Layer, ...]

    def layers(self, feature_count: int) -> list[Layer]:
        return [Layer(self.spread(feature_count)[0], self.intercepts[0]), *self.later]

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        eta, features = np.empty((len(self.later[-1].biases), len(rows))), Inputs(design=inputs.design)
        # Picking rows out of a sparse matrix takes a pass over it, so its blocks are larger.
        most = _ACTIVATIONS_PER_BLOCK * (32 if inputs.design.sparse else 1)
        for block in blocks(len(rows), most // max(layer.weights.shape[1] for layer in self.later)):
            checkpoint()
            values = super().predict(features, rows[block])[0]
            for weights, biases in self.later:
                values = weights @ np.maximum(values, 0, out=values)
                values += biases[:, None]
            eta[:, block] = values
        return (eta if inputs.offset is None else eta + inputs.offset[rows])[None]

    def moved_back(self, origin: Vector, level: float) -> Self:
        *middle, last = self.later
        return replace(super().moved_back(origin, 0.0), later=(*middle, Layer(last.weights, last.biases + level)))
