"""Logistic regression on a handful of features, for searches that fit thousands of them."""

import numpy as np

from solvers import blas
from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import kernel

_MOST_STEPS = 60


@kernel
def fit_logistic(
    columns: Matrix, members: Indices, signs: Vector, weights: Vector, offset: Vector, ridge: Vector, slack: float,
    u: Vector, costs: Vector,
) -> tuple[float, float]:  # fmt: skip
    """Newton's method from `u`, in place. Both it and `costs`, the estimated loss of dropping each, are per member.

    Returns the objective, and what it cannot fall below.
    """
    count, row_count = len(members), len(signs)
    scaled, factor = np.empty((count, row_count)), np.empty((count, count))
    eta, slopes, roots, step = np.empty(row_count), np.empty(row_count), np.empty(row_count), np.zeros(count)
    best, promise = np.inf, np.inf
    for _ in range(_MOST_STEPS):
        loss = 0.0
        for row in range(row_count):
            eta[row] = offset[row]
        for position in range(count):
            column, value = columns[members[position]], u[position]
            loss += ridge[members[position]] * value * value
            for row in range(row_count):
                eta[row] += value * column[row]
        for row in range(row_count):
            margin = signs[row] * eta[row]
            odds = np.exp(-abs(margin))
            loss += weights[row] * (np.log(1 + odds) + max(-margin, 0.0))
            slopes[row] = weights[row] * signs[row] * (odds if margin > 0 else 1.0) / (1 + odds)
            roots[row] = np.sqrt(weights[row] * max(odds, 1e-14)) / (1 + odds)
        if loss > best:
            for position in range(count):
                step[position] /= 4
                u[position] -= 3 * step[position]
            continue
        best = loss
        if not count:
            return best, best
        for position in range(count):
            column, target, total = columns[members[position]], scaled[position], 0.0
            for row in range(row_count):
                target[row] = column[row] * roots[row]
                total += column[row] * slopes[row]
            step[position] = total - 2 * ridge[members[position]] * u[position]
        blas.row_products(scaled, 0, count, factor)
        for position in range(count):
            # The jitter lets dependent members through.
            factor[position, position] = factor[position, position] * (1 + 1e-12) + 2 * ridge[members[position]]
        if not blas.factorise(factor, 0, count):
            return best, 0.0
        blas.solve_triangle(factor, 0, count, step, True)
        promise = 0.0
        for position in range(count):
            promise += step[position] ** 2
        if promise <= slack:
            for position in range(count):
                for other in range(count):
                    step[other] = other == position
                blas.solve_triangle(factor, position, count, step, True)
                variance = 0.0
                for other in range(position, count):
                    variance += step[other] ** 2
                costs[position] = u[position] ** 2 / (2 * variance)
            # Half the promise is what is left near a minimum, and all of it where the minimum is at infinity.
            return best, best - 2 * promise
        blas.solve_triangle(factor, 0, count, step, False)
        for position in range(count):
            u[position] += step[position]
    for position in range(count):
        u[position] -= step[position]
    return best, 0.0
