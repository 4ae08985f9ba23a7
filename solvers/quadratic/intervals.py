"""An active-set method for the fused lasso, with one output.

Any u is a stack of layers, each raising or lowering one interval, and its penalty is the sum of their costs: α times
the length, and 1 − α for each end inside the chain. So this is a non-negative lasso over every signed interval. The
members are solved for exactly, and one pass over the gradient finds the interval that would gain most by joining.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel, subroutine
from solvers.quadratic.free_set import UPPER, descend
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint

# Gives a dependent interval a direction in which some member soon reaches zero.
_JITTER = 1e-12


class Intervals(Minimiser):
    def __init__(self, hessian: Hessian, alpha: float, effort: Effort) -> None:
        matrix, factored = hessian.dense()
        gram = matrix @ matrix.T if factored else matrix
        # H times an interval is the difference of two of these rows.
        self._sums = np.vstack([np.zeros(len(gram)), np.cumsum(gram, axis=0)])
        self._floor = _JITTER * float(gram.diagonal().mean()) or 1.0
        self._alpha, self._effort = alpha, effort

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        count = anchors.shape[1]
        points, factor = np.empty((len(lambdas), count)), np.empty((count + 8, count + 8))
        terms = np.zeros((4, count + 8))
        terms[UPPER] = np.inf
        anchors, gradients = anchors.copy(), gradients.copy()
        done = spent = 0
        while done < len(lambdas):
            checkpoint()
            done, spent, steps = _minimise(
                self._sums, self._alpha, self._floor, terms, factor, anchors, gradients, lambdas, slacks,
                self._effort.limit, done, spent, points,
            )  # fmt: skip
            self._effort.steps += steps
        return points


@subroutine
def _cost(first: int, end: int, count: int, alpha: float) -> float:
    return alpha * (end - first) + (1 - alpha) * ((first > 0) + (end < count))


@subroutine
def _keenest(gradient: Vector, alpha: float, strength: float) -> tuple[float, int, int, float]:
    """The signed interval whose pull most exceeds its cost: the excess, its first point, its end and its sign."""
    best, best_first, best_end, best_sign = 0.0, 0, 0, 1.0
    edge, count = strength * (1 - alpha), len(gradient)
    for sign in (1.0, -1.0):
        excess, first = 0.0, 0
        for point in range(count):
            if excess < -edge:
                excess, first = -edge, point
            excess -= sign * gradient[point] + strength * alpha
            closed = excess - edge if point < count - 1 else excess
            if closed > best:
                best, best_first, best_end, best_sign = closed, first, point + 1, sign
    return best, best_first, best_end, best_sign


@kernel
def dual_norm(gradient: Vector, alpha: float) -> float:
    """The largest ratio of an interval's pull to its cost, by Dinkelbach's iteration."""
    ratio = 0.0
    while True:
        excess, first, end, _ = _keenest(gradient, alpha, ratio)
        if excess <= 0:
            return ratio
        rise = excess / _cost(first, end, len(gradient), alpha)
        ratio += rise
        if not rise > 1e-15 * ratio:
            return ratio


@subroutine
def _layers(u: Vector, firsts: Indices, ends: Indices, signs: Vector, amounts: Vector) -> int:
    """Lists the layers of `u`, and returns how many there are."""
    size, opened = 0, np.empty(len(u) + 1, np.int64)
    for sign in (1.0, -1.0):
        depth, height = 0, 0.0
        for point in range(len(u) + 1):
            level, first = max(sign * u[point], 0.0) if point < len(u) else 0.0, point
            while height > level:
                depth -= 1
                first = opened[depth]
                below = sign * u[first - 1] if first else 0.0
                base = max(min(below, height), level)
                firsts[size], ends[size], signs[size], amounts[size] = first, point, sign, height - base
                size, height = size + 1, max(below, 0.0)
            if level > height:
                opened[depth], depth, height = first, depth + 1, level
    return size


@kernel
def _minimise(
    sums: Matrix, alpha: float, floor: float, terms: Matrix, factor: Matrix, anchors: Matrix, gradients: Matrix,
    lambdas: Vector, slacks: Vector, limit: int, done: int, spent: int, points: Matrix,
) -> tuple[int, int, int]:  # fmt: skip
    """Solves lambdas from `done` on, until it is time for a checkpoint. Anchors and gradients move with the work.

    An interval lives in a slot. `members` lists `end` slots, of which the first `size` are in the factor.
    """
    count, room = anchors.shape[1], len(factor)
    firsts, ends, members = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
    signs, amounts, before, pull = np.empty(room), np.empty(room), np.empty(room), np.empty(room)
    held, running = np.empty(room), np.empty(count + 1)
    size = end = steps = work = idle = 0
    loaded, running[0] = -1, 0.0
    while done < len(lambdas) and work < 2**28 + size**3:
        own = done if len(anchors) > 1 else 0
        u, gradient, strength = anchors[own], gradients[own], lambdas[done]
        if own != loaded:
            loaded, size, end = own, 0, _layers(u, firsts, ends, signs, amounts)
            for slot in range(room):
                members[slot], held[slot] = slot, 1.0 if slot < end else 0.0
        for position in range(size, end):
            slot = members[position]
            upper, lower = sums[ends[slot]], sums[firsts[slot]]
            for point in range(count):
                running[point + 1] = running[point] + signs[slot] * (upper[point] - lower[point])
            for row in range(position + 1):
                other = members[row]
                pull[row] = signs[other] * (running[ends[other]] - running[firsts[other]])
            pivot, least = pull[position], _JITTER * abs(pull[position]) + floor
            if position:
                blas.solve_triangle(factor, 0, position, pull, True)
            for row in range(position):
                factor[row, position] = pull[row]
                pivot -= pull[row] ** 2
            factor[position, position] = np.sqrt(max(pivot, 0.0) + least)
        for point in range(count):
            running[point + 1] = running[point] + gradient[point]
        for position in range(end):
            slot = members[position]
            pull[position] = signs[slot] * (running[firsts[slot]] - running[ends[slot]])
            pull[position] -= strength * _cost(firsts[slot], ends[slot], count, alpha)
        gain = 0.0
        if end:
            blas.solve_triangle(factor, 0, end, pull, True)
        for slot in range(room):
            before[slot] = amounts[slot] if held[slot] else -1.0
        size = descend(terms, factor, members, end, pull, held, amounts)
        free, mass = 0, 0.0
        for point in range(count):
            u[point] = 0.0
        for slot in range(room - 1, -1, -1):
            if before[slot] >= 0:
                upper, lower = sums[ends[slot]], sums[firsts[slot]]
                change, layer = signs[slot] * (amounts[slot] - before[slot]), u[firsts[slot] : ends[slot]]
                gain += change * (running[firsts[slot]] - running[ends[slot]])
                gain -= change * signs[slot] * strength * _cost(firsts[slot], ends[slot], count, alpha)
                for point in range(count):
                    gradient[point] += change * (upper[point] - lower[point])
                height = signs[slot] * amounts[slot]
                mass += amounts[slot] * len(layer)
                for point in range(len(layer)):
                    layer[point] += height
            if not held[slot]:
                free = slot
        steps, spent, work, end = steps + 1, spent + 1, work + (2 * size + 20) * count, size
        # With next to no lambda, the pull that the jitter leaves would bring in more members than H has rank.
        excess, first, stop, sign = _keenest(gradient, alpha, max(strength * (1 + 1e-12), 10 * floor * mass))
        # Steps that gain nothing are rounding's doing, and so is a pull that is tiny beside the terms it sums.
        idle = 0 if gain > 1e-6 * slacks[done] else idle + 1
        if excess > 1e-4 * floor * mass and size < room and idle < 4 and spent < limit:
            firsts[free], ends[free], signs[free], amounts[free] = first, stop, sign, 0.0
            members[size], end = free, size + 1
            # A member that still pulls needs only another step.
            for position in range(size):
                slot = members[position]
                if firsts[slot] == first and ends[slot] == stop and signs[slot] == sign:
                    end = size
            held[free] = end - size
        else:
            for point in range(count):
                points[done, point] = u[point]
            done, spent, idle = done + 1, 0, 0
    return done, spent, steps
