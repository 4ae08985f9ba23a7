"""Subsets under the logistic loss. A quadratic model proposes the moves, and a fit decides."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from solvers.arrays import Indices, Vector
from solvers.quadratic.minimiser import Effort
from solvers.recovery.gram import strongest, swap_gains
from solvers.recovery.newton import fit_logistic
from solvers.recovery.pools import Bars, Pool, Subsets
from solvers.runtime import checkpoint
from solvers.sample import Sample

# Shares of the null model's loss: the least gain that counts, and how closely each subset is fitted.
_LEAST_GAIN, _SLACK = 1e-8, 1e-9
_TRIED_SWAPS = 3


class _Fitted(NamedTuple):
    loss: float
    bound: float
    # The intercept's column comes first, where there is one.
    members: Indices
    u: Vector
    costs: Vector

    def without(self, position: int) -> tuple[Indices, Vector]:
        kept = np.arange(len(self.members)) != position
        return self.members[kept], self.u[kept]


class LogisticPool(Pool):
    def __init__(self, sample: Sample, best: Subsets, ridge: float, effort: Effort) -> None:
        super().__init__(sample, best, ridge, effort)
        columns = sample.dense_columns(best.features) / self._lengths[:, None]
        self._columns, self._ridge = np.vstack([columns, np.ones(len(sample.rows))]), np.append(self._ridge, 0)
        self._intercept = np.full(int(sample.problem.fit_intercept), len(columns))
        self._offset = np.zeros(len(sample.rows)) if sample.offset is None else sample.offset
        self._margin = _LEAST_GAIN * sample.null_excess

    def search(self, smallest: int, largest: int) -> None:
        losses = self.best.losses
        reached = int(np.flatnonzero(np.isfinite(losses[: smallest + 1]))[-1])
        current = self._recall(reached)
        for size in range(max(reached, 1), largest + 1):
            current = self._settle(current, size, swaps=size >= smallest)
            # Once the classes are separated, nothing is left to gain.
            if current.loss <= self._margin:
                break
        while (size := self._size(current)) > max(smallest, 1):
            weakest = len(self._intercept) + int(current.costs[len(self._intercept) :].argmin())
            current = self._fit(*current.without(weakest))
            current = self._settle(current, size - 1, swaps=current.loss < losses[size - 1] - self._margin)
        self.best.keep_smaller(self._margin)

    def prove(self, bars: Bars, budget: int) -> bool:
        """The tree of `branching`, with a fit at each node."""
        count, first = len(self.best.features), len(self._intercept)
        unsearched = [-np.inf] * (count + 1 - len(self.best.losses))
        limits = bars(self.best.losses).tolist() + unsearched
        node, fixed = self._fit(np.append(self._intercept, np.arange(count)), np.zeros(first + count)), 0
        # Children that are still to be visited: the parent, and the position of the member that each drops.
        stack: list[tuple[_Fitted, int]] = []

        def worth_visiting(parent: _Fitted, dropped: int) -> bool:
            return parent.bound + self._margin < float(max(limits[dropped : self._size(parent)]))

        while True:
            if self._record(node):
                limits = bars(self.best.losses).tolist() + unsearched
            size = self._size(node)
            if size > fixed and worth_visiting(node, fixed):
                order = np.arange(first + size)
                order[first + fixed :] = first + fixed + np.argsort(-node.costs[first + fixed :])
                node = node._replace(members=node.members[order], u=node.u[order])
                stack += [(node, dropped) for dropped in range(fixed, size)]
            while stack and not worth_visiting(*stack[-1]):
                stack.pop()
            budget -= 1
            if not stack or not budget:
                self.best.keep_smaller(self._margin)
                return not stack
            parent, fixed = stack.pop()
            node = self._fit(*parent.without(first + fixed))

    def _settle(self, current: _Fitted, size: int, swaps: bool) -> _Fitted:
        """Grows to `size` and swaps while that helps. If an earlier search did better, goes on from its subset."""
        for _ in range(self._swaps + 1):
            growing = self._size(current) < size
            moved = self._move(current, growing) if growing or swaps else None
            if moved is None and (not swaps or current.loss <= self.best.losses[size] + self._margin):
                break
            current = moved or self._recall(size)
        self._record(current)
        return current

    def _move(self, current: _Fitted, growing: bool) -> _Fitted | None:
        """The best of the most promising additions or swaps, if it is a gain."""
        sample, columns, members, first = self.sample, self._columns, current.members, len(self._intercept)
        own = columns[members]
        miss = expit(-sample.y[0] * (current.u @ own + self._offset))
        curvature = sample.weights * np.maximum(miss * (1 - miss), 1e-12) / 2
        rows = (own * curvature) @ columns.T
        rows[np.arange(len(members)), members] += self._ridge[members]
        variances = np.einsum("jn,jn,n->j", columns, columns, curvature) + self._ridge
        covariances = columns @ (sample.weights * sample.y[0] * miss / 2)
        gains = swap_gains(rows, members, current.u, variances, covariances)[:, :-1]
        gains = gains[-1:] if growing else gains[first:-1]
        if not growing:
            # The longer the way from the fit, the rougher the model: such swaps have the benefit of the doubt.
            costs = current.costs[first:, None]
            gains += costs * np.minimum(2 * np.sqrt(costs / max(current.loss, self._margin)), 0.5)
        best = current
        for move in strongest(gains.ravel(), 1 if growing else _TRIED_SWAPS):
            leaving, entering = divmod(int(move), gains.shape[1])
            if gains[leaving, entering] > 0:
                kept, start = current.without(-1 if growing else first + leaving)
                trial = self._fit(np.append(kept, entering), np.append(start, 0))
                best = trial if trial.loss < best.loss - self._margin else best
        return None if best is current else best

    def _fit(self, members: Indices, start: Vector) -> _Fitted:
        checkpoint()
        sample, costs = self.sample, np.zeros(len(members))
        # A start from a model that separated the classes is worse than none.
        u = start.copy() if start @ start < 400 else np.zeros(len(start))
        loss, bound = fit_logistic(
            self._columns, members, sample.y[0], sample.weights, self._offset, self._ridge,
            _SLACK * sample.null_excess, u, costs,
        )  # fmt: skip
        self._effort.steps += 1
        return _Fitted(loss, bound, members, u, costs)

    def _size(self, fitted: _Fitted) -> int:
        return len(fitted.members) - len(self._intercept)

    def _recall(self, size: int) -> _Fitted:
        u = np.append(self.best.u[size], self.best.intercepts[size])
        members = np.append(self._intercept, np.flatnonzero(u[:-1]))
        return self._fit(members, u[members])

    def _record(self, fitted: _Fitted) -> bool:
        best, size, first = self.best, self._size(fitted), len(self._intercept)
        if size >= len(best.losses) or fitted.loss >= best.losses[size] - self._margin:
            return False
        best.losses[size], best.u[size], best.intercepts[size] = fitted.loss, 0, fitted.u[:first].sum()
        best.u[size, fitted.members[first:]] = fitted.u[first:]
        return True
