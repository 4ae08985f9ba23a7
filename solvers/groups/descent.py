"""Block coordinate descent for groups, with extrapolation, and Newton steps where it would be slow.

A block takes a proximal step under a multiple of the Hessian's diagonal, which grows if the step overshoots.
Correlation stalls such sweeps. But on the coefficients that are not zero the objective is smooth, so once the sweeps
at one lambda have cost as much as Newton steps would, those take over.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel, subroutine
from solvers.groups.layout import Groups, Layout
from solvers.groups.moves import State, add_multiple, dot, leap, sweep
from solvers.quadratic.acceleration import HISTORY
from solvers.quadratic.active_set import ActiveSet
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint

# What lasts from call to call: the steps spent on an unfinished lambda, and the slowest rate seen at the last one.
_SPENT, _RATE = range(2)
_LARGEST_NEWTON = 2500
_WORK_PER_CALL = 2**28


class BlockDescent(Minimiser):
    """`groups` are of the flattened coefficients."""

    def __init__(self, hessian: Hessian, groups: Groups, l1: float, effort: Effort) -> None:
        self._hessian = hessian
        self._matrix, self._factored = matrix, factored = hessian.dense()
        diagonal = np.einsum("jn,jn->j", matrix, matrix) if factored else matrix.diagonal()
        self._metric, self._duals = np.maximum(diagonal, 0), np.zeros(len(groups.members))
        self._groups, self._l1, self._effort, self._memory = groups, l1, effort, np.zeros(2)

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        if not lambdas.any() and len(self._matrix) <= _LARGEST_NEWTON:
            # With no penalty to hold them, these steps would follow a singular Hessian's rounding without end.
            terms = np.repeat([[0], [0], [-np.inf], [np.inf]], len(self._matrix), axis=1)
            return ActiveSet(self._hessian, terms, self._effort).minimise(anchors, gradients, lambdas, slacks, share)
        points, response = np.empty((len(lambdas), len(self._matrix))), np.empty(self._matrix.shape[1])
        done = 0
        while done < len(lambdas):
            checkpoint()
            done, steps = _minimise(
                *self._groups.layout, self._l1, self._matrix, self._factored, self._metric, self._duals, self._memory,
                anchors, gradients, lambdas, slacks, share, self._effort.limit, done, points, response,
            )  # fmt: skip
            self._effort.steps += steps
        return points


@subroutine
def _solve(system: Matrix, right: Vector) -> bool:
    size = len(right)
    if not blas.factorise(system, 0, size):
        return False
    for transposed in (True, False):
        blas.solve_triangle(system, 0, size, right, transposed)
    return True


@subroutine
def _newton(layout: Layout, state: State, direction: Vector) -> float:
    """Sets `direction` to the Newton step on the non-zeros. Returns what it promises to gain."""
    members, starts, weights = layout[3], layout[4], layout[5]
    matrix, factored, gradient, l1, strength, u, response = state
    places, chosen, size = np.empty(len(u), np.int64), np.empty(len(u), np.int64), 0
    for j in range(len(u)):
        places[j], chosen[size], direction[j] = size, j, 0.0
        size += u[j] != 0
    system, step, downhill = np.empty((size, size)), np.empty(size), np.empty(size)
    roots, jitter = np.empty((size if factored else 0, matrix.shape[1])), 1e-13
    while size and jitter < 1:
        for place in range(size):
            j = chosen[place]
            slope = gradient[j] + (dot(matrix[j], response) if factored else response[j])
            downhill[place] = -slope - strength * (l1 if u[j] > 0 else -l1)
            if factored:
                for index in range(matrix.shape[1]):
                    roots[place, index] = matrix[j, index]
            else:
                for other in range(place, size):
                    system[place, other] = matrix[j, chosen[other]]
        if factored:
            blas.row_products(roots, 0, size, system)
        for group in range(len(weights)):
            squares = 0.0
            for entry in range(starts[group], starts[group + 1]):
                squares += u[members[entry]] * u[members[entry]]
            for entry in range(starts[group], starts[group + 1] if squares > 0 else 0):
                j, bend = members[entry], strength * weights[group] / np.sqrt(squares)
                if u[j] != 0:
                    downhill[places[j]] -= bend * u[j]
                    for other in range(starts[group], starts[group + 1]):
                        k = members[other]
                        if k >= j and u[k] != 0:
                            system[places[j], places[k]] += bend * ((j == k) - u[j] * u[k] / squares)
        # Dependent features get a direction in which one of them soon reaches zero.
        for place in range(size):
            system[place, place] *= 1 + jitter
            step[place] = downhill[place]
        if _solve(system, step):
            for place in range(size):
                direction[chosen[place]] = step[place]
            return dot(step, downhill) / 2
        jitter *= 100
    return 0.0


@subroutine
def _extrapolate(steps: Matrix, direction: Vector) -> None:
    """Anderson's estimate of the way that is left, after these steps."""
    system, shares = np.empty((HISTORY, HISTORY)), np.empty(HISTORY)
    for row in range(HISTORY):
        shares[row] = 1.0
        for column in range(row, HISTORY):
            system[row, column] = dot(steps[row], steps[column]) * (1 + 1e-11 * (row == column))
    for j in range(len(direction)):
        direction[j] = 0.0
    if _solve(system, shares):
        total = earlier = 0.0
        for row in range(HISTORY):
            total += shares[row]
        for row in range(1, HISTORY):
            earlier += shares[row - 1] / total
            add_multiple(-earlier, steps[row], direction)


