"""A smooth loss and a convex penalty on a fixed set of features, by proximal Newton steps.

A batch of lambdas shares each Hessian and each pass over the data. A point is outputs × (features, then the intercept).
"""

from abc import ABC, abstractmethod
from typing import Any, cast

import numpy as np

from solvers.algorithms.small_newton import is_small, solve_small
from solvers.arrays import Floats, Indices, Mask, Matrix, Vector, blocks
from solvers.losses.base import SmoothLoss
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import ElasticNet
from solvers.quadratic.hessian import ColumnHessian, GramHessian, Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint, share_out
from solvers.sample import Sample

# Relative to the objective. The last step is taken after this is met, so it leaves the error well under 1e-6.
PATH_PRECISION = 5e-7
_SHARED_STEPS, _NEWTON_STEPS = 10, 100
# Inner solvers need only do most of a Newton step, as another follows.
_INEXACT_SHARE = 0.02

Legacy = tuple[Indices, Any]


def restrict(sample: Sample, features: Indices, penalty: ConvexPenalty, effort: Effort, rough: bool) -> "Restricted":
    """`penalty` is on these features alone. A `rough` problem is only ever solved to `PATH_PRECISION`."""
    if sample.moments.covariance is not None:
        return OnGram(sample, features, penalty, effort)
    return OnRows(sample, features, penalty, effort, rough)


