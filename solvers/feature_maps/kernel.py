"""A kernel as a feature map: with K = ΦΦᵀ, the penalty cᵀKc is ridge on Φ.

Φ comes from a pivoted Cholesky factorisation, which stops where the rest of K is rounding. With more rows than
landmarks, the landmarks' own matrix is factorised and the other rows are projected on it (Nyström).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import solve_triangular

from solvers.algorithms.base import Algorithm
from solvers.algorithms.gram import FactoredDesign
from solvers.algorithms.spectral import Spectral
from solvers.arrays import Matrix, Vector
from solvers.design.dense import DenseDesign
from solvers.errors import ProblemError
from solvers.factorisations import pivoted_cholesky
from solvers.feature_maps.base import FeatureMap, OnFeatureMap, mapped_sample
from solvers.feature_maps.expansion import Expansion, Frame, Kernel, KernelModel
from solvers.path import Stretch
from solvers.penalties.base import Penalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import blas_threads, checkpoint, parallel_map
from solvers.sample import Sample

# A row that is this close to the span of the others, as a share of its own K(x, x), adds only rounding.
_RANK_CUT = 2e-14
# Projecting other rows divides by the pivots, so landmarks must be further apart.
_LANDMARK_CUT = 1e-12
_LARGEST_VALUE = 1e100
_GAMMA_ROWS = 500
# The ends of the grid, as shares of a lambda that leaves next to nothing. Iterating pays for every decade.
_CLOSED_FORM_SPAN, _ITERATIVE_SPAN = (1e-1, 1e-10), (1e-2, 1e-7)


class KernelMap(FeatureMap):
    def __init__(self, mapped: Sample, expansion: Expansion, factor: Matrix) -> None:
        """The landmarks' kernel matrix is factorᵀ factor, and u = factor c."""
        self.mapped, self._expansion, self._factor = mapped, expansion, factor

    def outward(self, sample: Sample, stretch: Stretch) -> Stretch:
        size = len(self._factor)
        u = stretch.spread(size)
        weights = solve_triangular(self._factor, u.reshape(-1, size).T, check_finite=False).T.reshape(u.shape)
        return self._expansion.under(replace(stretch, features=np.arange(size), coefficients=weights))

    def inward(self, sample: Sample, stretch: Stretch) -> Stretch:
        linear = cast(KernelModel, stretch).linear
        return replace(linear, coefficients=linear.coefficients @ self._factor.T)


class OnKernel(OnFeatureMap):
    def __init__(
        self,
        inner: Algorithm,
        kernel: Kernel,
        penalty: Callable[[int], Penalty],
        landmark_count: int,
        seed: int,
        with_covariance: bool,
    ) -> None:
        """`penalty` builds the inner algorithm's for a number of features."""
        super().__init__(inner, with_covariance)
        self._kernel, self._penalty = kernel, penalty
        self._landmark_count, self._seed = landmark_count, seed

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """A kernel's eigenvalues run down to rounding, so only the top of the inner grid means anything."""
        top = self.inner.grid(self.map_of(sample).mapped, length, effort)[0]
        span = _CLOSED_FORM_SPAN if getattr(sample.loss, "quadratic", False) else _ITERATIVE_SPAN
        return np.geomspace(top * span[0], top * span[1], length)

    def _learn(self, sample: Sample) -> KernelMap:
        design, rows, frame = sample.design, sample.rows, frame_of(sample)
        exact = len(rows) <= self._landmark_count
        points = frame.points(design, rows if exact else _drawn(sample, self._landmark_count, self._seed))
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = _checked(self._kernel.between(points, points))
        factor, order = _factorise(matrix, _RANK_CUT if exact else _LANDMARK_CUT)
        rank = len(factor)
        expansion, square = Expansion(self._kernel, frame, points[order[:rank]]), np.ascontiguousarray(factor[:, :rank])
        features = np.zeros((design.row_count, rank))
        if exact:
            features[rows[order]] = factor.T
        else:
            inverse = solve_triangular(square, np.eye(rank), check_finite=False)

            def project(run: slice) -> None:
                with np.errstate(over="ignore", invalid="ignore"):
                    features[rows[run]] = _checked(expansion.features(design, rows[run])) @ inverse

            parallel_map(project, expansion.runs(len(rows)), len(rows) * rank)
        # Near full rank, the closed form does better with the matrix at hand than with the features' covariances.
        at_hand = exact and isinstance(self.inner, Spectral) and rank > 0.85 * len(rows)
        derived = FactoredDesign(features, matrix) if at_hand else DenseDesign(features)
        mapped = mapped_sample(sample, derived, self._penalty(rank), self._with_covariance and not at_hand)
        return KernelMap(mapped, expansion, square)


def frame_of(sample: Sample) -> Frame:
    """Unstandardised columns are as the caller gave them, which matters to a polynomial."""
    problem = sample.problem
    if problem.standardize:
        return Frame(sample.moments.mean, sample.multiple)
    count = sample.design.feature_count
    return Frame(np.zeros(count) if problem.origin is None else -problem.origin, np.ones(count))


def default_gamma(sample: Sample, polynomial: bool, seed: int) -> float:
    """On standardised normal columns either is near 1 / features. Medians keep outliers from setting the scale."""
    count = min(len(sample.rows), _GAMMA_ROWS, max(2, 2**24 // sample.design.feature_count))
    points = frame_of(sample).points(sample.design, _drawn(sample, count, seed))
    if polynomial:
        squares = np.einsum("ij,ij->i", points, points)
    else:
        points = points - np.median(points, axis=0)
        products = points @ points.T
        sums = (products.diagonal() + products.diagonal()[:, None]) / 2
        squares = (sums - products)[sums - products > 1e-12 * sums]
    return float(1 / np.clip(np.median(squares[squares > 0]), 1e-150, 1e150)) if squares.any() else 1.0


def _drawn(sample: Sample, count: int, seed: int) -> np.ndarray:
    """The rows that win a race at the speeds of their weights. Samples that share rows draw much the same."""
    times = np.random.default_rng(seed).exponential(size=sample.design.row_count)[sample.rows]
    return np.sort(sample.rows[np.argsort(np.log(times) - np.log(sample.weights))[:count]])


def _checked(values: Matrix) -> Matrix:
    if not (values.max() < _LARGEST_VALUE and values.min() > -_LARGEST_VALUE):
        message = "The kernel's values are too large to work with. Lower `gamma` or `degree`, or standardise."
        raise ProblemError("kernel", message)
    return values


def _factorise(matrix: Matrix, cut: float) -> tuple[Matrix, np.ndarray]:
    """Each row is judged on its own scale, or one outlier under a polynomial would make the rest look like rounding."""
    checkpoint()
    lengths = np.sqrt(matrix.diagonal())
    factor = matrix * (1 / lengths)
    factor *= 1 / lengths[:, None]
    order = np.empty(len(matrix), np.uint32)
    with blas_threads(len(matrix) ** 3 / 3):
        factor = factor[: pivoted_cholesky(factor, cut, order)]
    factor *= lengths[order]
    return factor, order
