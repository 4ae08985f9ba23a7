"""The two ways in which block descent moves its point: a sweep over the blocks, and a leap along a direction.

`response` is Σ (u − anchor)ⱼ · matrix[j], from which either form of the Hessian gives any slope.
"""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import subroutine
from solvers.groups.layout import Layout
from solvers.groups.shrinkage import shrink

# The matrix, whether it is a factor, the gradient at the anchor, l1, lambda, the point and its response.
State = tuple[Matrix, bool, Vector, float, float, Vector, Vector]
# Spare vectors; a list of coefficients and of their changes; what those do to the response.
Scratch = tuple[Matrix, Indices, Vector, Vector]
_ATTEMPTS = 10


@subroutine
def dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@subroutine
def add_multiple(multiple: float, source: Vector, target: Vector) -> None:
    for index in range(len(source)):
        target[index] += multiple * source[index]


@subroutine
def _combine(matrix: Matrix, rows: Indices, multiples: Vector, count: int, target: Vector) -> None:
    """Sets `target` to a sum of multiples of rows. Taking three at a time saves most of its loads and stores."""
    for index in range(0 if count else len(target)):
        target[index] = 0.0
    for place in range(0, count, 3):
        second, third = min(place + 1, count - 1), min(place + 2, count - 1)
        a, b, c = multiples[place], multiples[second] * (second > place), multiples[third] * (third > second)
        i, j, k = np.uint64(rows[place]), np.uint64(rows[second]), np.uint64(rows[third])
        for index in range(len(target)):
            earlier = target[index] if place else 0.0
            target[index] = earlier + a * matrix[i, index] + b * matrix[j, index] + c * matrix[k, index]


@subroutine
def _growth(layout: Layout, first: int, end: int, old: Vector, new: Vector) -> float:
    """How much these groups' weighted norms grow, to full precision however little that is."""
    members, starts, weights = layout[3], layout[4], layout[5]
    total = 0.0
    for group in range(first, end):
        before = after = growth = 0.0
        for entry in range(starts[group], starts[group + 1]):
            was, now = old[members[entry]], new[members[entry]]
            before, after, growth = before + was * was, after + now * now, growth + (now - was) * (now + was)
        if growth != 0:
            total += weights[group] * growth / (np.sqrt(before) + np.sqrt(after))
    return total


