"""The layers of a ReLU network."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from service.datasets.observations import Observations
from service.fitting.model import Stored, StoredModel
from solvers.arrays import Matrix
from solvers.design.matrix import design_of
from solvers.path import Inputs
from solvers.training.network import Layer, Network


class StoredLayer(Stored):
    # Units × inputs.
    weights: list[list[float]]
    biases: list[float]


class StoredNetwork(StoredModel):
    # The first layer's inputs.
    features: list[int]
    layers: list[StoredLayer]

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        edges, inputs = [-1, *self.features, self.encoding.width], len(self.features)
        if not all(map(int.__lt__, edges, edges[1:])):
            raise ValueError("features out of order")
        for layer in self.layers:
            if not layer.biases or [len(row) for row in layer.weights] != [inputs] * len(layer.biases):
                raise ValueError("a layer of the wrong shape")
            inputs = len(layer.biases)
        if len(self.layers) < 2 or inputs != self.outputs:
            raise ValueError("too few layers, or the wrong outputs")
        return self

    @classmethod
    def fields_of(cls, model: Network) -> dict[str, Any]:
        layers = [
            StoredLayer.model_construct(weights=weights.tolist(), biases=biases.tolist())
            for weights, biases in (Layer(model.coefficients[0], model.intercepts[0]), *model.later)
        ]
        return {"features": model.features.tolist(), "layers": layers}

    def predictors(self, observations: Observations) -> Matrix:
        first, *later = (Layer(np.array(layer.weights), np.array(layer.biases)) for layer in self.layers)
        model = Network(np.array(self.features, np.int64), first.weights[None], first.biases[None], later=tuple(later))
        inputs = Inputs(design=design_of(observations.x), offset=observations.offset)
        return np.asarray(model.predict(inputs, np.arange(inputs.design.row_count))[0])


KIND = StoredNetwork
