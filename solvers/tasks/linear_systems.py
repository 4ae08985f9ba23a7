"""Solving (H + 2·lambda·L) U = pulls by its structure. The (tasks × features)² matrix is never formed."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from solvers.arrays import Floats, Matrix, Vector, blocks
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint
from solvers.tasks.hessian import Directions, OwnBlocks, TaskHessian

if TYPE_CHECKING:
    from solvers.tasks.spread import Spread


def inverse(values: Floats) -> Floats:
    """Zero for zero."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-300))


class TaskMinimiser(Minimiser):
    def __init__(self, hessian: TaskHessian, effort: Effort) -> None:
        self._hessian, self._effort = hessian, effort

    @abstractmethod
    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        """For positive lambdas. There is a row of `pulls` for each, and a start for each or one for all."""

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        hessian, count = self._hessian, int(np.count_nonzero(lambdas))
        pulls = np.repeat(hessian.pulls(anchors, gradients), len(lambdas) // len(anchors), axis=0)
        points = np.empty((len(lambdas), *hessian.shape))
        if count:
            starts = anchors.reshape(-1, *hessian.shape)[:count]
            points[:count] = self._solve(starts, pulls[:count], lambdas[:count], slacks[:count], share)
        if count < len(lambdas):
            points[count:] = hessian.expand(pulls[count:] / hessian.values)
        self._effort.steps += len(lambdas)
        return points.reshape(len(lambdas), -1)


class _Direct(TaskMinimiser):
    def is_exact(self) -> bool:
        return True


class Separable(_Direct):
    """Where every task has the same block, the eigenvectors of that and of L make the system diagonal."""

    def __init__(self, hessian: TaskHessian, spread: "Spread", effort: Effort) -> None:
        super().__init__(hessian, effort)
        self._spread = spread

    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        directions = self._hessian.pooled(np.zeros(1, np.int64))
        return _solve_separable(self._spread, directions, pulls.reshape(len(pulls), len(starts[0]), -1), lambdas)


def _solve_separable(spread: "Spread", directions: Directions, amounts: Floats, lambdas: Vector) -> Floats:
    values, vectors = directions
    return spread.filter(amounts, lambda levels: 1 / (values + 2 * lambdas[:, None, None] * levels)) @ vectors


class ByMeans(_Direct):
    """Given its cluster's mean, a task is a ridge fit about it. That leaves a features × features system for each."""

    def __init__(self, hessian: OwnBlocks, spread: "Spread", effort: Effort) -> None:
        super().__init__(hessian, effort)
        self._spread, self._clusters = spread, []
        for members in spread.groups:
            own, basis = hessian.owned_by(members), hessian.pooled(members)[1]
            self._clusters.append((members, own, basis, hessian.vectors[own] @ basis.T))

    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        hessian, ridge = self._hessian, self._spread.ridge
        # Scaled so that nothing underflows, however large lambda is.
        shifts = 2 * (1 + ridge) * lambdas[:, None]
        units = hessian.typical + shifts
        weights = units / (hessian.values + shifts)
        centres = np.zeros((len(lambdas), *hessian.shape))
        for members, own, basis, rows in self._clusters:
            for models in blocks(len(lambdas), 2**18 // (rows.size + 1)):
                checkpoint()
                weight = weights[models, own]
                systems = _weighted_grams(rows, weight * hessian.values[own])
                systems += len(members) * ridge * units[models, None] * np.eye(len(basis))
                amounts = np.linalg.solve(systems, ((weight * pulls[models, own]) @ rows)[..., None])[..., 0]
                centres[models, members] = (amounts @ basis)[:, None]
        return np.asarray(
            centres + hessian.expand((pulls - hessian.values * hessian.project(centres)) * weights / units)
        )


def _weighted_grams(rows: Matrix, weights: Matrix) -> Floats:
    grams = np.zeros((len(weights), rows.shape[1], rows.shape[1]))
    for block in blocks(len(rows), max(2048, rows.shape[1])):
        scaled = rows[block] * np.sqrt(weights[:, block, None])
        grams += scaled.transpose(0, 2, 1) @ scaled
    return grams


class ByDirections(_Direct):
    """The dual system, whose one decomposition serves every lambda. It needs an L that can be inverted."""

    def __init__(self, hessian: OwnBlocks, spread: "Spread", effort: Effort) -> None:
        super().__init__(hessian, effort)
        self._covariance = spread.filter(np.eye(hessian.shape[0]), inverse)
        values, self._vectors = np.linalg.eigh(hessian.overlaps * self._covariance[hessian.owners][:, hessian.owners])
        self._values = np.maximum(values, 1e-15 * values.max(initial=0))

    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        roots = np.sqrt(self._hessian.values)
        duals = ((pulls / roots) @ self._vectors / (self._values + 2 * lambdas[:, None])) @ self._vectors.T
        return np.asarray(self._covariance @ self._hessian.expand(duals * roots))


class ConjugateGradients(TaskMinimiser):
    """For any L, and a batch of lambdas at once.

    The preconditioner is the sum of two inverses: of each task alone, which is right where lambda is small, and of
    the system in which every task has the mean block, which is right where it is large.
    """

    def __init__(self, hessian: OwnBlocks, spread: "Spread", effort: Effort) -> None:
        super().__init__(hessian, effort)
        values, vectors = hessian.pooled(np.arange(hessian.shape[0]))
        self._spread, self._mean_block = spread, (values / hessian.shape[0], vectors)

    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        points = np.broadcast_to(starts, (len(lambdas), *starts.shape[1:])).copy()
        pulled = self._hessian.expand(pulls)
        residuals = pulled - self._times(points, lambdas)
        steps = self._precondition(residuals, lambdas)
        gains, going = _dots(residuals, steps), np.arange(len(lambdas))
        rounding = 1e-28 * _dots(pulled, self._precondition(pulled, lambdas))
        enough = np.maximum(np.maximum(slacks, rounding), 0.1 * share * gains)
        for _ in range(self._effort.limit):
            checkpoint()
            if not (unfinished := gains > enough[going]).all():
                going, residuals, steps, gains = (own[unfinished] for own in (going, residuals, steps, gains))
            if not len(going):
                break
            responses = self._times(steps, lambdas[going])
            lengths = (gains * inverse(_dots(steps, responses)))[:, None, None]
            points[going] += lengths * steps
            residuals -= lengths * responses
            eased = self._precondition(residuals, lambdas[going])
            gains, earlier = _dots(residuals, eased), gains
            steps = eased + (gains / earlier)[:, None, None] * steps
            self._effort.steps += len(going)
        return points

    def _times(self, u: Floats, lambdas: Vector) -> Floats:
        curved = self._hessian.expand(self._hessian.values * self._hessian.project(u))
        return np.asarray(curved + 2 * lambdas[:, None, None] * self._spread.times(u))

    def _precondition(self, residuals: Floats, lambdas: Vector) -> Floats:
        hessian, shifts = self._hessian, 2 * lambdas[:, None] * self._spread.diagonal
        # Any smaller, and the two terms below would cancel to rounding.
        shifts = np.where(shifts > 0, np.maximum(shifts, 1e-10 * hessian.typical), 0)
        outside = inverse(shifts)
        within = 1 / (hessian.values + shifts[:, hessian.owners]) - outside[:, hessian.owners]
        alone = residuals * outside[..., None] + hessian.expand(within * hessian.project(residuals))
        amounts = residuals @ self._mean_block[1].T
        return np.asarray(alone + _solve_separable(self._spread, self._mean_block, amounts, lambdas))


def _dots(first: Floats, second: Floats) -> Vector:
    return np.asarray(np.einsum("mtj,mtj->m", first, second))
