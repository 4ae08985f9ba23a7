"""Ridge's solution lies in the span of the rows under any loss, as does the smallest one with no penalty."""

from collections.abc import Iterator
from typing import cast
from weakref import proxy

import numpy as np

from solvers.algorithms.spectral import Decomposed
from solvers.arrays import Vector
from solvers.feature_maps.base import FeatureMap, OnLinearMap, mapped_sample, on_all_rows
from solvers.path import Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import elastic_net
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample


class RowSpace(FeatureMap):
    """The derived features are the spectrum's directions, which are uncorrelated."""

    def __init__(self, sample: Sample, with_covariance: bool) -> None:
        penalised = cast(ConvexPenalty, sample.penalty).ridge_weights(sample.design.feature_count).any()
        # The range of lambdas asks for every direction to be resolved.
        lambdas = np.array([1.0, 0.0] if penalised else [0.0])
        self._spectrum = spectrum = Decomposed(proxy(sample), lambdas, wants_spectrum=True).spectrum
        self._inverses = spectrum.inverses(np.zeros(()))
        # One more feature, which is all zeros, stands in where nothing varies.
        self._count = len(self._inverses)
        features = np.zeros((len(sample.rows), max(self._count, 1)))
        features[:, : self._count] = spectrum.scores(slice(None)).T * (self._inverses > 0)
        factors = 1.0 * penalised * (np.arange(features.shape[1]) >= spectrum.free_count)
        penalty = elastic_net(len(factors), 0.0, factors)
        self.mapped = mapped_sample(sample, on_all_rows(sample, features), penalty, with_covariance)

    def outward(self, sample: Sample, stretch: Stretch) -> Stretch:
        amounts = stretch.spread(self.mapped.design.feature_count).reshape(stretch.intercepts.size, -1)
        u = self._spectrum.coefficients(amounts[:, : self._count]).reshape(*stretch.intercepts.shape, -1)
        return sample.to_stretch(np.arange(u.shape[-1]), u, stretch.intercepts)

    def inward(self, sample: Sample, stretch: Stretch) -> Stretch:
        intercepts = sample.standardised(stretch)[1]
        fitted = sample.predict(stretch) - intercepts[..., None] - (0 if sample.offset is None else sample.offset)
        amounts = self.mapped.correlate(fitted * sample.weights)[..., : self._count] * self._inverses
        return Stretch(np.arange(self._count), amounts, intercepts)


class OnRowSpace(OnLinearMap):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return self.inner.grid(sample, length, effort)

    def _learn(self, sample: Sample) -> RowSpace:
        return RowSpace(sample, self._with_covariance)


class FinishedOnRowSpace(OnRowSpace):
    """With more rows than features the map saves nothing, but it still picks the smallest of equally good models."""

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        return self.inner.path(sample, lambdas, effort)

    def baseline(self, sample: Sample) -> Stretch:
        return self.inner.baseline(sample)
