"""The two Gram matrices of a ridge problem: that of its features, and that of its rows."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from solvers.arrays import Floats, Matrix, Vector, blocks
from solvers.design.dense import DenseDesign
from solvers.penalties.base import ConvexPenalty
from solvers.runtime import checkpoint, share_out
from solvers.sample import Sample

# Rounding in a Gram matrix leaves this share of its largest eigenvalue with nine digits.
_WELL_CONDITIONED = 1e-7
# Where lambda is what conditions the problem, the objective feels the rounding only at second order.
_LAMBDA_CREDIT = 100


class FactoredDesign(DenseDesign):
    """Features that were found by factorising `kernel`, which is therefore the products of the rows in use."""

    def __init__(self, x: Floats, kernel: Matrix) -> None:
        super().__init__(x)
        self.kernel = kernel


class Scaled:
    """A sample whose penalised features are scaled so that the penalty is their coefficients' plain sum of squares."""

    def __init__(self, sample: Sample, factors: Vector | None = None) -> None:
        count = sample.design.feature_count
        factors = cast(ConvexPenalty, sample.penalty).ridge_weights(count) if factors is None else factors
        self.sample = sample
        self.free = np.flatnonzero((factors == 0) & ~sample.constant)
        self.penalised = np.flatnonzero((factors > 0) & ~sample.constant)
        self.multiple: Vector = factors[self.penalised] ** -0.5
        self.roots: Vector = np.sqrt(sample.weights)
        self.target: Vector = sample.y[0] - sample.null_eta[0]
        known = isinstance(sample.design, FactoredDesign)
        self.tall = sample.moments.covariance is not None or (len(sample.rows) > count and not known)

    def feature_gram(self) -> tuple[Matrix, Vector]:
        """Of the penalised features, and their products with the target. Needs the covariances."""
        covariance, features = self.sample.moments.covariance, self.penalised
        assert covariance is not None
        multiple = self.sample.multiple[features] * self.multiple
        every = len(features) == len(covariance) - 1
        gram = (covariance[:-1, :-1] if every else covariance[np.ix_(features, features)]) * multiple
        gram *= multiple[:, None]
        return gram, covariance[-1, features] * multiple

    def row_gram(self) -> Matrix:
        """The weighted products of the rows. It is not always centred: the intercept's direction must be taken out."""
        if isinstance(design := self.sample.design, FactoredDesign):
            gram = design.kernel * self.roots
            gram *= self.roots[:, None]
            return np.asarray(gram)

        def add(share: slice) -> Matrix:
            gram = np.zeros((len(self.roots), len(self.roots)))
            for block in self.weighted_columns(share):
                checkpoint()
                gram += block @ block.T
            return gram

        count = len(self.penalised)
        return np.asarray(sum(share_out(add, count, count * len(self.roots) ** 2 / 16)))

    def weighted_columns(self, share: slice) -> Iterator[Matrix]:
        """Rows × a share of the penalised features, a block at a time."""
        for block in blocks(share.stop - share.start, max(1024, len(self.roots))):
            columns = self.sample.dense_columns(self.penalised[share][block])
            columns *= self.multiple[share][block, None]
            columns *= self.roots
            yield columns.T

    def from_duals(self, duals: Matrix) -> Matrix:
        """Models × features, from the multiples of the weighted rows that make up each model."""
        multiple = np.zeros(self.sample.design.feature_count)
        multiple[self.penalised] = self.multiple**2
        u = self.sample.correlate(duals * self.roots)
        u *= multiple
        return u


def least_trusted(largest: float, least_lambda: float) -> float:
    """A Gram matrix with no eigenvalue below this has lost no digits that matter."""
    return _WELL_CONDITIONED * largest - _LAMBDA_CREDIT * least_lambda
