"""Any algorithm, run on features that are derived from each sample's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import Certificate
from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.design.base import Design
from solvers.design.dense import DenseDesign
from solvers.moments import MomentSource
from solvers.path import Solution, Stretch
from solvers.penalties.base import Penalty
from solvers.problem import Problem
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.selection.folds import Partition


class FeatureMap(ABC):
    """It must not refer to the sample that it was learnt on, or that would never be freed."""

    # The same rows, with the derived features.
    mapped: Sample

    @abstractmethod
    def outward(self, sample: Sample, stretch: Stretch) -> Stretch:
        """Models of the derived features, as models of the sample's own."""

    @abstractmethod
    def inward(self, sample: Sample, stretch: Stretch) -> Stretch:
        """Undoes `outward`."""


class OnFeatureMap(Algorithm):
    def __init__(self, inner: Algorithm, with_covariance: bool) -> None:
        """`with_covariance` says that the inner algorithm can use the derived features' covariances."""
        self.inner, self._with_covariance = inner, with_covariance
        self._maps: WeakKeyDictionary[Sample, FeatureMap] = WeakKeyDictionary()

    @abstractmethod
    def _learn(self, sample: Sample) -> FeatureMap: ...

    def map_of(self, sample: Sample) -> FeatureMap:
        if sample not in self._maps:
            self._maps[sample] = self._learn(sample)
        return self._maps[sample]

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        feature_map = self.map_of(sample)
        for stretch in self.inner.path(feature_map.mapped, lambdas, effort):
            yield feature_map.outward(sample, stretch)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """The dual bound is the mapped problem's. Whatever the way back loses to rounding is added to the gap."""
        feature_map = self.map_of(sample)
        found = self.inner.finish(feature_map.mapped, strength, feature_map.inward(sample, model), tolerance, effort)
        found = replace(found, model=feature_map.outward(sample, found.model))
        if found.duality_gap is None:
            return found
        eta = sample.predict(found.model)[0]
        objective = self._objective(sample, strength, found, eta)
        gap = found.duality_gap + max(objective - found.objective, 0.0)
        met = Certificate(found.model, eta, objective, gap, np.empty((0, 0))).meets(tolerance, feature_map.mapped)
        return replace(found, objective=objective, eta=eta, duality_gap=gap, converged=found.converged and met)

    def _objective(self, sample: Sample, strength: float, found: Solution, eta: Matrix) -> float:
        """Of the model that is returned, whose predictors are `eta`."""
        return found.objective + float(sample.mean_loss(eta) - sample.mean_loss(found.eta))

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        feature_map = self.map_of(sample)
        return self.inner.degrees_of_freedom(feature_map.mapped, strength, feature_map.inward(sample, model))

    def criterion(self, name: str, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float] | None:
        feature_map = self.map_of(sample)
        return self.inner.criterion(name, feature_map.mapped, lambdas, feature_map.inward(sample, stretch))

    def baseline(self, sample: Sample) -> Stretch:
        return self.inner.baseline(self.map_of(sample).mapped)

    def leave_one_out(self, sample: Sample, lambdas: Vector) -> tuple[Floats, Floats] | None:
        return self.inner.leave_one_out(self.map_of(sample).mapped, lambdas)


class OnLinearMap(OnFeatureMap):
    """A change of variables, so its models are those of the sample's own features and penalty."""

    def _objective(self, sample: Sample, strength: float, found: Solution, eta: Matrix) -> float:
        u = sample.standardised(found.model)[0][0]
        return float(sample.mean_loss(eta) + strength * sample.penalty.value(u))


def on_all_rows(sample: Sample, features: Matrix) -> Design:
    """From the features of the sample's rows."""
    if len(features) < sample.design.row_count:
        features, own = np.zeros((sample.design.row_count, features.shape[1])), features
        features[sample.rows] = own
    return DenseDesign(features)


def sample_of(problem: Problem, rows: Indices, with_covariance: bool = False) -> Sample:
    moments = MomentSource(problem, Partition(rows, np.zeros(len(rows), np.int64)), with_covariance)
    return Sample(problem, rows, moments.without((), rows))


def mapped_sample(sample: Sample, design: Design, penalty: Penalty, with_covariance: bool) -> Sample:
    """`design` has a row for every row of the data, so that rows keep their numbers. Only the sample's are read."""
    data = replace(sample.problem.data, design=design)
    problem = replace(
        sample.problem, data=data, loss=sample.loss, penalty=penalty, standardize=False, level_features=None
    )
    return sample_of(problem, sample.rows, with_covariance)
