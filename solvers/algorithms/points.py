"""Points, which are outputs × (features, then the intercept) on the standardised scale."""

from typing import cast

import numpy as np

from solvers.algorithms.restricted import restrict
from solvers.arrays import Floats, Indices, Matrix
from solvers.losses.base import SmoothLoss
from solvers.path import Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import no_penalty
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample


def start_point(sample: Sample) -> Matrix:
    u = cast(ConvexPenalty, sample.penalty).start(len(sample.y), sample.design.feature_count)
    return np.hstack([u, sample.null_intercepts[:, None]])


def null_point(sample: Sample, effort: Effort) -> tuple[Matrix, Matrix]:
    """The solution for an infinite lambda, and the loss's gradient there."""
    penalty, point = cast(ConvexPenalty, sample.penalty), start_point(sample)
    unpenalised = penalty.unpenalised(sample.design.feature_count)
    features = np.flatnonzero(unpenalised | (point[0, :-1] != 0))
    if not len(features):
        if sample.moments.covariance is not None:
            return point, -2 * sample.multiple * sample.moments.covariance[-1:, :-1]
        return point, sample.correlate(cast(SmoothLoss, sample.loss).slope(sample.y, sample.null_eta) * sample.weights)
    lower, upper = (np.where(unpenalised[features], bound, point[0, features]) for bound in penalty.bounds(features))
    restricted = restrict(sample, features, no_penalty(len(features), lower, upper), effort, rough=False)
    solved = restricted.solve(np.zeros(1), narrow(point, features), 1e-16)
    return widen(solved[0], features, point), restricted.full_gradients(solved)[0]


def narrow(point: Matrix, features: Indices) -> Matrix:
    return point.take(np.append(features, -1), axis=1)


def widen(narrowed: Matrix, features: Indices, like: Matrix) -> Matrix:
    point = np.zeros_like(like)
    point[:, np.append(features, -1)] = narrowed
    return point


def point_of(sample: Sample, model: Stretch) -> Matrix:
    u, intercepts = sample.standardised(model)
    return np.hstack([u[0], intercepts.T])


def stretch_of(sample: Sample, features: Indices, points: Floats) -> Stretch:
    return sample.to_stretch(features, points[..., :-1], points[..., -1])
