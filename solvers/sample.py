"""The rows that one fit trains on, standardised by their own moments."""

from dataclasses import replace
from typing import Any

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, SingleOrDoubleMatrix, Vector
from solvers.caching import cached_property
from solvers.compiled import kernel
from solvers.design.base import Columns
from solvers.losses.base import Loss
from solvers.moments import Moments
from solvers.path import Stretch
from solvers.penalties.base import Penalty
from solvers.problem import Problem

LEVEL_SCALE = 0.5


class Sample:
    """Algorithms work on u = scale · w, with intercepts that belong to the centred features."""

    def __init__(self, problem: Problem, rows: Indices, moments: Moments) -> None:
        self.problem, self.rows, self.moments = problem, rows, moments
        self.design = problem.data.design
        self.y, self.weights, self.offset = problem.data.outcomes(rows)
        self.constant = moments.variance == 0
        scale = np.ones(self.design.feature_count)
        if problem.standardize:
            np.sqrt(moments.variance, out=scale, where=~self.constant)
            if problem.level_features is not None:
                scale[problem.level_features] = LEVEL_SCALE
        self.scale = scale
        # Turns a centred feature into a standardised one. A constant feature becomes exactly zero.
        self.multiple = ~self.constant / scale
        self.penalty = problem.penalty.on_scale(scale, self.constant & problem.standardize)

    def with_penalty(self, penalty: Penalty) -> "Sample":
        return Sample(replace(self.problem, penalty=penalty, loss=self.loss), self.rows, self.moments)

    def output(self, index: int) -> "Sample":
        """The same rows with one output for a target."""
        data, moments = replace(self.problem.data, y=self.problem.data.y[index : index + 1]), self.moments
        sample = Sample(replace(self.problem, data=data), self.rows, moments)
        if moments.covariance is not None:
            covariance = moments.covariance.copy()
            products = self.correlate((sample.y - sample.null_eta)[0] * self.weights)
            covariance[-1, :-1] = covariance[:-1, -1] = products * self.scale
            sample.moments = replace(moments, covariance=covariance)
        return sample

    @cached_property
    def row_count(self) -> int:
        """Of the caller's rows."""
        counts = self.problem.data.counts
        return len(self.rows) if counts is None else round(counts[self.rows].sum())

    @cached_property
    def least_weight(self) -> float:
        return float(self.weights.min())

    @cached_property
    def loss(self) -> Loss:
        return self.problem.loss.learnt_from(self)

    @property
    def mean_squares(self) -> Vector:
        """Of the standardised features."""
        return np.asarray(self.moments.variance * self.multiple**2)

    @cached_property
    def best_constant(self) -> Vector:
        return self.loss.best_constant(self.y, self.weights, self.offset)

    @cached_property
    def null_intercepts(self) -> Vector:
        return self.best_constant if self.problem.fit_intercept else np.zeros(len(self.y))

    @cached_property
    def null_eta(self) -> Matrix:
        return self.null_intercepts[:, None] + (np.zeros(len(self.rows)) if self.offset is None else self.offset)

    @cached_property
    def least_loss(self) -> float:
        return float(self.loss.floor(self.y) @ self.weights)

    @cached_property
    def null_excess(self) -> float:
        """How far the null model's loss is above the least possible: the yardstick of every tolerance."""
        return max(float(self.mean_loss(self.null_eta)) - self.least_loss, 0.0)

    def mean_loss(self, eta: Floats) -> Floats:
        return self.loss.mean(self.y, eta, self.weights)

    def columns(self, features: Indices, dtype: Any = np.float64, rows: slice = slice(None)) -> tuple[Columns, Vector]:
        """Standardised features × rows, and the means that are still in them (sparse ones are not centred)."""
        mean, multiple = self.moments.mean[features], self.multiple[features]
        columns = self.design.columns(self.rows[rows], features, mean, multiple, dtype)
        return columns, np.zeros(len(features)) if isinstance(columns, np.ndarray) else mean * multiple

    def dense_columns(self, features: Indices, rows: slice = slice(None)) -> Matrix:
        columns, means = self.columns(features, rows=rows)
        return columns if isinstance(columns, np.ndarray) else np.asarray(columns.toarray() - means[:, None])

    def gram(self) -> tuple[Matrix, Vector]:
        """The mean squared error's Hessian in u, and its downhill gradient at zero. Needs the covariances."""
        covariance = self.moments.covariance
        assert covariance is not None
        hessian = covariance[:-1, :-1] * (2 * self.multiple)
        hessian *= self.multiple[:, None]
        return hessian, 2 * self.multiple * covariance[-1, :-1]

    def correlate(self, values: Floats, roughly: bool = False) -> Floats:
        """The products of each standardised feature with `values`, whose last axis is rows."""
        flat = values.reshape(-1, len(self.rows))
        roughly = roughly and self.suits_single_precision and 1e-12 < self.null_excess < 1e12
        products = (self.design.correlate_roughly if roughly else self.design.correlate)(self.rows, flat)
        standardised = products if products.dtype == np.float64 else np.empty(products.shape)
        _standardise(products, flat.sum(axis=1, dtype=np.float64), self.moments.mean, self.multiple, standardised)
        return standardised.reshape(*values.shape[:-1], -1)

    @cached_property
    def suits_single_precision(self) -> bool:
        """Whether products of the features stay well inside the range of float32."""
        variance = self.moments.variance
        smallest = variance.min(where=~self.constant, initial=1)
        return bool(smallest > 1e-16 and (variance + self.moments.mean**2).max() < 1e16)

    def to_stretch(self, features: Indices, u: Floats, intercepts: Matrix) -> Stretch:
        used = u.any(axis=(0, 1))
        if not used.all():
            features, u = features[used], u[..., used]
        coefficients = _snap(u / self.scale[features], self.problem.penalty, features)
        return Stretch(features, coefficients, intercepts - coefficients @ self.moments.mean[features])

    def standardised(self, stretch: Stretch) -> tuple[Floats, Matrix]:
        """Undoes `to_stretch`, over every feature."""
        intercepts = stretch.intercepts + stretch.coefficients @ self.moments.mean[stretch.features]
        u = np.zeros((*intercepts.shape, self.design.feature_count))
        features = stretch.features
        u[..., features] = _snap(stretch.coefficients * self.scale[features], self.penalty, features)
        return u, intercepts

    def predict(self, stretch: Stretch) -> Floats:
        return stretch.predict(self.problem.data, self.rows)


@kernel
def _standardise(
    products: SingleOrDoubleMatrix, totals: Vector, mean: Vector, multiple: Vector, target: Matrix
) -> None:
    for model in range(len(totals)):
        for feature in range(len(mean)):
            target[model, feature] = (products[model, feature] - totals[model] * mean[feature]) * multiple[feature]


def _snap(values: Floats, penalty: Penalty, features: Indices) -> Floats:
    """A change of units must not round a coefficient off its bound."""
    if penalty.bounded:
        for bound in penalty.bounds(features):
            values = np.where(np.abs(values - bound) <= 1e-15 * np.abs(values), bound, values)
    return values
