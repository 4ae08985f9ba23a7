"""Proximal Newton for the elastic net on little data, wholly inside one kernel.

There the interpreter would cost far more than the sums. So each lambda gets its own Hessians, with the intercepts as
free coefficients, and nothing is batched.
"""

import numpy as np

from solvers import blas
from solvers.arrays import Floats, Matrix, Vector
from solvers.compiled import kernel, subroutine
from solvers.losses.row_slopes import CLIPPED, LOGISTIC, SOFTMAX, slope_form, to_slopes
from solvers.penalties.elastic_net import ElasticNet
from solvers.quadratic.active_set import JITTER, minimise_batch
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample

_MOST_PASSES = 40


def is_small(sample: Sample, feature_count: int, support: int) -> bool:
    """Whether a Newton step costs less than the interpreter would spend on it."""
    outputs = len(sample.y)
    cells = outputs**2 * (feature_count + 1) * len(sample.rows)
    return cells + 6 * outputs * len(sample.rows) <= 25_000 and support <= 80


def solve_small(
    sample: Sample,
    columns: Matrix,
    penalty: ElasticNet,
    lambdas: Vector,
    start: Matrix,
    precision: float,
    effort: Effort,
) -> Floats:
    """The points of the first lambdas: as many as converge."""
    free = np.inf if sample.problem.fit_intercept else 0.0
    terms = np.column_stack([penalty.terms, np.array([0, 0, -free, free])])
    offset = np.zeros(len(sample.rows)) if sample.offset is None else sample.offset
    points = np.empty((len(lambdas), start.size))
    points[0] = start.ravel()
    done, steps = _walk(
        np.vstack([columns, np.ones(len(offset))]), sample.y, sample.weights, offset, *slope_form(sample.loss),
        np.concatenate([terms] * len(start), axis=1), lambdas.copy(), precision, effort.limit, points,
    )  # fmt: skip
    effort.steps += steps
    return points[:done].reshape(done, *start.shape)


@subroutine
def _differentiate(
    columns: Matrix, y: Matrix, weights: Vector, offset: Vector, kind: int, form: Vector, u: Vector, slopes: Matrix,
    roots: Matrix, gradient: Vector,
) -> float:  # fmt: skip
    """Sets the gradient, and each row's square root of its curvature. Returns a lower bound on the excess loss."""
    outputs, count, bound = len(y), len(columns), 0.0
    for output in range(outputs):
        for row in range(len(offset)):
            slopes[output, row] = offset[row]
        for feature in range(count):
            value = u[output * count + feature]
            for row in range(len(offset) if value else 0):
                slopes[output, row] += value * columns[feature, row]
    own = np.empty(outputs)
    for row in range(len(offset)):
        for output in range(outputs):
            own[output] = slopes[output, row]
        to_slopes(kind, form, y, row, own)
        for output in range(outputs):
            slope, size = own[output], abs(own[output])
            slopes[output, row] = weights[row] * slope
            bound += weights[row] * size * size / (2 + 2 * abs(y[output, row]) + 2 * size)
            # Each of these losses' curvature follows from its slope.
            mean = slope + y[output, row]
            bend = size * (1 - size) if kind == LOGISTIC else (2.0 if size else 1e-5) if kind == CLIPPED else mean
            root = np.sqrt(weights[row] * max(bend, 1e-16))
            for other in range(outputs):
                coupled = own[other] + y[other, row] if kind == SOFTMAX else 0.0
                roots[other, output * len(offset) + row] = root * ((other == output) - coupled)
    for coefficient in range(len(gradient)):
        gradient[coefficient] = 0.0
    for output in range(outputs):
        blas.add_product(columns, slopes[output], gradient[output * count :])
    return bound


@subroutine
def _penalty(terms: Matrix, u: Vector) -> float:
    total = 0.0
    for position in range(len(u)):
        total += (terms[L1, position] + terms[L2, position] * abs(u[position])) * abs(u[position])
    return total


@kernel
def _walk(
    columns: Matrix, y: Matrix, weights: Vector, offset: Vector, kind: int, form: Vector, terms: Matrix,
    lambdas: Vector, precision: float, limit: int, points: Matrix,
) -> tuple[int, int]:  # fmt: skip
    """Starts from points[0]. Returns how many lambdas converged, and the steps."""
    count, size, row_count, steps = len(columns), points.shape[1], len(offset), 0
    slopes, roots = np.empty(y.shape), np.empty((len(y), y.size))
    matrix, diagonal, members = np.empty((size, y.size)), np.empty(size), np.empty(size, np.int64)
    anchor, gradient, step = np.empty((1, size)), np.empty((1, size)), np.empty(size)
    factor, state, slack = np.empty((0, 0)), np.empty(3), np.empty(1)
    for done in range(len(lambdas)):
        u, strength, promise, growth = points[done], lambdas[done], np.inf, 0.0
        if done:
            reach = 0.0
            if done > 1:
                reach = min(np.log(strength / lambdas[done - 1]) / np.log(lambdas[done - 1] / lambdas[done - 2]), 1.0)
            for position in range(size):
                last = points[done - 1, position]
                guess = last + reach * (last - points[max(done - 2, 0), position])
                guess = 0.0 if terms[L1, position] and guess * last <= 0 else guess
                u[position] = min(max(guess, terms[LOWER, position]), terms[UPPER, position])
        for _ in range(min(_MOST_PASSES, limit)):
            penalty = strength * _penalty(terms, u)
            scale = penalty + _differentiate(columns, y, weights, offset, kind, form, u, slopes, roots, gradient[0])
            rise = growth
            for position in range(size if promise < np.inf else 0):
                rise += gradient[0, position] * step[position]
            if not scale < np.inf or not rise <= promise / 2:
                if promise == np.inf:
                    return done, steps
                # The objective climbs steeply where the last step ended.
                for position in range(size):
                    step[position] /= 2
                    u[position] -= step[position]
                promise, growth = promise / 2, growth / 2
                continue
            for position in range(size):
                output, feature, squares = position // count, position % count, 0.0
                for block in range(len(y)):
                    source, target = roots[output, block * row_count :], matrix[position, block * row_count :]
                    for row in range(row_count):
                        target[row] = columns[feature, row] * source[row]
                        squares += target[row] * target[row]
                diagonal[position], anchor[0, position], step[position] = squares, u[position], u[position]
            state[0], state[1], state[2], slack[0] = 0, strength, JITTER, precision * scale / 100
            _, taken, factor = minimise_batch(
                matrix, True, diagonal, terms, factor, members, state, anchor, gradient.copy(),
                lambdas[done : done + 1], slack, limit, False, 0, points[done : done + 1],
            )  # fmt: skip
            steps, growth = steps + taken, strength * _penalty(terms, u) - penalty
            promise = -growth
            for position in range(size):
                step[position] = u[position] - step[position]
                promise -= gradient[0, position] * step[position]
            if promise <= precision * scale:
                break
        else:
            return done, steps
    return len(lambdas), steps
