"""The penalties that are norms of the whole matrix of coefficients."""

from typing import Self

import numpy as np

from solvers.arrays import Floats, Indices, Matrix
from solvers.groups.penalty import group_lasso
from solvers.penalties.proximal import ProximalPenalty
from solvers.quadratic.hessian import ColumnHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.tasks.hessian import TaskHessian
from solvers.tasks.shared_descent import SharedDescent, suits_shared_descent
from solvers.tasks.splitting import Splitting


class TaskNorm(ProximalPenalty):
    def __init__(self, feature_count: int) -> None:
        """Neither norm has anything to know about the features."""

    def restrict(self, features: Indices) -> Self:
        return self

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        assert isinstance(hessian, TaskHessian)
        return Splitting(hessian, self.prox, effort)


class FeatureNorms(TaskNorm):
    """The sum over the features of the length of their coefficients in all tasks."""

    def value(self, u: Floats) -> Floats:
        return np.asarray(self.pressure(u).sum(axis=-1))

    def pressure(self, gradient: Floats) -> Floats:
        return np.asarray(np.sqrt(np.einsum("...tj,...tj->...j", gradient, gradient)))

    def prox(self, point: Matrix, threshold: float) -> Matrix:
        return np.asarray(point * (1 - threshold / np.maximum(self.pressure(point), threshold or 1)))

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        if isinstance(hessian, TaskHessian):
            return super().minimiser(hessian, start, effort)
        if isinstance(hessian, ColumnHessian) and suits_shared_descent(hessian):
            return SharedDescent(hessian, effort)
        return group_lasso(start.shape[1]).minimiser(hessian, start, effort)


class Nuclear(TaskNorm):
    """The sum of the singular values."""

    def value(self, u: Floats) -> Floats:
        return np.asarray(np.linalg.svd(u, compute_uv=False).sum(axis=-1))

    def pressure(self, gradient: Floats) -> Floats:
        """Every feature enters at once, at the largest singular value."""
        largest = np.linalg.svd(gradient, compute_uv=False)[..., :1]
        return np.repeat(largest, gradient.shape[-1], axis=-1)

    def prox(self, point: Matrix, threshold: float) -> Matrix:
        if len(point) < point.shape[1]:
            return self.prox(point.T, threshold).T
        gram = point.T @ point
        # The Gram matrix is quicker, but blurs the singular values that are far below the largest.
        if threshold**2 > 1e-6 * gram.trace():
            squares, vectors = np.linalg.eigh(gram)
            values = np.sqrt(np.maximum(squares, 0))
        else:
            _, values, right = np.linalg.svd(point, full_matrices=False)
            vectors = right.T
        kept = values > threshold
        vectors = vectors[:, kept]
        return np.asarray(point @ ((vectors * (1 - threshold / values[kept])) @ vectors.T))

    def rank(self, u: Matrix) -> int:
        return int(np.linalg.matrix_rank(u, rtol=1e-10))
