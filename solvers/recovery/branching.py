"""Branch and bound over subsets, under the squared loss.

A node holds some fixed features and a list of free ones. No subset of them fits better than all of them together,
which is the bound. Its child i drops free feature i and fixes those before it, so every subset has one place in the
tree. A node is held as the triangular factor of its free features and the target, with the fixed ones projected out:
rotations keep that accurate for any conditioning, and it gives the loss of every leading subset at once.
"""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.runtime import checkpoint

# Below this many free features, sorting them costs more than it prunes.
_WORTH_SORTING = 10


class Tree:
    """`root` is the triangular factor of the features, then the target."""

    def __init__(self, root: Matrix) -> None:
        width = len(root)
        # One node for each depth: its factor, its features, what dropping each costs, and where the search stands.
        self._factors, self._costs = np.zeros((width * width, width)), np.zeros((width, width))
        self._orders, self._fixed, self._next = np.tile(np.arange(width), width), *np.zeros((2, width), np.int64)
        self._factors[:width], self._depth, self.nodes = root, 0, 0

    def explore(self, budget: int, bars: Vector, margin: float, u: Matrix) -> bool:
        """Looks for subsets whose loss is below their size's bar, lowers the bar and marks them in `u`.

        Returns whether the tree is exhausted.
        """
        checkpoint()
        self._depth, nodes = _explore(
            self._factors, self._costs, self._orders, self._fixed, self._next, self._depth, not self.nodes, budget,
            bars, margin, u, np.empty(len(bars), np.int64), *np.empty((2, len(bars))),
        )  # fmt: skip
        self.nodes += nodes
        return self._depth < 0


@in_place_kernel
def _rearrange(source: Matrix, first: int, rows: int, columns: Indices, count: int, target: Matrix) -> None:
    """The triangular factor of the listed columns of source[first:rows]; `source` is triangular too."""
    for row in range(rows - first):
        for column in range(count):
            target[row, column] = source[first + row, columns[column]] if first + row <= columns[column] else 0.0
    lowest = 0
    for column in range(count):
        lowest = max(lowest, columns[column] - first)
        for row in range(column + 1, lowest + 1):
            below = target[row, column]
            if below != 0:
                length = np.sqrt(target[column, column] ** 2 + below * below)
                cosine, sine = target[column, column] / length, below / length
                for other in range(column, count):
                    upper, lower = target[column, other], target[row, other]
                    target[column, other], target[row, other] = (
                        cosine * upper + sine * lower,
                        cosine * lower - sine * upper,
                    )


@in_place_kernel
def _drop_costs(factor: Matrix, count: int, costs: Vector, coefficients: Vector, row: Vector) -> None:
    """The least-squares coefficients, and how much the loss would rise without each."""
    for feature in range(count):
        # Row `feature` of the factor's inverse, by substitution. The target's column rides along.
        for column in range(feature, count + 1):
            row[column] = 0.0
        row[feature], squares = 1.0, 0.0
        for column in range(feature, count):
            entry = row[column] / factor[column, column]
            squares += entry * entry
            for other in range(column + 1, count + 1):
                row[other] -= entry * factor[column, other]
        coefficients[feature], costs[feature] = -row[count], row[count] ** 2 / squares


def refit(root: Matrix, margin: float, losses: Vector, u: Matrix) -> None:
    """Solves each subset that `u` marks. Members that gain no more than `margin` are dropped."""
    _refit(root, margin, losses, u, np.empty_like(root), np.empty(len(root), np.int64), *np.empty((3, len(root))))


@in_place_kernel
def _refit(
    root: Matrix, margin: float, losses: Vector, u: Matrix, factor: Matrix, columns: Indices, costs: Vector,
    coefficients: Vector, row: Vector,
) -> None:  # fmt: skip
    width = len(root)
    for model in range(len(u)):
        while True:
            count = 0
            for feature in range(width):
                if feature == width - 1 or u[model, feature] != 0:
                    columns[count] = feature
                    count += 1
            _rearrange(root, 0, width, columns, count, factor)
            _drop_costs(factor, count - 1, costs, coefficients, row)
            losses[model], weakest, least = factor[count - 1, count - 1] ** 2, -1, margin
            for position in range(count - 1):
                u[model, columns[position]] = coefficients[position]
                if costs[position] <= least:
                    weakest, least = position, costs[position]
            if weakest < 0:
                break
            u[model, columns[weakest]] = 0.0


@in_place_kernel
def _explore(
    factors: Matrix, costs: Matrix, orders: Indices, fixed: Indices, following: Indices, depth: int, arriving: bool,
    budget: int, bars: Vector, margin: float, u: Matrix, columns: Indices, spare: Vector, row: Vector,
) -> tuple[int, int]:  # fmt: skip
    """Depth first, from the children that drop the least useful features. Returns the depth and the nodes visited."""
    width, nodes = len(costs), 0
    while depth >= 0 and (arriving or nodes < budget):
        factor, order, cost = factors[depth * width :], orders[depth * width :], costs[depth]
        child, child_order = factors[(depth + 1) * width :], orders[(depth + 1) * width :]
        total, held = width - 1 - depth, fixed[depth]
        free = total - held
        if arriving:
            nodes, arriving, following[depth] = nodes + 1, False, free - 2
            for position in range(free):
                cost[position] = 0.0
            if free >= _WORTH_SORTING or (free and not depth):
                # With the most useful first, the children with the most subsets have the highest bounds.
                _drop_costs(factor, free, cost, spare, row)
                for position in range(free):
                    place, value, feature = position, cost[position], order[held + position]
                    while place and cost[place - 1] < value:
                        cost[place], columns[place] = cost[place - 1], columns[place - 1]
                        order[held + place] = order[held + place - 1]
                        place -= 1
                    cost[place], columns[place], order[held + place] = value, position, feature
                columns[free] = free
                _rearrange(factor, 0, free + 1, columns, free + 1, child)
                for position in range(free + 1):
                    for column in range(position, free + 1):
                        factor[position, column] = child[position, column]
            loss = 0.0
            for count in range(free, 0, -1):
                loss += factor[count, free] ** 2
                if loss * (1 + 1e-10) + margin < bars[held + count]:
                    bars[held + count] = loss
                    for feature in range(width - 1):
                        u[held + count, feature] = 0.0
                    for position in range(held + count):
                        u[held + count, order[position]] = 1.0
        dropped, bar, loss = following[depth], -np.inf, factor[free, free] ** 2
        for size in range(held + dropped + 2, total):
            bar = max(bar, bars[size])
        while dropped >= 0:
            bar = max(bar, bars[held + dropped + 1])
            if (loss + cost[dropped]) * (1 + 1e-10) + margin < bar:
                count = free - dropped
                for position in range(count):
                    columns[position] = dropped + 1 + position
                _rearrange(factor, dropped, free + 1, columns, count, child)
                if child[count - 1, count - 1] ** 2 * (1 + 1e-10) + margin < bar:
                    break
            dropped -= 1
        if dropped < 0:
            depth -= 1
            continue
        for position in range(total - 1):
            child_order[position] = order[position + (position >= held + dropped)]
        following[depth], fixed[depth + 1] = dropped - 1, held + dropped
        depth, arriving = depth + 1, True
    return depth, nodes
