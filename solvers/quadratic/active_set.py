"""A primal active-set method for the elastic net: solve on the free coefficients, don't sweep over them.

A coefficient is either fixed (at zero or a bound) or a member of the free set, whose Hessian is held as a Cholesky
factor RᵀR that is updated as members come and go. Correlation, which stalls coordinate descent, costs it nothing.

The factor may be of the Hessian plus a small diagonal: some jitter that gives dependent members a direction in which
one of them soon reaches zero, and the ridge term of an earlier lambda. Further rounds take that bias out again.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel, subroutine
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER, descend, extend, follow, remove
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.runtime import checkpoint

# Entries of the state that lasts from call to call.
_SIZE, _RIDGE, _JITTER = range(3)
JITTER = 1e-13
# A factor serves on while its ridge term is within this ratio of the true one, unless it is cheap to make anew.
_STALE_RATIO, _CHEAP_SIZE = 1.35, 150


class ActiveSet(Minimiser):
    def __init__(self, hessian: Hessian, terms: Matrix, effort: Effort) -> None:
        self._matrix, self._factored = matrix, factored = hessian.dense()
        self._diagonal = np.einsum("jn,jn->j", matrix, matrix) if factored else matrix.diagonal().copy()
        self._terms, self._effort = terms, effort
        self._members = np.empty(len(matrix), np.int64)
        self._state = np.array([0, 0, JITTER])
        self._factor, self._backward = np.empty((0, 0)), False

    def legacy(self) -> tuple[Indices, Vector, Matrix]:
        return self._members[: int(self._state[_SIZE])], self._state, self._factor

    def inherit(self, legacy: tuple[Indices, Vector, Matrix], positions: Indices) -> None:
        members = positions[legacy[0]]
        if (members >= 0).all():
            self._members[: len(members)], self._state, self._factor = members, *legacy[1:]

    def is_exact(self) -> bool:
        return len(self._matrix) <= _CHEAP_SIZE or not self._terms[L2].any()

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        points = np.empty((len(lambdas), len(self._matrix)))
        # The factor is nearest to the lambda that it last served, so steps go there and back.
        self._backward = len(anchors) > 1 and not self._backward
        order = slice(None, None, -1 if self._backward else 1)
        anchors, gradients, lambdas, slacks = (array[order].copy() for array in (anchors, gradients, lambdas, slacks))
        # A Newton step is followed by a fresh gradient anyway, and a factored Hessian makes each further round dear.
        hasty = self._factored and share > 0 and len(anchors) == len(lambdas) > 1
        done = 0
        while done < len(lambdas):
            checkpoint()
            done, steps, self._factor = minimise_batch(
                self._matrix, self._factored, self._diagonal, self._terms, self._factor, self._members,
                self._state, anchors, gradients, lambdas, slacks, self._effort.limit, hasty, done, points,
            )  # fmt: skip
            self._effort.steps += steps
        return points[order]


@subroutine
def _enlist(
    terms: Matrix, diagonal: Vector, strength: float, noise: float, u: Vector, gradient: Vector, sides: Vector,
    members: Indices, size: int,
) -> int:  # fmt: skip
    """Lists the fixed coefficients that would gain most from moving after the members. Returns the new count."""
    gains, end, leftover = np.empty(len(u)), size, 0.0
    # Past a vanishing kink, the pull that the jitter leaves would bring in more members than H has rank.
    for position in range(size):
        leftover += 1e-22 * diagonal[members[position]] * u[members[position]] ** 2
    for feature in range(len(u)):
        if sides[feature] != 0 or diagonal[feature] <= 0:
            continue
        value, l1 = u[feature], strength * terms[L1, feature]
        slope = gradient[feature] + 2 * strength * terms[L2, feature] * value
        side = 1.0 if value >= 0 else -1.0
        excess = -slope - side * l1 if value < terms[UPPER, feature] else 0.0
        if excess <= 0 and value > terms[LOWER, feature]:
            side = 1.0 if value > 0 else -1.0
            excess = slope + side * l1
        if slope * slope <= leftover * diagonal[feature]:
            continue
        if excess > 1e-13 * l1 and excess * excess > noise * diagonal[feature]:
            members[end], sides[feature], gains[end] = feature, side, excess * excess / diagonal[feature]
            end += 1
    # Most of a large intake would only be thrown out again, one solve at a time.
    intake = 16 + size // 4
    if end - size <= intake:
        return end
    for position in range(size, size + intake):
        best = position
        for other in range(position + 1, end):
            if gains[other] > gains[best]:
                best = other
        members[position], members[best], gains[best] = members[best], members[position], gains[position]
    for position in range(size + intake, end):
        sides[members[position]] = 0.0
    return size + intake


@subroutine
def _resume(
    terms: Matrix, extra: Vector, strength: float, factor: Matrix, members: Indices, size: int,
    u: Vector, sides: Vector,
) -> tuple[int, int]:  # fmt: skip
    """Makes the members those that are free at `u`. Returns how many are in the factor, and how many there are."""
    missing = np.zeros(len(u))
    for feature in range(len(u)):
        inside = terms[LOWER, feature] < u[feature] < terms[UPPER, feature] and extra[feature] > 0
        free = inside and (u[feature] != 0 or strength * terms[L1, feature] == 0)
        missing[feature] = sides[feature] = (1.0 if u[feature] >= 0 else -1.0) if free else 0.0
    unused = np.zeros(size)
    for position in range(size - 1, -1, -1):
        missing[members[position]] = 0.0
        if sides[members[position]] == 0:
            remove(factor, members, size, position, unused)
            size -= 1
    end = size
    for feature in range(len(u)):
        if missing[feature] != 0:
            members[end] = feature
            end += 1
    return size, end


@kernel
def minimise_batch(
    matrix: Matrix, factored: bool, diagonal: Vector, terms: Matrix, factor: Matrix, members: Indices,
    state: Vector, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, limit: int, hasty: bool,
    done: int, points: Matrix,
) -> tuple[int, int, Matrix]:  # fmt: skip
    """Solves lambdas from `done` on, until it is time for a checkpoint. Anchors and gradients move with the work."""
    count, size, steps, work = len(diagonal), int(state[_SIZE]), 0, 0
    sides, extra, moved, pull = np.zeros(count), np.empty(count), np.empty(count), np.empty(count)
    while done < len(lambdas) and work < 2**28:
        own = done if len(anchors) > 1 else 0
        u, gradient, strength, slack = anchors[own], gradients[own], lambdas[done], slacks[done]
        ratio = _STALE_RATIO if size > _CHEAP_SIZE else 1.0
        stale = not state[_RIDGE] / ratio <= strength <= state[_RIDGE] * ratio
        biased = False
        if stale:
            state[_RIDGE] = strength
        for feature in range(count):
            extra[feature] = 2 * state[_RIDGE] * terms[L2, feature] + state[_JITTER] * diagonal[feature]
            if terms[L2, feature] > 0:
                size, biased = (0 if stale else size), state[_RIDGE] != strength
        size, end = _resume(terms, extra, strength, factor, members, size, u, sides)
        listed, least_bias = end, np.inf
        if hasty:
            end = _enlist(terms, diagonal, strength, 1e-6 * slack, u, gradient, sides, members, end)
        for turn in range(limit):
            # After a full step the old members pull no more, bar the bias.
            settled = size if turn and not biased else 0
            if end > len(factor):
                capacity = (end + end // 4 + 256 if factored else min(count, 2 * end + 256)) | 8
                factor = np.empty((capacity, capacity))
                size = settled = 0
            while not extend(matrix, factored, extra, factor, members, size, end):
                if state[_JITTER] > 1:
                    raise FloatingPointError("The Hessian is not positive definite.")
                for feature in range(count):
                    extra[feature] += 99 * state[_JITTER] * diagonal[feature]
                state[_JITTER] *= 100
                size = settled = 0
                biased = True
            for position in range(end):
                feature = members[position]
                slope = strength * (terms[L1, feature] * sides[feature] + 2 * terms[L2, feature] * u[feature])
                pull[position] = -gradient[feature] - slope if position >= settled else 0.0
            if end > settled:
                blas.solve_triangle(factor, settled, end, pull, True)
            for feature in range(count):
                moved[feature] = u[feature]
            before, size = size, descend(terms, factor, members, end, pull, sides, u)
            steps += 1
            work += (end + matrix.shape[1]) * count
            if hasty and end - listed < 16:
                break
            still, bias, energy = True, 0.0, 0.0
            for feature in range(count):
                moved[feature] = u[feature] - moved[feature]
                still = still and moved[feature] == 0
            follow(matrix, factored, moved, sides, size, gradient)
            for position in range(size):
                feature = members[position]
                ridge = 2 * strength * terms[L2, feature]
                left = (extra[feature] - ridge) * moved[feature]
                energy += diagonal[feature] * u[feature] ** 2
                bias += left * left / extra[feature]
                if not factored and 2 * size > count:
                    gradient[feature] = -strength * terms[L1, feature] * sides[feature] - ridge * u[feature] - left
            # Below the Hessian's own rounding, further rounds would chase noise, perhaps without end.
            biased = bias > slack + 1e-15 * energy
            # On the same members the bias grows only where rounding has left the Hessian curving downwards.
            least_bias = min(bias, least_bias) if before == size == end else np.inf
            biased = biased and bias < 4 * least_bias
            end = _enlist(terms, diagonal, strength, 1e-6 * slack + 1e-28 * energy, u, gradient, sides, members, size)
            if (end == size and not biased) or (turn and still):
                break
        for feature in range(count):
            points[done, feature] = u[feature]
        done += 1
    state[_SIZE] = size
    return done, steps, factor
