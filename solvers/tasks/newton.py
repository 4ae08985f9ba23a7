"""Newton steps on all tasks together, and the duality gap of where they end."""

import numpy as np

from solvers.algorithms.certificate import Certificate
from solvers.algorithms.restricted import Restricted
from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.minimiser import Effort
from solvers.tasks.hessian import TaskHessian
from solvers.tasks.sample import TaskSample
from solvers.tasks.spread import Spread


class OnTasks(Restricted):
    """A `precise` one always goes back to the rows."""

    def __init__(self, tasks: TaskSample, penalty: ConvexPenalty, effort: Effort, precise: bool = False) -> None:
        super().__init__(tasks, np.arange(tasks.design.feature_count), penalty, effort)
        self._tasks, self._precise = tasks, precise
        self._curvature = tasks.curvature(tasks.null_eta)
        self.hessian = self._hessian = tasks.hessian(self._curvature, precise)
        self.use(penalty)

    def use(self, penalty: ConvexPenalty) -> None:
        self._penalty = penalty
        self._minimiser = penalty.minimiser(self.hessian, self._tasks.null_point[:, :-1], self._effort)

    def is_exact(self) -> bool:
        return self._minimiser is not None and self._minimiser.is_exact()

    def full_gradients(self, points: Floats) -> Floats:
        return self._evaluate(points)[1][..., :-1]

    def objective_and_pulls(self, point: Matrix, strength: float) -> tuple[float, Vector]:
        losses, gradients = self._evaluate(point[None])
        pulls = self.hessian.pulls(point[None, :, :-1], self.hessian.reduce(gradients))[0]
        return float(losses[0] + strength * self._penalty.value(point[:, :-1])), pulls

    def _evaluate(self, points: Floats) -> tuple[Vector, Floats]:
        tasks, hessian = self._tasks, self.hessian
        losses, gradients = np.empty(len(points)), np.zeros(points.shape)
        if self._loss.quadratic and not self._precise:
            # Every point that the steps reach has the best intercepts for its coefficients.
            u, at_zero = points[..., :-1], tasks.null_gradient[:, :-1]
            gradients[..., :-1] = at_zero + hessian.expand(hessian.values * hessian.project(u))
            return tasks.null_excess + ((gradients[..., :-1] + at_zero) * u).sum(axis=(1, 2)) / 2, gradients
        for models in blocks(len(points), 2**19 // tasks.y.size):
            values, slopes = self._loss.value_and_slope(tasks.y, tasks.eta(points[models]))
            losses[models], gradients[models] = values @ tasks.weights, tasks.gradients(slopes[:, 0] * tasks.weights)
        return losses - tasks.least_loss, gradients

    def _hessian_at(self, point: Matrix, unless_close: bool) -> TaskHessian:
        if not self._loss.quadratic:
            curvature = self._tasks.curvature(self._tasks.eta(point[None])[0])
            if not unless_close or np.abs(curvature - self._curvature).sum() > 0.2 * curvature.sum():
                self._curvature, self.hessian = curvature, self._tasks.hessian(curvature, self._precise)
        return self.hessian


def certify(tasks: TaskSample, penalty: ConvexPenalty, point: Matrix, strength: float) -> Certificate:
    """The dual point is the loss's slope after a Newton step on all that the penalty leaves free."""
    loss, u, eta = tasks.smooth_loss, point[:, :-1], tasks.eta(point[None])[0]
    objective = float(tasks.mean_loss(eta) + strength * penalty.value(u))
    slope, curvature = loss.slope(tasks.y, eta), loss.curvature(tasks.y, eta).diagonal
    free = penalty.free_groups if isinstance(penalty, Spread) else []
    if strength == 0:
        free = list(np.arange(tasks.count)[:, None])
    change = tasks.responses(_free_step(tasks, free, slope * tasks.weights, curvature[0] * tasks.weights))
    dual = slope + curvature * change
    gradient = tasks.gradients(dual * tasks.weights)[0, :, :-1]
    counted = tasks.weights > 0
    gap = min(
        penalty_gap + float(loss.dual_gap(tasks.y, eta, shrink * dual)[counted] @ tasks.weights[counted])
        for shrink, penalty_gap in (penalty.dual_gaps(u, gradient, strength) if strength else [(1.0, 0.0)])
    )
    drift = float(np.abs(change[0]).max(where=counted, initial=0))
    return Certificate(tasks.stretch_of(point[None]), eta, objective, max(gap, 0.0), gradient, drift)


def _free_step(tasks: TaskSample, groups: list[Indices], slopes: Matrix, curvature: Vector) -> Floats:
    """On the intercepts, and on the coefficients that the tasks of each group have in common."""
    gradients = tasks.gradients(slopes)
    step = np.zeros(gradients.shape)
    if not groups:
        step[..., -1] = tasks.problem.fit_intercept * -gradients[..., -1] / (tasks.by_task(curvature) + 1e-300)
        return step
    hessian = tasks.hessian(curvature, precise=True)
    reduced = hessian.reduce(gradients).reshape(hessian.shape)
    for members in groups:
        values, vectors = hessian.pooled(members)
        step[0, members, :-1] = -(vectors @ reduced[members].sum(axis=0) / values) @ vectors
    step[..., -1] = hessian.intercept_changes(gradients, step[..., :-1].reshape(1, -1))
    return step
