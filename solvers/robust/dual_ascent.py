"""Coordinate ascent on the rows' slopes: for sparse data under a ridge term, where Newton steps cost far more."""

from typing import Any

import numpy as np

from solvers.arrays import Indices, Matrix, SmallIndices, Vector
from solvers.compiled import in_place_kernel
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER
from solvers.quadratic.minimiser import Effort
from solvers.robust.lagrangian import BASE, HIGH, LOW, RESIDUAL, SLOPE, WEIGHT, gap_and_loss
from solvers.runtime import checkpoint

_ROUNDS, _SWEEPS = 40, 5
_VALUE, _PRODUCT, _GIVE, _THRESHOLD, _LEAST, _MOST = range(6)


class DualAscent:
    """Only the last column, the intercept, may lack a ridge term. It gets one about its latest value."""

    def __init__(self, x: Any, target: Vector, softness: float, unit: float, effort: Effort) -> None:
        self._x, self._target, self._softness, self._unit, self._effort = x, target, softness, unit, effort
        # SciPy sorts in place when it sees fit, which would part the values from this copy of their columns.
        x.sort_indices()
        self._storage = x.indptr.astype(np.int64), x.indices.astype(np.uint32), x.data
        self._squares, self._random = x.power(2), np.random.default_rng(0)

    def minimise(self, rows: Matrix, features: Matrix, precision: float) -> bool:
        """Like `lagrangian.minimise`, but gives up if the gap falls slowly. Says whether it met the precision."""
        weights, slopes = rows[WEIGHT], rows[SLOPE]
        give = np.append(0.5 / features[L2, :-1], 0)
        give[-1] = 0.01 * np.median(self._squares @ give) + 1e-3 * give.mean()
        norms = (self._squares @ give) * weights + self._softness + 1e-300
        # A feature's numbers lie together, as each row reads a scattered few.
        state = np.column_stack([features[BASE], (slopes * weights) @ self._x, give, features[[L1, LOWER, UPPER]].T])
        state = np.ascontiguousarray(state)
        imbalance, state[-1, _PRODUCT] = state[-1, _PRODUCT], state[-1, _PRODUCT] + state[-1, _VALUE] / give[-1]
        excess = state[:, _PRODUCT] - np.clip(state[:, _PRODUCT], -features[L1], features[L1])
        state[:, _VALUE] = np.clip(excess * give, features[LOWER], features[UPPER])
        moving, gaps = np.arange(len(weights)), []
        for _ in range(min(_ROUNDS, self._effort.limit)):
            for _ in range(_SWEEPS):
                checkpoint()
                order = self._random.permutation(moving)
                imbalance += _sweep(*self._storage, self._target, norms, self._softness, order, rows, state)
                # The constraint that an intercept puts on the slopes is met by the method of multipliers.
                state[-1, _PRODUCT] += imbalance / 2
                state[-1, _VALUE] = state[-1, _PRODUCT] * give[-1]
            self._effort.steps += 1
            u = features[BASE] = state[:, _VALUE].copy()
            rows[RESIDUAL] = residuals = self._target - self._x @ u
            gap, loss = gap_and_loss(rows, self._softness, self._unit)
            gaps.append(gap + abs(imbalance) * self._unit)
            if gaps[-1] <= precision * (loss + np.abs(u) @ features[L1] + (u * u) @ features[L2]):
                return True
            if len(gaps) > 5 and gaps[-1] > gaps[-6] / 2:
                break
            pull = residuals - self._softness * slopes
            held = np.where(pull > 0, slopes == rows[HIGH], slopes == rows[LOW])
            moving = np.flatnonzero(~held | (np.abs(pull) < 2 * np.abs(pull[~held]).max(initial=0)))
        return False


@in_place_kernel
def _sweep(
    starts: Indices, columns: SmallIndices, values: Vector, target: Vector, norms: Vector, softness: float,
    order: Indices, rows: Matrix, state: Matrix,
) -> float:  # fmt: skip
    """Returns the change in the slopes' product with the last column."""
    before = state[-1, _PRODUCT]
    for row in order:
        old, residual = rows[SLOPE, row], target[row]
        for entry in range(starts[row], starts[row + 1]):
            residual -= values[entry] * state[columns[entry], _VALUE]
        rows[SLOPE, row] = min(max(old + (residual - softness * old) / norms[row], rows[LOW, row]), rows[HIGH, row])
        change = (rows[SLOPE, row] - old) * rows[WEIGHT, row]
        if change != 0:
            for entry in range(starts[row], starts[row + 1]):
                column = columns[entry]
                product, threshold = state[column, _PRODUCT] + change * values[entry], state[column, _THRESHOLD]
                free = (product - min(max(product, -threshold), threshold)) * state[column, _GIVE]
                state[column, _PRODUCT] = product
                state[column, _VALUE] = min(max(free, state[column, _LEAST]), state[column, _MOST])
    return float(state[-1, _PRODUCT] - before)