@subroutine
def sweep(
    layout: Layout, state: State, metric: Vector, duals: Vector, everything: bool, slack: float, scratch: Scratch
) -> tuple[float, int, bool]:
    """Steps each block, or just its non-zeros. Returns about what it gained, the support, and whether that grew.

    Groups that overlap can be tiny without being zero, which slows shrinking to a crawl. So a sweep over everything
    moves only their zeros, for which the groups that are already in the model are mere curvature.
    """
    order, block_starts, block_groups, members, starts, weights = layout
    matrix, factored, gradient, l1, strength, u, response = state
    table, rows, changes, shift = scratch
    slopes, pull, new, stiffness, origin, kinks = table[0], table[1], table[2], table[3], table[4], table[5]
    gain, support, grew = 0.0, 0, False
    for block in range(len(block_starts) - 1):
        first, end, pulled = block_starts[block], block_starts[block + 1], 0.0
        for slot in range(first, end):
            j = order[slot]
            slopes[j] = 0.0
            if everything or u[j] != 0:
                slopes[j] = gradient[j] + (dot(matrix[j], response) if factored else response[j])
                pulled += np.inf if u[j] != 0 else slopes[j] * slopes[j]
        alone = block_groups[block + 1] - block_groups[block] == 1
        if np.sqrt(pulled) <= (strength * weights[block_groups[block]] if alone else 0.0):
            continue
        fall, admitting = 0.0, everything and not alone
        for _ in range(_ATTEMPTS):
            for slot in range(first, end):
                j = order[slot]
                pull[j] = 0.0 if admitting and u[j] != 0 else metric[j] * u[j] - slopes[j]
                stiffness[j], origin[j] = metric[j], 0.0 if admitting else u[j]
            for group in range(block_groups[block], block_groups[block + 1]):
                squares = 0.0
                for entry in range(starts[group], starts[group + 1] if admitting else 0):
                    squares += u[members[entry]] * u[members[entry]]
                kinks[group] = 0.0 if squares > 0 else weights[group]
                for entry in range(starts[group], starts[group + 1] if squares > 0 else 0):
                    stiffness[members[entry]] += strength * weights[group] / np.sqrt(squares)
            shrink(
                order, block_starts, block_groups, members, starts, kinks, l1, strength, block, block + 1, slack,
                stiffness, origin, pull, duals, new,
            )  # fmt: skip
            moved, assumed, rise = 0, 0.0, 0.0
            for slot in range(first, end):
                j = order[slot]
                new[j] += u[j] - origin[j]
                if new[j] != u[j]:
                    rows[moved], changes[moved], moved = j, new[j] - u[j], moved + 1
                    assumed += stiffness[j] * (new[j] - u[j]) * (new[j] - u[j])
                    rise += slopes[j] * (new[j] - u[j]) + strength * l1 * (abs(new[j]) - abs(u[j]))
            _combine(matrix, rows, changes, moved, shift)
            bend = dot(shift, shift) if factored else 0.0
            for index in range(0 if factored else moved):
                bend += changes[index] * shift[rows[index]]
            # Any step under twice the best length goes downhill.
            if bend > 1.5 * assumed > 0:
                for slot in range(first, end):
                    metric[order[slot]] *= min(bend / assumed, 1e3)
                continue
            fall = assumed - bend / 2
            # Groups that overlap are shrunk only roughly, so their step has to prove itself.
            if not alone:
                fall = (
                    -rise - bend / 2 - strength * _growth(layout, block_groups[block], block_groups[block + 1], u, new)
                )
            if fall > 0 or assumed <= slack:
                break
        if fall > 0:
            add_multiple(1.0, shift, response)
            gain += fall
        for slot in range(first, end):
            j = order[slot]
            if fall > 0:
                grew, u[j] = grew or (u[j] == 0 and new[j] != 0), new[j]
            support += u[j] != 0
    return gain, support, grew


@subroutine
def leap(layout: Layout, state: State, direction: Vector, tries: int, scratch: Scratch) -> float:
    """Moves the non-zeros some way along `direction`, if that is better. Those that pass zero stop there.

    Returns the gain.
    """
    members, starts, weights = layout[3], layout[4], layout[5]
    matrix, factored, gradient, l1, strength, u, response = state
    trial, rows, changes, shift = scratch[0][0], scratch[1], scratch[2], scratch[3]
    count, length = len(u), 1.0
    for attempt in range(tries):
        first_stop = np.inf
        for j in range(len(u)):
            trial[j] = u[j] + length * direction[j] if u[j] != 0 else 0.0
            if l1 * strength > 0 and u[j] != 0 and trial[j] / u[j] <= 1e-12:
                trial[j], first_stop = 0.0, min(first_stop, -u[j] / direction[j])
        for group in range(len(weights)):
            squares = along = 0.0
            for entry in range(starts[group], starts[group + 1]):
                squares += u[members[entry]] * u[members[entry]]
                along += u[members[entry]] * direction[members[entry]]
            if weights[group] * strength > 0 and along < 0 and squares + length * along <= 1e-12 * squares:
                first_stop = min(first_stop, -squares / along)
                for entry in range(starts[group], starts[group + 1]):
                    trial[members[entry]] = 0.0
        rise, moved = strength * _growth(layout, 0, len(weights), u, trial), 0
        for j in range(count):
            if trial[j] != u[j]:
                rows[moved], changes[moved], moved = j, trial[j] - u[j], moved + 1
                rise += gradient[j] * (trial[j] - u[j]) + strength * l1 * (abs(trial[j]) - abs(u[j]))
        if not moved:
            break
        _combine(matrix, rows, changes, moved, shift)
        for index in range(len(shift)):
            rise += (shift[index] if factored else trial[index] - u[index]) * (response[index] + shift[index] / 2)
        if rise < 0:
            add_multiple(1.0, shift, response)
            for j in range(len(u)):
                u[j] = trial[j]
            return -rise
        passed_stop = first_stop < 0.999 * length
        length = first_stop if passed_stop and (attempt >= 2 or first_stop > length / 2) else length / 2
    return 0.0
