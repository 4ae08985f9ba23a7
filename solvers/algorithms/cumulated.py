"""Total variation with a design, as a lasso on the jumps.

With u the running sum of d, Xu is the product of d with the columns summed from each one to the last. The penalty is
the L1 norm of d, less its first entry, which is the level. The level is free, so its column can be projected out of the
others, which would otherwise be much like it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import certify
from solvers.algorithms.points import point_of
from solvers.arrays import Floats, Vector
from solvers.design.dense import DenseDesign
from solvers.moments import Moments
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import elastic_net
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample

# A sum of columns this small beside its terms is rounding, as where every row adds up to the same.
_CANCELLED = 1e-12


class Jumped:
    """A sample in terms of the jumps, and the way between the two kinds of model."""

    def __init__(self, sample: Sample, with_covariance: bool) -> None:
        self._sample, self._features = sample, np.arange(sample.design.feature_count)
        columns = np.cumsum(sample.dense_columns(self._features)[::-1], axis=0)[::-1]
        sizes = np.sqrt(sample.moments.variance + sample.moments.mean**2) * sample.multiple
        noise = _CANCELLED * np.cumsum(sizes[::-1])[::-1]
        products = columns @ (columns[0] * sample.weights)
        self._level_is_free = bool(products[0] <= noise[0] ** 2)
        self._shares = np.zeros(len(columns)) if self._level_is_free else np.append(0, products[1:] / products[0])
        columns = columns - np.outer(self._shares, columns[0])
        squares = np.einsum("jn,jn,n->j", columns, columns, sample.weights)
        cancelled = np.sqrt(squares) <= noise + noise[0] * np.abs(self._shares)
        columns[cancelled], squares[cancelled] = 0, 0
        covariance = None
        if with_covariance:
            target = sample.y[0] - sample.null_eta[0]
            stack = np.vstack([columns, target]) * np.sqrt(sample.weights)
            covariance = stack @ stack.T
        data = replace(
            sample.problem.data, design=DenseDesign(columns.T), y=sample.y, weights=sample.weights, offset=sample.offset
        )
        penalty = elastic_net(len(columns), 1.0, np.minimum(self._features, 1.0))
        problem = replace(sample.problem, data=data, loss=sample.loss, penalty=penalty, standardize=False)
        self.sample = Sample(problem, np.arange(len(sample.rows)), Moments(np.zeros(len(columns)), squares, covariance))

    def to_levels(self, jumps: Stretch) -> Stretch:
        steps = jumps.spread(len(self._features))
        u: Floats = np.cumsum(steps, axis=-1) - (steps @ self._shares)[..., None]
        if self._level_is_free:
            u -= u.mean(axis=-1, keepdims=True)
        return self._sample.to_stretch(self._features, u, jumps.intercepts)

    def to_jumps(self, levels: Stretch) -> Stretch:
        u, intercepts = self._sample.standardised(levels)
        jumps = np.diff(u, prepend=0)
        # A change of units may have parted equal neighbours by a rounding.
        jumps[np.abs(jumps) <= 1e-15 * np.abs(u)] = 0
        jumps[..., 0] += jumps @ self._shares
        jumps[..., 0] *= not self._level_is_free
        return Stretch(self._features, jumps, intercepts)


class Cumulated(Algorithm):
    def __init__(self, lasso: Algorithm, with_covariance: bool) -> None:
        self._lasso, self._with_covariance = lasso, with_covariance

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return self._lasso.grid(Jumped(sample, self._with_covariance).sample, length, effort)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        jumped = Jumped(sample, self._with_covariance)
        return map(jumped.to_levels, self._lasso.path(jumped.sample, lambdas, effort))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        jumped = Jumped(sample, self._with_covariance)
        solution = self._lasso.finish(jumped.sample, strength, jumped.to_jumps(model), tolerance, effort)
        if not solution.converged and strength:
            # Columns of very unequal size magnify the rounding in the slopes. The optimum's gradient is known, though.
            point = point_of(jumped.sample, solution.model)
            aims = -strength * np.sign(point[:, :-1])
            aims[:, 0] = 0
            certificate = certify(jumped.sample, point, strength, aims)
            if certificate.meets(tolerance, jumped.sample):
                solution = certificate.solution(tolerance, jumped.sample)
        return replace(solution, model=jumped.to_levels(solution.model))

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float:
        return segment_count(sample, model)


def segment_count(sample: Sample, model: Stretch) -> float:
    u = sample.standardised(model)[0][0]
    return float(len(u) + np.count_nonzero(np.abs(np.diff(u)) > 1e-15 * np.abs(u[:, 1:])))
