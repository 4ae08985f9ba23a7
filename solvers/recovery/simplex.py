"""The parametric simplex method for: minimise ‖u‖₁ subject to |c − Gu| ≤ lambda.

The dual is: maximise cᵀz − lambda ‖z‖₁ subject to |Gz| ≤ 1. A basis pairs k members, whose u is not zero, with k
tight constraints, whose z is not zero. As lambda falls u moves in a straight line, until a member reaches zero or
another constraint becomes tight. Then z moves until the basis is square again.
"""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint

# Rows of a basis, which holds the signs of u and z, and of a point, which holds their values.
PRIMAL, DUAL = range(2)
# A rate this small beside the terms that it was summed from is rounding.
_ROUNDING = 1e-13


def follow(
    gram: Matrix, products: Vector, basis: Matrix, start: float, lambdas: Vector, effort: Effort
) -> tuple[Matrix, Matrix]:
    """From a basis that is optimal at `start`, the basis and the point at each lambda, as lambdas × 2 × features."""
    bases, points = np.zeros((2, len(lambdas), *basis.shape))
    basis, lengths = basis.copy(), np.sqrt(gram.diagonal())
    done = spent = 0
    while done < len(lambdas):
        checkpoint()
        members, tight = np.flatnonzero(basis[PRIMAL]), np.flatnonzero(basis[DUAL])
        size = len(members)
        # Inverting afresh between runs of pivots keeps their rounding from adding up.
        pivots = min(max(100, min(size, 10**8 // (len(gram) * size + 1))), effort.limit - spent)
        inverse = np.empty((min(size + pivots, len(gram)) + 1,) * 2)
        inverse[:size, :size] = np.linalg.inv(gram[np.ix_(tight, members)])
        members, tight = (np.resize(listed, len(inverse)) for listed in (members, tight))
        start, finished, pivots = _pivot(
            gram, products, lengths, basis, inverse, members, tight, size, start, lambdas[done:], pivots,
            bases[done:].reshape(-1, len(gram)), points[done:].reshape(-1, len(gram)),
            np.arange(len(inverse)), np.empty((8, len(gram) + 1)),
        )  # fmt: skip
        effort.steps += pivots
        done, spent = done + finished, 0 if finished else spent + pivots
    return bases, points


@in_place_kernel
def _combine(rows: Matrix, listed: Indices, amounts: Vector, count: int, width: int, total: Vector) -> None:
    """Sets `total` to the sum of the first `count` listed rows times their amounts."""
    for column in range(width):
        total[column] = 0.0
    for position in range(0, count - 1, 2):
        first, second = rows[listed[position]], rows[listed[position + 1]]
        one, other = amounts[position], amounts[position + 1]
        for column in range(width):
            total[column] += one * first[column] + other * second[column]
    if count % 2:
        first, one = rows[listed[count - 1]], amounts[count - 1]
        for column in range(width):
            total[column] += one * first[column]


@in_place_kernel
def _solve(inverse: Matrix, size: int, listed: Indices, right: Vector, gathered: Vector, solution: Vector) -> None:
    """Sets `solution` to the inverse times the listed entries of `right`."""
    for position in range(size):
        gathered[position] = right[listed[position]]
    for row in range(size):
        entries, total = inverse[row], 0.0
        for position in range(size):
            total += entries[position] * gathered[position]
        solution[row] = total


@in_place_kernel
def _ratio_test(
    listed: Indices, size: int, signs: Vector, values: Vector, rates: Vector, lengths: Vector,
    taken: Vector, levels: Vector, slopes: Vector, bound: float, closing: float,
) -> tuple[float, int, int, float]:  # fmt: skip
    """How far the listed `values` can go at these `rates` before one is zero, or a level that is not taken is at
    ±bound. Levels move by `slopes`, and the bound falls by `closing`. Returns the distance, the position of the value
    or else -1, the level, and its sign."""
    noise = 0.0
    for position in range(size):
        noise += _ROUNDING * abs(rates[position]) * lengths[listed[position]]
    # Adding a little to each room breaks ties for the fastest, which makes the best pivot.
    least, distance, leaving, entering, side = np.inf, np.inf, -1, -1, 0.0
    for position in range(size):
        speed = -signs[listed[position]] * rates[position]
        room = max(signs[listed[position]] * values[position], 0.0)
        if speed * lengths[listed[position]] > noise and room < least * speed:
            least, distance, leaving = room / speed, room / speed, position
    for feature in range(len(levels)):
        reach = levels[feature] + least * slopes[feature]
        if abs(reach) < bound - least * closing or taken[feature] != 0:
            continue
        for sign in (1.0, -1.0):
            speed, room = sign * slopes[feature] + closing, max(bound - sign * levels[feature], 0.0)
            if speed > noise * lengths[feature] + 1e-11 * closing and room + _ROUNDING * bound < least * speed:
                least, distance = (room + _ROUNDING * bound) / speed, room / speed
                leaving, entering, side = -1, feature, sign
    return distance, leaving, entering, side


@in_place_kernel
def _pivot(
    gram: Matrix, products: Vector, lengths: Vector, basis: Matrix, inverse: Matrix, members: Indices, tight: Indices,
    size: int, strength: float, lambdas: Vector, limit: int, bases: Matrix, points: Matrix, slots: Indices,
    scratch: Matrix,
) -> tuple[float, int, int]:  # fmt: skip
    """`inverse` is members × tight. Returns the lambda reached, how many of `lambdas` are done, and the pivots made.

    With a `limit` of 0, the next lambda takes the point as it stands.
    """
    count, u, z, rates, column, spare = len(products), scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    # Gu − c and Gz, and the rate at which one of them moves.
    gradient, pressure, slopes = scratch[5, :count], scratch[6, :count], scratch[7, :count]
    member_signs, tight_signs = basis[PRIMAL], basis[DUAL]
    for feature in range(count):
        slopes[feature] = products[feature] - strength * tight_signs[feature]
    _solve(inverse, size, tight, slopes, spare, u)
    for position in range(size):
        column[position] = member_signs[members[position]]
    _combine(inverse, slots, column, size, size, z)
    _combine(gram, members, u, size, count, gradient)
    _combine(gram, tight, z, size, count, pressure)
    largest = 0.0
    for feature in range(count):
        gradient[feature] -= products[feature]
        largest = max(largest, abs(products[feature]))
    done, pivots, stuck = 0, 0, False
    while True:
        _solve(inverse, size, tight, tight_signs, spare, rates)
        _combine(gram, members, rates, size, count, slopes)
        distance, slot, joining, side = _ratio_test(
            members, size, member_signs, u, rates, lengths, tight_signs, gradient, slopes, strength, 1.0
        )
        # Rounding alone must not call for a pivot, least of all at the lambda that just gives the null model.
        while stuck or not limit or strength - distance <= lambdas[done] * (1 + 1e-11) + 1e-15 * largest:
            step = max(strength - lambdas[done], 0.0) if limit else 0.0
            for position in range(size):
                member, constraint = members[position], tight[position]
                bases[2 * done + PRIMAL, member] = member_signs[member]
                bases[2 * done + DUAL, constraint] = tight_signs[constraint]
                points[2 * done + PRIMAL, member] = u[position] + step * rates[position]
                points[2 * done + DUAL, constraint] = z[position]
            done += 1
            if done == len(lambdas) or not limit:
                return strength, done, pivots
        if pivots == limit:
            return strength, done, pivots
        pivots += 1
        strength -= distance
        for position in range(size):
            u[position] += distance * rates[position]
        for feature in range(count):
            gradient[feature] += distance * slopes[feature]

        width = size
        if slot >= 0:
            side, member_signs[members[slot]] = member_signs[members[slot]], 0.0
        else:
            # The new constraint comes with its slack as a member, which is then the one to leave.
            for position in range(size):
                column[position], inverse[position, size] = -gram[joining, members[position]], 0.0
            _combine(inverse, slots, column, size, size, inverse[size])
            slot, width = size, size + 1
            inverse[slot, slot], tight[slot], tight_signs[joining], z[slot] = 1.0, joining, -side, 0.0
        pivot_row = inverse[slot]
        for position in range(width):
            rates[position] = -side * pivot_row[position]
        _combine(gram, tight, rates, width, count, slopes)
        distance, loosened, entering, entering_side = _ratio_test(
            tight, width, tight_signs, z, rates, lengths, member_signs, pressure, slopes, 1.0, 0.0
        )
        if distance == np.inf:
            # The program is always feasible, so only rounding was in the way: this basis serves to the end.
            if slot == size:
                tight_signs[joining] = 0.0
            else:
                member_signs[members[slot]] = side
            stuck = True
            continue
        for position in range(width):
            z[position] += distance * rates[position]
        for feature in range(count):
            pressure[feature] += distance * slopes[feature]

        if loosened < 0:
            _solve(inverse, width, tight, gram[entering], spare, column)
        else:
            for row in range(width):
                column[row] = inverse[row, loosened]
        for row in range(width):
            if row != slot:
                entries, multiple = inverse[row], column[row] / column[slot]
                for position in range(width):
                    entries[position] -= multiple * pivot_row[position]
        if loosened < 0:
            for position in range(width):
                pivot_row[position] /= column[slot]
            size, members[slot], member_signs[entering], u[slot] = width, entering, entering_side, 0.0
        else:
            size, tight_signs[tight[loosened]] = width - 1, 0.0
            for position in range(width):
                pivot_row[position] = inverse[size, position]
            for row in range(size):
                inverse[row, loosened] = inverse[row, size]
            members[slot], u[slot], tight[loosened], z[loosened] = members[size], u[size], tight[size], z[size]
