"""The coefficients that an active-set method lets move, with the Cholesky factor RᵀR of their Hessian.

`members` lists them in the factor's order, and `pull` is R⁻ᵀ times their downhill gradient.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import subroutine

# Rows of `terms`, as `ElasticNet` stacks them.
L1, L2, LOWER, UPPER = range(4)


@subroutine
def remove(factor: Matrix, members: Indices, size: int, position: int, pull: Vector) -> None:
    """Takes a member out. Rotations restore the triangle, and keep Rᵀ · pull what it was."""
    for row in range(size):
        entries = factor[row, max(row - 1, position) : size]
        for column in range(len(entries) - 1):
            entries[column] = entries[column + 1]
    for row in range(position, size - 1):
        members[row] = members[row + 1]
        upper, lower = factor[row, row : size - 1], factor[row + 1, row : size - 1]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine, sine = upper[0] / length, lower[0] / length
        for column in range(len(upper)):
            above, below = upper[column], lower[column]
            upper[column], lower[column] = cosine * above + sine * below, cosine * below - sine * above
        pull[row], pull[row + 1] = cosine * pull[row] + sine * pull[row + 1], cosine * pull[row + 1] - sine * pull[row]


@subroutine
def extend(
    matrix: Matrix, factored: bool, extra: Vector, factor: Matrix, members: Indices, old: int, size: int
) -> bool:
    """Brings members[old:size] into the factor, as one block."""
    if size == old:
        return True
    if factored and size - old > 8:
        roots = np.empty((size, matrix.shape[1]))
        for position in range(size):
            source, target = matrix[members[position]], roots[position]
            for column in range(len(source)):
                target[column] = source[column]
        blas.row_products(roots, old, size, factor)
    elif factored:
        for row in range(size):
            for column in range(max(old, row), size):
                first, second, total = np.uint64(members[row]), np.uint64(members[column]), 0.0
                for entry in range(matrix.shape[1]):
                    total += matrix[first, entry] * matrix[second, entry]
                factor[row, column] = total
    else:
        for column in range(old, size):
            source = matrix[members[column]]
            for row in range(column + 1):
                factor[row, column] = source[members[row]]
    for position in range(old, size):
        factor[position, position] += extra[members[position]]
    if old:
        blas.solve_columns(factor, old, size - old)
        blas.add_gram(factor, old, old, size - old, -1.0, factor)
    return blas.factorise(factor, old, size - old)


@subroutine
def _edge(terms: Matrix, feature: int, side: float, rising: bool) -> float:
    """Where a member stops being one: its bound, or the kink at zero."""
    if rising:
        return min(terms[UPPER, feature], 0.0) if side < 0 and terms[L1, feature] > 0 else terms[UPPER, feature]
    return max(terms[LOWER, feature], 0.0) if side > 0 and terms[L1, feature] > 0 else terms[LOWER, feature]


@subroutine
def descend(terms: Matrix, factor: Matrix, members: Indices, size: int, pull: Vector, sides: Vector, u: Vector) -> int:
    """Moves to the minimum on the members, fixing those that reach an edge. Returns how many are left."""
    step = np.empty(size)
    while size:
        for position in range(size):
            step[position] = pull[position]
        blas.solve_triangle(factor, 0, size, step, False)
        length, blocker = 1.0, -1
        for position in range(size):
            feature = members[position]
            if step[position] != 0:
                room = (_edge(terms, feature, sides[feature], step[position] > 0) - u[feature]) / step[position]
                if room < length:
                    length, blocker = max(room, 0.0), position
        for position in range(size):
            pull[position] *= 1 - length
        for position in range(size - 1, -1, -1):
            feature = members[position]
            edge = _edge(terms, feature, sides[feature], step[position] > 0)
            u[feature] += length * step[position]
            if position == blocker or (step[position] != 0 and (edge - u[feature]) * step[position] <= 0):
                u[feature], sides[feature] = edge, 0.0
                remove(factor, members, size, position, pull)
                size -= 1
        if blocker < 0:
            break
    return size


@subroutine
def follow(matrix: Matrix, factored: bool, moved: Vector, sides: Vector, size: int, gradient: Vector) -> None:
    """Adds H · moved to the gradient of the fixed coefficients at least."""
    if not factored and 2 * size > len(moved):
        for feature in range(len(moved)):
            if sides[feature] == 0:
                row, total = matrix[feature], 0.0
                for column in range(len(row)):
                    total += row[column] * moved[column]
                gradient[feature] += total
        return
    combined = np.zeros(matrix.shape[1]) if factored else gradient
    for feature in range(len(moved)):
        if moved[feature] != 0:
            row, multiple = matrix[feature], moved[feature]
            for column in range(len(row)):
                combined[column] += multiple * row[column]
    if factored:
        blas.add_product(matrix, combined, gradient)
