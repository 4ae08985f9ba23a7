"""A sample in either layout, as one list of observations in the order of their tasks.

A point is tasks × (features, then the intercept).
"""

from itertools import pairwise
from typing import cast

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.caching import cached_property
from solvers.losses.base import SmoothLoss
from solvers.path import Stretch
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.tasks.hessian import Directions, EqualBlocks, OwnBlocks, TaskHessian, principal_directions
from solvers.tasks.model import TaskStretch, own_products, own_sums


class TaskSample(Sample):
    """`y` has one output, and the weights sum to the number of tasks.

    A task whose rows are all of one class has its best intercept at infinity, where they cost nothing. So they have no
    weight here, and its intercept gives the odds with half a row added to each class.
    """

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample.problem, sample.rows, sample.moments)
        tasks, row_count = self.problem.data.tasks, len(self.rows)
        self.shared = tasks is None
        if tasks is None:
            self.count = len(self.y)
            self.owners, self._order = np.divmod(np.arange(self.y.size), row_count)
            self.y, self.weights = self.y.reshape(1, -1), self.weights[self._order]
        else:
            self.count, self._order = int(tasks.max()) + 1, np.argsort(tasks[self.rows], kind="stable")
            self.owners = tasks[self.rows[self._order]]
            self.y, self.weights = self.y.take(self._order, axis=1), self.count * self.weights[self._order]
        self.offset = None if self.offset is None else self.offset[self._order]
        self.sizes = np.bincount(self.owners, minlength=self.count)
        self.spans = [slice(*ends) for ends in pairwise([0, *np.cumsum(self.sizes).tolist()])]
        self.one_class = (self.sizes > 0) & (np.abs(self.by_task(self.y[0])) == self.sizes)
        self.one_class &= self.smooth_loss.unbounded_message is not None and self.problem.fit_intercept
        self.weights[self.one_class[self.owners]] = 0
        self._constant_hessians: dict[bool, TaskHessian] = {}

    @property
    def smooth_loss(self) -> SmoothLoss:
        return cast(SmoothLoss, self.loss)

    def by_task(self, terms: Vector) -> Vector:
        return np.bincount(self.owners, terms, self.count).astype(np.float64)

    @cached_property
    def x(self) -> Matrix:
        """Standardised, with a row for each observation, or for each of one task's where they share a design."""
        features = np.arange(self.design.feature_count)
        x = np.empty((len(self.rows), len(features)))
        places = np.arange(len(x)) if self.shared else np.argsort(self._order)
        for block in blocks(len(x), max(256, 2**20 // len(features))):
            x[places[block]] = self.dense_columns(features, block).T
        return x

    def x_of(self, task: int) -> Matrix:
        return self.x if self.shared else self.x[self.spans[task]]

    @cached_property
    def best_constant(self) -> Vector:
        constants = np.zeros(self.count)
        for task in np.flatnonzero(self.sizes).tolist():
            checkpoint()
            span = self.spans[task]
            y, weights, offset = self.y[:, span], self.weights[span], None if self.offset is None else self.offset[span]
            if self.one_class[task]:
                constants[task] = y[0, 0] * np.log(2 * len(weights) + 1) - (0 if offset is None else offset.mean())
            else:
                constants[task] = self.loss.best_constant(y, weights / weights.sum(), offset)[0]
        return constants

    @cached_property
    def null_intercepts(self) -> Vector:
        return self.best_constant if self.problem.fit_intercept else np.zeros(self.count)

    @cached_property
    def null_eta(self) -> Matrix:
        return self.null_intercepts[None, self.owners] + (0 if self.offset is None else self.offset)

    @property
    def null_point(self) -> Matrix:
        return np.hstack([np.zeros((self.count, self.design.feature_count)), self.null_intercepts[:, None]])

    @cached_property
    def null_gradient(self) -> Matrix:
        return np.asarray(self.gradients(self.loss.slope(self.y, self.null_eta) * self.weights)[0])

    def responses(self, points: Floats) -> Matrix:
        """Models × observations: the predictors less the offset."""
        u = np.ascontiguousarray(points[..., :-1])
        if self.shared:
            products = u.reshape(-1, u.shape[-1]) @ self.x.T
        else:
            products = own_products(self.x, self.owners, u.reshape(len(u), -1))
        return np.asarray(products.reshape(len(u), -1) + points[..., -1].take(self.owners, axis=1))

    def eta(self, points: Floats) -> Floats:
        return self.responses(points)[:, None] + (0 if self.offset is None else self.offset)

    def gradients(self, slopes: Matrix) -> Floats:
        """The transpose of `responses`."""
        if self.shared:
            products = slopes.reshape(-1, len(self.x)) @ self.x
        else:
            products = own_sums(self.x, self.owners, np.ascontiguousarray(slopes), self.count)
        totals = np.array([self.by_task(slope) for slope in slopes])
        return np.concatenate([products.reshape(*totals.shape, -1), totals[..., None]], axis=-1)

    def hessian(self, curvature: Vector, precise: bool) -> TaskHessian:
        """`curvature` is each observation's, weighted."""
        if precise in self._constant_hessians:
            return self._constant_hessians[precise]
        equal = self.shared and self.smooth_loss.quadratic
        parts = [self._block(task, curvature[self.spans[task]], precise) for task in range(1 if equal else self.count)]
        means, totals = np.array([mean for _, mean in parts]), self.by_task(curvature) * self.problem.fit_intercept
        hessian: TaskHessian
        if equal:
            hessian = EqualBlocks(parts[0][0], np.repeat(means, self.count, axis=0), totals)
        else:
            hessian = OwnBlocks([directions for directions, _ in parts], means, totals, precise)
        if self.smooth_loss.quadratic:
            self._constant_hessians[precise] = hessian
        return hessian

    def curvature(self, eta: Matrix) -> Vector:
        return np.asarray(self.smooth_loss.curvature(self.y, eta).diagonal[0] * self.weights)

    def _block(self, task: int, curvature: Vector, precise: bool) -> tuple[Directions, Vector]:
        x, total = self.x_of(task), curvature.sum()
        if not total > 1e-300:
            return principal_directions(x[:0], precise), np.zeros(x.shape[1])
        # Measured from one of its own rows, a feature that is constant within the task is exactly zero.
        first = x[0] * self.problem.fit_intercept
        rows = x - first
        shift = curvature @ rows * (self.problem.fit_intercept / total)
        rows -= shift
        rows *= np.sqrt(curvature)[:, None]
        return principal_directions(rows, precise), first + shift

    def to_stretch(self, features: Indices, u: Floats, intercepts: Matrix) -> Stretch:
        """A task that has no rows here gets the mean of the others' models, as a new task would."""
        u, intercepts, absent = u.copy(), intercepts.copy(), self.sizes == 0
        for task in np.flatnonzero(self.one_class).tolist():
            centre = self.x_of(task).mean(axis=0)[features] if len(features) else np.empty(0)
            intercepts[:, task] = self.best_constant[task] - u[:, task] @ centre
        if absent.any():
            for own in (u, intercepts):
                own[:, absent] = own[:, ~absent].mean(axis=1, keepdims=True)
        stretch = super().to_stretch(features, u, intercepts)
        return stretch if self.shared else TaskStretch(stretch.features, stretch.coefficients, stretch.intercepts)

    def stretch_of(self, points: Floats) -> Stretch:
        return self.to_stretch(np.arange(self.design.feature_count), points[..., :-1], points[..., -1])

    def point_of(self, model: Stretch) -> Matrix:
        u, intercepts = self.standardised(model)
        return np.hstack([u[0], intercepts.T])

    def baseline(self) -> Stretch:
        return self.to_stretch(np.empty(0, np.int64), np.empty((1, self.count, 0)), self.best_constant[None])
