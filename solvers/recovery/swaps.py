"""Local search for the best subset of each size, under the squared loss.

The state is a regression of every feature, and of the target, on the members. It prices each addition, removal and
swap exactly, and one member comes or goes by a rank-one change.
"""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel

# A feature with less than this share of its variance left adds nothing that a Gram matrix can resolve.
DEPENDENT = 1e-9
# As a share of the null model's loss, the least gain that is not rounding.
LEAST_GAIN = 1e-13
# For one size in one visit.
MOST_SWAPS = 200
# Rows of `left`: what the members leave of each feature's variance, and of its covariance with the target.
_VARIANCE, _COVARIANCE = range(2)


def walk(gram: Matrix, sizes: Indices, swaps_from: int, swaps: int, losses: Vector, u: Matrix) -> int:
    """Starts from the best subset of the first size and visits the others, improving `losses` and `u` in place.

    `gram` has features of about unit variance, then the target. Each size from `swaps_from` on may take
    `swaps` swaps. Returns the number of moves.
    """
    capacity = int(sizes.max()) + 1
    slopes, left = np.zeros((capacity, len(gram) + capacity)), np.stack([gram.diagonal(), gram[-1]])
    return _walk(gram, slopes, left, np.empty(capacity, np.int64), sizes, swaps_from, swaps, losses, u)


@in_place_kernel
def _eliminate(slopes: Matrix, size: int, pivot: int, scale: float, row: Vector, end: int) -> None:
    """Takes `row` off each member's, in proportion to its entry in the `pivot` column."""
    for position in range(size):
        entries = slopes[position]
        amount = scale * entries[pivot]
        for column in range(end):
            entries[column] -= amount * row[column]


@in_place_kernel
def _add(gram: Matrix, slopes: Matrix, left: Matrix, members: Indices, size: int, feature: int) -> None:
    """A member's row of `slopes` has its coefficient for each column, then its row of the members' inverse."""
    width, row, own = len(gram), slopes[size], gram[feature]
    for column in range(width):
        row[column] = own[column]
    for position in range(size):
        entries, amount = slopes[position], own[members[position]]
        for column in range(width):
            row[column] -= amount * entries[column]
        row[width + position], entries[width + size] = -entries[feature], 0.0
    row[width + size], members[size] = 1.0, feature
    pivot, target = row[feature], row[width - 1]
    for column in range(width + size + 1):
        row[column] /= pivot
    for column in range(width):
        left[_VARIANCE, column] -= pivot * row[column] * row[column]
        left[_COVARIANCE, column] -= target * row[column]
    left[_VARIANCE, feature] = 0.0
    _eliminate(slopes, size, feature, 1.0, row, width + size + 1)


@in_place_kernel
def _remove(slopes: Matrix, left: Matrix, members: Indices, size: int, position: int) -> None:
    width, last, row = left.shape[1], size - 1, slopes[size]
    for column in range(width + size):
        row[column], slopes[position, column] = slopes[position, column], slopes[last, column]
    share = 1 / row[width + position]
    for column in range(width):
        left[_VARIANCE, column] += share * row[column] * row[column]
        left[_COVARIANCE, column] += share * row[width - 1] * row[column]
    _eliminate(slopes, last, width + position, share, row, width + size)
    for other in range(last):
        slopes[other, width + position] = slopes[other, width + last]
    members[position] = members[last]


@in_place_kernel
def _best_entrant(left: Matrix, row: Vector, share: float, bar: float) -> tuple[int, float]:
    """The feature that gains most, if more than `bar`, once the member with this row has left."""
    variances, covariances, best = left[_VARIANCE], left[_COVARIANCE], -1
    target = share * row[len(variances) - 1]
    # Most members have no such feature, which a loop without branches shows several times faster.
    found = 0
    for feature in range(len(variances) - 1):
        variance = variances[feature] + share * row[feature] * row[feature]
        found += ((covariances[feature] + target * row[feature]) ** 2 > bar * variance) & (variance > DEPENDENT)
    for feature in range(len(variances) - 1 if found else 0):
        covariance = covariances[feature] + target * row[feature]
        variance = variances[feature] + share * row[feature] * row[feature]
        if covariance * covariance > bar * variance and variance > DEPENDENT:
            best, bar = feature, covariance * covariance / variance
    return best, bar


@in_place_kernel
def _walk(
    gram: Matrix, slopes: Matrix, left: Matrix, members: Indices, sizes: Indices, swaps_from: int, swaps: int,
    losses: Vector, u: Matrix,
) -> int:  # fmt: skip
    width, size, moves, recalled, least = len(gram), 0, 0, -1, LEAST_GAIN * gram[-1, -1]
    for wanted in sizes:
        recall, allowed = wanted == sizes[0], swaps if wanted >= swaps_from else 0
        while True:
            if recall:
                for position in range(size - 1, -1, -1):
                    if u[wanted, members[position]] == 0:
                        _remove(slopes, left, members, size, position)
                        size -= 1
                for feature in range(width - 1):
                    if u[wanted, feature] != 0 and left[_VARIANCE, feature] > DEPENDENT and size < wanted:
                        _add(gram, slopes, left, members, size, feature)
                        size += 1
            leaving, entering, gain = -1, -1, -np.inf if size > wanted else least
            if size < wanted:
                entering, gain = _best_entrant(left, slopes[0], 0.0, least)
            if entering < 0:
                for position in range(size):
                    share = 1 / slopes[position, width + position]
                    cost = share * slopes[position, width - 1] ** 2
                    if size > wanted and -cost > gain:
                        leaving, gain = position, -cost
                    elif size <= wanted and allowed:
                        feature, reward = _best_entrant(left, slopes[position], share, cost * (1 + 1e-9) + gain)
                        if feature >= 0:
                            leaving, entering, gain = position, feature, reward - cost
            if leaving >= 0:
                _remove(slopes, left, members, size, leaving)
                size -= 1
            if entering >= 0:
                _add(gram, slopes, left, members, size, entering)
                size += 1
            moves, recall, allowed = moves + 1, False, allowed - (leaving >= 0 and entering >= 0)
            if leaving >= 0 or entering >= 0:
                continue
            # The loss of these very coefficients, whatever rounding the updates have gathered.
            loss = gram[-1, -1]
            for position in range(size):
                own, total = gram[members[position]], -2 * gram[-1, members[position]]
                for other in range(size):
                    total += own[members[other]] * slopes[other, width - 1]
                loss += total * slopes[position, width - 1]
            if loss < losses[wanted] - least:
                losses[wanted] = loss
                for feature in range(width - 1):
                    u[wanted, feature] = 0.0
                for position in range(size):
                    u[wanted, members[position]] = slopes[position, width - 1]
                break
            # An earlier search did better: polish its subset instead, once.
            recall = loss > losses[wanted] + least and recalled != wanted
            recalled = wanted
            if not recall:
                break
    return moves