@kernel
def _minimise(
    order: Indices, block_starts: Indices, block_groups: Indices, members: Indices, starts: Indices, weights: Vector,
    l1: float, matrix: Matrix, factored: bool, metric: Vector, duals: Vector, memory: Vector, anchors: Matrix,
    gradients: Matrix, lambdas: Vector, slacks: Vector, share: float, limit: int, done: int, points: Matrix,
    response: Vector,
) -> tuple[int, int]:  # fmt: skip
    """Solves lambdas from `done` on, until it is time for a checkpoint. Returns how far it got, and its steps."""
    layout = (order, block_starts, block_groups, members, starts, weights)
    count, width, overlap = len(matrix), matrix.shape[1], len(members) > len(order)
    scratch = np.empty((6, len(members))), np.empty(count, np.int64), np.empty(count), np.empty(width)
    history, direction, steps, work = np.empty((HISTORY, count)), np.empty(count), 0, 0.0
    while done < len(lambdas):
        own, u, spent = (done if len(anchors) > 1 else 0), points[done], int(memory[_SPENT])
        state = (matrix, factored, gradients[own], l1, lambdas[done], u, response)
        if not spent:
            for j in range(count):
                u[j] = anchors[own, j] if own == done else points[done - 1, j]
            for index in range(width if own == done else 0):
                response[index] = 0.0
        ahead = not spent and own != done and done >= 2
        if ahead:
            reach = min((lambdas[done] - lambdas[done - 1]) / (lambdas[done - 1] - lambdas[done - 2]), 1.0)
            for j in range(count):
                direction[j] = reach * (u[j] - points[done - 2, j])
        # A round is a sweep over everything, then work on the non-zeros until they have settled.
        turn = support = 0
        rate = gained = round_gain = last_gain = 0.0
        settled = exact = False
        while spent < limit:
            if work > _WORK_PER_CALL and not turn:
                memory[_SPENT] = spent
                return done, steps
            promise, gain, slack = 0.0, 0.0, max(slacks[done], share * gained)
            newton = exact and turn > 0
            if newton:
                promise = _newton(layout, state, direction)
                work += support * support * (support / 20 + factored * width / 4)
            if newton or ahead:
                gain = leap(layout, state, direction, 1 + 30 * newton, scratch)
                ahead, last_gain, finished = False, 0.0, gain == 0 or promise <= slack
            if not newton:
                stride = history[(turn - 1) % HISTORY]
                for j in range(count):
                    stride[j] = u[j]
                swept, support, grew = sweep(layout, state, metric, duals, turn == 0, slack, scratch)
                for j in range(count):
                    stride[j] = u[j] - stride[j]
                still = swept == 0 and (turn > 0 or not overlap)
                if not turn and (still or (settled and swept <= slack / 4 and not (grew and (exact or overlap)))):
                    steps += 1
                    break
                rate = max(rate, min(swept / last_gain, 0.999)) if last_gain > 0 and turn > 1 else rate
                # Until the sweeps have shrunk a good deal, they say little about how much is left.
                slowest = max(rate, memory[_RATE], 0.999 if swept > 1e-3 * gained else 0.5)
                finished = still or (turn >= 3 and swept * slowest / (1 - slowest) <= slack)
                gain, last_gain = gain + swept, swept
                # In sweeps, what a few Newton steps cost.
                price = support * (support / (12 * width) + factored / 6) / (10 if overlap else 1)
                exact = support <= _LARGEST_NEWTON and price < max(spent, 5)
                if turn and turn % HISTORY == 0 and not (finished or exact):
                    _extrapolate(history, direction)
                    ahead = True
            work += (2 * (support if turn else count) + 1) * width + (200 if overlap else 10) * len(members)
            spent, steps, turn, gained, round_gain = spent + 1, steps + 1, turn + 1, gained + gain, round_gain + gain
            if finished and settled and round_gain <= slack:
                break
            if finished or work > 2 * _WORK_PER_CALL:
                settled, turn, round_gain = finished, 0, 0.0
        memory[_SPENT], memory[_RATE] = 0, rate
        done += 1
    return done, steps