class Restricted(ABC):
    _hessian: Hessian
    _minimiser: Minimiser | None = None
    _prepared = False
    # How much of a rise in the objective may be rounding.
    _noise = 1e-13

    def __init__(self, sample: Sample, features: Indices, penalty: ConvexPenalty, effort: Effort) -> None:
        self.sample, self.features, self._penalty, self._effort = sample, features, penalty, effort
        self._loss = cast(SmoothLoss, sample.loss)

    @abstractmethod
    def full_gradients(self, points: Floats) -> Floats:
        """The loss's gradient for every feature of the sample."""

    @abstractmethod
    def _evaluate(self, points: Floats) -> tuple[Vector, Floats]:
        """The loss's excess over the least possible, and its gradient."""

    @abstractmethod
    def _hessian_at(self, point: Matrix, unless_close: bool) -> Hessian: ...

    def _use_double_precision(self) -> None:  # noqa: B027
        """Called when steps are slow to converge."""

    def is_small(self, start: Matrix) -> bool:
        """Whether it needs no batches, and is best given every lambda at once."""
        return False

    def legacy(self) -> Legacy:
        """What the next working set can reuse, which is little beside the columns."""
        reusable = self._loss.quadratic and len(self.sample.y) == 1
        return self.features, self._minimiser.legacy() if self._minimiser and reusable else None

    def prepare_at(self, point: Matrix, legacy: Legacy) -> None:
        """Takes the first Hessian at a guess at the middle of the batch, so that it can serve throughout."""
        self._refresh(point)
        self._prepared = True
        features, work = legacy
        if self._minimiser and work is not None:
            positions = np.searchsorted(self.features, features) % len(self.features)
            self._minimiser.inherit(work, np.where(self.features[positions] == features, positions, -1))

    def solve(self, lambdas: Vector, start: Matrix, precision: float, gradient: Matrix | None = None) -> Floats:
        """A point for each lambda. `gradient` is the loss's at `start`, if the caller has a better one."""
        if self._minimiser is None:
            self._refresh(start)
        assert self._minimiser is not None
        precision /= 20 if self._loss.curvature_jumps else 1
        losses, gradients = self._evaluate(start[None])
        if gradient is not None:
            gradients[0, :, :-1] = gradient
        objectives = losses + lambdas * self._penalty.value(start[:, :-1])
        # Near a perfect fit, a share of the objective is less than can be computed.
        floor = (1e-14 if self._loss.quadratic else 1e-6) * (self.sample.null_excess or objectives[0]) + 1e-300
        # The optimum falls no faster than lambda does.
        slacks = precision / 10 * np.maximum(objectives[0] * (lambdas / lambdas[0] if lambdas[0] else 1), floor)
        slacks = slacks * np.ones(len(lambdas))
        points = self._step(start[None], gradients, lambdas, slacks, 0.0 if self._loss.quadratic else _INEXACT_SHARE)
        if not self._loss.quadratic:
            self._iterate(lambdas, points, np.repeat(start[None], len(lambdas), 0), objectives, precision, floor)
        elif gradient is None and not self._minimiser.is_exact():
            penalties = lambdas * self._penalty.value(points[..., :-1])
            if (slacks <= precision / 5 * penalties).all():
                return points
            losses, gradients = self._evaluate(points)
            needed = precision / 10 * np.maximum(losses + penalties, floor)
            if (loose := slacks > 2 * needed).any():
                points[loose] = self._step(points[loose], gradients[loose], lambdas[loose], needed[loose])
        return points

    def _iterate(
        self, lambdas: Vector, points: Floats, best: Floats, lowest: Vector, precision: float, floor: float
    ) -> None:
        """Steps each point until its step promises next to nothing. One that went uphill is pulled halfway back."""
        pending = np.arange(len(lambdas))
        promised = np.full(len(lambdas), np.inf)
        slow: int | None = None
        for turn in range(
            min(_SHARED_STEPS // 2 if self._loss.curvature_jumps else _SHARED_STEPS, self._effort.limit - 1)
        ):
            checkpoint()
            objectives, gradients = self._objectives(points[pending], lambdas[pending])
            fell = self._is_no_worse(objectives, lowest[pending])
            rose, moving = pending[~fell], pending[fell]
            points[rose] = (points[rose] + best[rose]) / 2
            if not len(moving):
                break
            best[moving], lowest[moving] = points[moving], objectives[fell]
            if (turn == 0 and not self._prepared) or slow is not None:
                self._refresh(best[slow if slow in moving else moving[len(moving) // 2]], unless_close=turn == 0)
            points[moving], promise, unfinished = self._advance(
                best[moving], gradients[fell], lambdas[moving], lowest[moving], precision, floor
            )
            lagging = np.concatenate([rose, moving[unfinished & (promise > 0.2 * promised[moving])]])
            slow = int(np.sort(lagging)[len(lagging) // 2]) if len(lagging) else None
            promised[moving] = promise
            pending = np.union1d(rose, moving[unfinished])
            if not len(pending):
                return
        self._use_double_precision()
        for index in pending:
            guesses = [best[index], points[index], *points[max(index - 1, 0) : index]]
            points[index] = self._solve_alone(lambdas[index : index + 1], np.array(guesses), precision, floor)

    def _solve_alone(self, strength: Vector, guesses: Floats, precision: float, floor: float) -> Matrix:
        """For a lambda that a shared Hessian does not serve: its own Hessian at every step, and a line search."""
        lengths = 0.5 ** np.arange(1, 9)[:, None, None]
        objectives, gradients = self._objectives(guesses, strength)
        for _ in range(min(_NEWTON_STEPS, self._effort.limit - 1)):
            checkpoint()
            at = [int(objectives.argmin())]
            point, objective = guesses[at], objectives[at]
            self._refresh(point[0])
            guesses, _, unfinished = self._advance(point, gradients[at], strength, objective, precision, floor)
            objectives, gradients = self._objectives(guesses, strength)
            if not unfinished[0]:
                return np.asarray((guesses if self._is_no_worse(objectives, objective)[0] else point)[0])
            for _ in range(8):
                if self._is_no_worse(objectives, objective).any():
                    break
                guesses = point + lengths * (guesses[-1] - point)
                objectives, gradients = self._objectives(guesses, strength)
            else:
                return np.asarray(point[0])
        return np.asarray(guesses[objectives.argmin()])

    def _objectives(self, points: Floats, lambdas: Vector) -> tuple[Vector, Floats]:
        """With the loss's gradients. A wild step may overflow, which only makes it a bad one."""
        with np.errstate(over="ignore", invalid="ignore"):
            losses, gradients = self._evaluate(points)
            objectives = losses + lambdas * self._penalty.value(points[..., :-1])
        return np.where(np.isfinite(objectives), objectives, np.inf), gradients

    def _is_no_worse(self, objectives: Vector, earlier: Vector) -> Mask:
        return np.asarray(objectives <= earlier + self._noise * (earlier + abs(self.sample.least_loss)))

    def _advance(
        self, anchors: Floats, gradients: Floats, lambdas: Vector, objectives: Vector, precision: float, floor: float
    ) -> tuple[Floats, Vector, Mask]:
        """A Newton step from each anchor, the fall that it promises, and whether that calls for another."""
        # A loss that can be negative may leave the true objective nearer to zero than its excess is.
        scale = np.maximum(np.clip(np.abs(objectives + self.sample.least_loss), objectives / 20, objectives), floor)
        for share in (_INEXACT_SHARE, 0.0):
            points = self._step(anchors, gradients, lambdas, precision / 10 * scale, share)
            promise = lambdas * (self._penalty.value(anchors[..., :-1]) - self._penalty.value(points[..., :-1]))
            promise -= ((points - anchors) * gradients).sum(axis=(1, 2))
            # An inner solver that is not monotone can stop, short of its minimum, above where it began.
            if (promise >= -max(precision, 1e-14) * scale).all():
                break
        unfinished = promise > np.maximum(precision * scale, 1e-14 * np.maximum(scale, self.sample.null_excess))
        if self._loss.has_margin and not lambdas[0]:
            # A loss this small puts every row on its own side, and then there is no minimum to find.
            unfinished &= objectives > 0.5 * self.sample.least_weight
        return points, promise, unfinished

    def _refresh(self, point: Matrix, unless_close: bool = False) -> None:
        hessian = self._hessian_at(point, unless_close)
        if self._minimiser is None or hessian is not self._hessian:
            self._hessian, self._minimiser = hessian, self._penalty.minimiser(hessian, point[:, :-1], self._effort)

    def _step(self, anchors: Floats, gradients: Floats, lambdas: Vector, slacks: Vector, share: float = 0.0) -> Floats:
        assert self._minimiser is not None
        flat = np.ascontiguousarray(anchors[..., :-1]).reshape(len(anchors), -1)
        moved = self._minimiser.minimise(flat, self._hessian.reduce(gradients), lambdas, slacks, share)
        points = np.empty((len(lambdas), *anchors.shape[1:]))
        points[..., :-1] = moved.reshape(points[..., :-1].shape)
        points[..., -1] = anchors[..., -1] + self._hessian.intercept_changes(gradients, moved - flat)
        return points


class OnGram(Restricted):
    """The squared loss from the covariances alone. The null intercept is already the best."""

    def __init__(self, sample: Sample, features: Indices, penalty: ConvexPenalty, effort: Effort) -> None:
        super().__init__(sample, features, penalty, effort)
        self._gram, self._products = sample.gram()
        self._rows = self._gram if len(features) == len(self._gram) else self._gram[features]
        self._hessian = GramHessian(self._rows if self._rows is self._gram else self._rows.take(features, axis=1))

    def full_gradients(self, points: Floats) -> Floats:
        return np.asarray((points[:, 0, :-1] @ self._rows - self._products)[:, None])

    def _evaluate(self, points: Floats) -> tuple[Vector, Floats]:
        u, products = points[:, 0, :-1], self._products[self.features]
        gradients = np.zeros(points.shape)
        gradients[:, 0, :-1] = u @ self._hessian.dense()[0] - products
        return self.sample.null_excess + ((gradients[:, 0, :-1] - products) * u).sum(axis=1) / 2, gradients

    def _hessian_at(self, point: Matrix, unless_close: bool) -> Hessian:
        return self._hessian


class OnRows(Restricted):
    def __init__(self, sample: Sample, features: Indices, penalty: ConvexPenalty, effort: Effort, rough: bool) -> None:
        super().__init__(sample, features, penalty, effort)
        tall = len(sample.rows) > max(4 * len(features), 1000) and len(sample.y) * len(features) <= 2000
        self._rough, self._gave_up = rough, False
        single = rough and tall and not sample.design.sparse and sample.suits_single_precision
        self._load(np.float32 if single and self._loss.suits_single_precision(sample.y) else np.float64)

    def _load(self, dtype: Any) -> None:
        sample = self.sample
        self._columns, self._means = sample.columns(self.features, dtype)
        self._y, self._weights = sample.y.astype(dtype, copy=False), sample.weights.astype(dtype, copy=False)
        self._noise = 1e-6 if dtype is np.float32 else 1e-13

    def _use_double_precision(self) -> None:
        if self._columns.dtype == np.float32:
            self._load(np.float64)

    def is_small(self, start: Matrix) -> bool:
        if not (self._rough and isinstance(self._penalty, ElasticNet)) or self._loss.quadratic or self._gave_up:
            return False
        support = np.count_nonzero((start[:, :-1] != 0) | (self._penalty.l1 == 0))
        dense = isinstance(self._columns, np.ndarray) and self._columns.dtype == np.float64
        return dense and is_small(self.sample, len(self.features), int(support))

    def solve(self, lambdas: Vector, start: Matrix, precision: float, gradient: Matrix | None = None) -> Floats:
        """The rows give as good a gradient as any caller's. Sparse columns keep their means, so intercepts shift."""
        if lambdas[-1] > 0 and self.is_small(start):
            # A step under its own Hessian leaves about the square of what it promised.
            loosened = precision * (0.05 if self._loss.curvature_jumps else 10)
            penalty = cast(ElasticNet, self._penalty)
            done = solve_small(self.sample, self._columns, penalty, lambdas, start, loosened, self._effort)
            if len(done) == len(lambdas):
                return done
            self._gave_up = True
            return np.concatenate([done, self.solve(lambdas[len(done) :], done[-1] if len(done) else start, precision)])
        return self._shift(super().solve(lambdas, self._shift(start, -1), precision), 1)

    def prepare_at(self, point: Matrix, legacy: Legacy) -> None:
        if not self.is_small(point):
            super().prepare_at(self._shift(point, -1), legacy)

    def full_gradients(self, points: Floats) -> Floats:
        eta = self._eta(self._shift(points, -1), self._columns, slice(None))
        return self.sample.correlate(self._loss.slope(self._y, eta) * self.sample.weights, self._rough)

    def _shift(self, points: Floats, sign: int) -> Floats:
        shifted = points.copy()
        shifted[..., -1] += sign * (points[..., :-1] @ self._means)
        return shifted

    def _eta(self, points: Floats, columns: Any, rows: slice) -> Floats:
        flat = points.reshape(-1, points.shape[-1]).astype(columns.dtype, copy=False)
        eta = np.ascontiguousarray(flat[:, :-1] @ columns)
        eta += flat[:, -1:]
        if self.sample.offset is not None:
            eta += self.sample.offset[rows]
        return eta.reshape(*points.shape[:-1], -1)

    def _evaluate(self, points: Floats) -> tuple[Vector, Floats]:
        row_count, model_count = len(self._weights), points[..., 0].size

        def add(share: slice) -> Floats:
            """The gradient, with the loss as one more entry."""
            sums = np.zeros((*points.shape[:-1], points.shape[-1] + 1))
            for block in blocks(share.stop - share.start, max(2048, 2**16 // model_count) if dense else row_count):
                rows = slice(share.start + block.start, share.start + block.stop)
                columns = self._columns[:, rows] if dense else self._columns
                values, slopes = self._loss.value_and_slope(self._y[:, rows], self._eta(points, columns, rows))
                slopes *= self._weights[rows]
                values *= self._weights[rows]
                sums[..., :-2] += (slopes.reshape(model_count, -1) @ columns.T).reshape(sums[..., :-2].shape)
                sums[..., -2] += slopes.sum(axis=-1)
                sums[:, 0, -1] += values.sum(axis=-1)
            return sums

        dense = isinstance(self._columns, np.ndarray)
        sums = np.sum(share_out(add, row_count, self._columns.size * max(1, model_count / 2) if dense else 0), axis=0)
        return sums[:, 0, -1] - self.sample.least_loss, sums[..., :-1]

    def _hessian_at(self, point: Matrix, unless_close: bool) -> Hessian:
        sample = self.sample
        eta = self._eta(point, self._columns, slice(None)).astype(np.float64, copy=False)
        curvature = self._loss.step_curvature(sample.y, eta).weighted(sample.weights)
        if unless_close:
            ratio = curvature.diagonal / cast(ColumnHessian, self._hessian).curvature.diagonal
            if ratio.max() < 1.4 and ratio.min() > 1 / 1.4:
                return self._hessian
        return ColumnHessian(self._columns, curvature, sample.problem.fit_intercept)
