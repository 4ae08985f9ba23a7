"""An active-set method for SLOPE, over the gaps between clusters of equal size.

With the coefficients in order of size, u is a sum of steps: step k raises the first k + 1 of them by a gap ≥ 0, at the
price q₀ + … + qₖ. In the gaps this is a non-negative lasso, so the elastic net's active set does the algebra. A gap
that closes merges two clusters. Reordering within a cluster changes no open step, and offers new ones that split it.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel, subroutine
from solvers.quadratic.free_set import UPPER, descend, extend, follow
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint

# Sizes this close, relatively, were equal before a change of units.
TIED = 1e-12
# Rows of `table`. Signs go by coefficient, and the rest by step.
_SIGN, _GAP, _OPEN, _JITTER = range(4)
_WORK_PER_CALL = 2**28


class ClusterActiveSet(Minimiser):
    def __init__(self, hessian: Hessian, weights: Vector, effort: Effort) -> None:
        self._matrix, self._factored = matrix, factored = hessian.dense()
        self._diagonal = np.einsum("jn,jn->j", matrix, matrix) if factored else matrix.diagonal().copy()
        count = len(matrix)
        self._prices, self._effort = np.cumsum(weights[:count]), effort
        self._terms, self._table = np.zeros((4, count)), np.zeros((4, count))
        self._terms[UPPER] = np.inf
        self._order, self._members, self._steps = np.arange(count), np.empty(count, np.int64), np.empty_like(matrix)
        self._factor = np.empty((0, 0))

    def is_exact(self) -> bool:
        return True

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        points = np.empty((len(lambdas), len(self._matrix)))
        for index, (strength, slack) in enumerate(zip(lambdas.tolist(), slacks.tolist(), strict=True)):
            if index < len(anchors):
                point, gradient, size = anchors[index].copy(), gradients[index].copy(), -1
            left, finished = self._effort.limit, False
            while left and not finished:
                checkpoint()
                finished, rounds, size, self._factor = _minimise(
                    self._matrix, self._factored, self._diagonal, self._prices, self._terms, self._table, self._order,
                    self._members, size, self._steps, self._factor, strength, slack, left, point, gradient,
                )  # fmt: skip
                left -= rounds
                self._effort.steps += rounds
            points[index] = point
        return points


@subroutine
def _sort(order: Indices, keys: Vector) -> None:
    """Shell's sort, largest key first: quick on what is nearly in order."""
    stride = len(order)
    while stride > 1:
        stride = stride // 3 + 1
        for first in range(stride, len(order)):
            moving, place = order[first], first
            while place >= stride and keys[order[place - stride]] < keys[moving]:
                order[place] = order[place - stride]
                place -= stride
            order[place] = moving


@subroutine
def _describe(matrix: Matrix, factored: bool, order: Indices, signs: Vector, new: Indices, steps: Matrix) -> None:
    """Fills in these steps' rows of the Hessian, or of its factor. They are in rising order."""
    total, rank = np.zeros(matrix.shape[1]), 0
    for step in new:
        while rank <= step:
            row, sign = matrix[order[rank]], signs[order[rank]]
            for index in range(len(row)):
                total[index] += sign * row[index]
            rank += 1
        running = 0.0
        for index in range(len(total)):
            running = total[index] if factored else running + signs[order[index]] * total[order[index]]
            steps[step, index] = running


@kernel
def _minimise(
    matrix: Matrix, factored: bool, diagonal: Vector, prices: Vector, terms: Matrix, table: Matrix, order: Indices,
    members: Indices, size: int, steps: Matrix, factor: Matrix, strength: float, slack: float,
    limit: int, u: Vector, gradient: Vector,
) -> tuple[bool, int, int, Matrix]:  # fmt: skip
    """Moves `u` and its gradient until it is time for a checkpoint. `size` counts open gaps; −1 marks a new `u`."""
    count, signs, gaps, is_open, jitter = len(u), table[_SIGN], table[_GAP], table[_OPEN], table[_JITTER]
    keys, excess, pull = np.empty(count), np.empty(count), np.empty(count)
    end, rounds, work, biased, share = size, 0, 0, True, 1e-13
    if size < 0:
        for j in range(count):
            keys[j], signs[j] = abs(u[j]), 1.0 if u[j] > 0 else -1.0
        _sort(order, keys)
        size = end = 0
        for rank in range(count):
            gaps[rank] = keys[order[rank]] - (keys[order[rank + 1]] if rank + 1 < count else 0.0)
            if gaps[rank] > TIED * keys[order[rank]]:
                members[end], is_open[rank], end = rank, 1.0, end + 1
            else:
                gaps[rank] = is_open[rank] = 0.0
    while rounds < limit and (work < _WORK_PER_CALL or rounds < 2):
        # Each cluster offers the split that pulls hardest, but only once the open gaps are at their best.
        first, total, spread, opened = 0, 0.0, 0.0, end
        while first < count:
            last = first
            while last < count - 1 and is_open[last] == 0:
                last += 1
            for rank in range(first, last + 1):
                j = order[rank]
                if is_open[last] == 0:
                    signs[j] = -1.0 if gradient[j] > 0 else 1.0
                keys[j] = -signs[j] * gradient[j]
            _sort(order[first : last + 1], keys)
            best, most = -1, 0.0
            for rank in range(first, last + 1):
                total, spread = total + keys[order[rank]], spread + diagonal[order[rank]]
                excess[rank] = total - strength * prices[rank]
                if is_open[rank] == 0 or not size:
                    jitter[rank] = share * spread
            for rank in range(first, last + (is_open[last] == 0)):
                # Beyond what the ends of the cluster account for.
                level = excess[first - 1] if first else 0.0
                beyond = excess[rank] - (max(level, excess[last]) if is_open[last] else level)
                if beyond > max(most, 1e-13 * strength * prices[rank]) and beyond * beyond > 1e6 * slack * jitter[rank]:
                    best, most = rank, beyond
            if best >= 0 and (rounds or not end):
                members[end], is_open[best], end = best, 1.0, end + 1
            first = last + 1
        if end == opened and not (biased and end):
            return True, rounds, size, factor
        if end > len(factor):
            capacity = min(count, 2 * end + 64) | 8
            factor, size = np.empty((capacity, capacity)), 0
        while True:
            if not size:
                for rank in range(count):
                    keys[rank] = -rank
                _sort(members[:end], keys)
            _describe(matrix, factored, order, signs, members[size:end], steps)
            if extend(steps, factored, jitter, factor, members, size, end):
                break
            if share > 1:
                raise FloatingPointError("The Hessian is not positive definite.")
            share, size = 100 * share, 0
            for rank in range(count):
                jitter[rank] *= 100
        for position in range(end):
            pull[position] = excess[members[position]]
        blas.solve_triangle(factor, 0, end, pull, True)
        for rank in range(count):
            excess[rank] = gaps[rank]
        size = end = descend(terms, factor, members, end, pull, is_open, gaps)
        height, bias, still = 0.0, 0.0, True
        for rank in range(count - 1, -1, -1):
            j, height = order[rank], height + gaps[rank]
            keys[j], u[j] = signs[j] * height - u[j], signs[j] * height
            bias += jitter[rank] * (gaps[rank] - excess[rank]) * (gaps[rank] - excess[rank])
            still = still and keys[j] == 0
        follow(matrix, factored, keys, is_open, 0, gradient)
        rounds, work, biased = rounds + 1, work + size**3 // 8 + (3 * matrix.shape[1] + 100) * count, bias > slack
        if still and rounds > 1:
            return True, rounds, size, factor
    return False, rounds, size, factor
