"""The method of multipliers for a loss of bounded slope and an elastic net, on a fixed matrix.

Each kink, of the loss or the penalty, is rounded off over some width, and centred on an estimate of its multiplier.
That leaves a smooth, piecewise quadratic function for Newton steps with an exact line search. Its slopes are the next
estimates. They converge to the exact solution while the width stays finite, and ties need no rule of their own.
"""

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.compiled import in_place_kernel, inlined
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER
from solvers.quadratic.minimiser import Effort
from solvers.robust.systems import System
from solvers.runtime import checkpoint

# What is known of each row. A slope is the loss's in the residual, and lies between the row's LOW and HIGH.
RESIDUAL, WEIGHT, LOW, HIGH, SLOPE = range(5)
_ROW_CENTRE, _WEIGHTED_SLOPE, _CURVATURE = range(5, 8)
ROW_FIELDS = 8
# The same for each coefficient, after the penalty's terms. It is BASE + _SHIFT, which keeps the digits of a small step
# off a bound. _SETTLED is the nearby value that respects the kink and the bounds exactly.
BASE, _SHIFT, _CENTRE, _SETTLED, _PULL, _GRADIENT, _DIAGONAL, _FIRMNESS = range(4, 12)
FEATURE_FIELDS = 12
# The state of one solve. _GAIN is about what the last step gained: the centres move once that is less than _LAXITY
# times what moving them would. _DAMPING scales what is added to the Hessian, which is often singular.
_WIDTH, _SOFTNESS, _UNIT, _PRECISION, _SPAN, _GAIN, _DAMPING, _LAST_GAP, _LEAST_WIDTH, _LAXITY, _STEPS = range(11)
_STEP, _RECENTRED, _SOLVED = range(3)
# Kinks are narrowed by this much when the gap falls slowly, unless that took more than a few Newton steps already.
_NARROWING, _FEW_STEPS = 0.3, 3
# After this many they are widened again.
_MANY_STEPS = 40


def minimise(
    system: System, rows: Matrix, features: Matrix, softness: float, unit: float, reach: float, precision: float,
    effort: Effort,
) -> None:  # fmt: skip
    """Improves the BASE of `features` and the SLOPE of `rows` in place, until they meet the `precision`.

    Columns have a mean square near 1. `unit` is a typical residual, and `reach` how far residuals are likely to move.
    The precision is relative to the objective, with no row counted for more than a residual of `unit` can cost.
    """
    span = float(rows[HIGH, 0] - rows[LOW, 0])
    if softness:
        # Limits that hardly any row reaches say nothing about the size of the slopes.
        span = min(span, 10 * unit / softness)
    width = reach / span
    if width < softness:
        width *= 0.01
    state = np.array([width, softness, unit, precision, span, np.inf, 1e-3, np.inf, 1e-9 * unit / span, 0.1, 0])
    rows[_ROW_CENTRE], features[_SHIFT] = rows[SLOPE], 0
    features[_CENTRE] = system.correlate(rows[SLOPE] * rows[WEIGHT]) - 2 * features[L2] * features[BASE]
    # A light kink is rounded off over about as much as a row's is. Any narrower, and it would cut every step short.
    features[_FIRMNESS] = np.where(features[L1] > 0, np.minimum(10 / span * features[L1] + 1e-4, 0.1), 0.1)
    slopes, curvature = rows[_WEIGHTED_SLOPE], rows[_CURVATURE]
    gradient, diagonal = features[_GRADIENT], features[_DIAGONAL]
    _find_slopes(rows, state)
    steps = 0
    for turn in range(3 * effort.limit):
        verdict = _review(rows, features, system.correlate(slopes), state)
        if verdict == _SOLVED or steps == effort.limit:
            break
        if verdict == _STEP:
            if system.slow or not turn % 16:
                checkpoint()
            _advance(
                rows, features, *system.newton_step(curvature, state[_WIDTH] + softness, diagonal, gradient), state
            )
            steps += 1
    effort.steps += steps
    features[BASE] = features[_SETTLED]


@in_place_kernel
def _find_slopes(rows: Matrix, state: Vector) -> None:
    width, inverse = state[_WIDTH], 1 / (state[_WIDTH] + state[_SOFTNESS])
    for row in range(rows.shape[1]):
        free = (rows[RESIDUAL, row] + width * rows[_ROW_CENTRE, row]) * inverse
        slope = min(max(free, rows[LOW, row]), rows[HIGH, row])
        rows[SLOPE, row], rows[_WEIGHTED_SLOPE, row] = slope, slope * rows[WEIGHT, row]
        rows[_CURVATURE, row] = rows[WEIGHT, row] if slope == free else 0.0


@in_place_kernel
def gap_and_loss(rows: Matrix, softness: float, unit: float) -> tuple[float, float]:
    """The rows' share of the duality gap, and their loss with each residual capped at `unit`."""
    gap = loss = 0.0
    for row in range(rows.shape[1]):
        residual, weight, slope = rows[RESIDUAL, row], rows[WEIGHT, row], rows[SLOPE, row]
        best = min(max(residual / (softness + 1e-200), rows[LOW, row]), rows[HIGH, row])
        gap += weight * (best - slope) * (residual - softness * (best + slope) / 2)
        loss += weight * min(best * (residual - softness * best / 2), abs(best) * unit)
    return gap, loss


@inlined
def _stiffness(features: Matrix, feature: int, inverse_width: float) -> float:
    return float(features[_FIRMNESS, feature] * inverse_width + 200 * features[L2, feature])


@inlined
def _settle(features: Matrix, feature: int, shift: float, inverse_width: float) -> tuple[float, float, float]:
    """The proximal point of a coefficient, and the slope and curvature of its rounded kink and bounds."""
    base, centre, l1 = features[BASE, feature], features[_CENTRE, feature], features[L1, feature]
    stiffness = _stiffness(features, feature, inverse_width)
    aim = base + shift + centre / stiffness
    slope = l1 if aim > 0 else -l1
    held = abs(aim) * stiffness < l1
    free = 0.0 if held else aim - slope / stiffness
    settled = min(max(free, features[LOWER, feature]), features[UPPER, feature])
    if held or settled != free:
        return settled, centre + stiffness * (shift if base == settled else base - settled + shift), stiffness
    return settled, slope, 0.0


@in_place_kernel
def _review(rows: Matrix, features: Matrix, products: Vector, state: Vector) -> int:
    """Finds the gradient, and says what comes next. Moves the centres if the smooth problem is as good as solved."""
    width, softness, unit, span = state[_WIDTH], state[_SOFTNESS], state[_UNIT], state[_SPAN]
    gap, objective = gap_and_loss(rows, softness, unit)
    travel = force = band = 0.0
    for row in range(rows.shape[1]):
        weight, slope = rows[WEIGHT, row], rows[SLOPE, row]
        travel += weight * width * (slope - rows[_ROW_CENTRE, row]) ** 2
        force += weight * abs(slope)
        band += rows[_CURVATURE, row]
    steepest = size = 0.0
    for feature in range(len(products)):
        shift, l2 = features[_SHIFT, feature], features[L2, feature]
        value = features[BASE, feature] + shift
        settled, pull, curvature = _settle(features, feature, shift, 1 / width)
        gradient = pull + 2 * l2 * value - products[feature]
        features[_SETTLED, feature], features[_PULL, feature] = settled, pull
        features[_GRADIENT, feature], features[_DIAGONAL, feature] = gradient, curvature + 2 * l2
        change, stiffness = pull - features[_CENTRE, feature], _stiffness(features, feature, 1 / width)
        gap += span * abs(change) / stiffness
        travel += change * change / stiffness
        objective += abs(settled) * (features[L1, feature] + l2 * abs(settled))
        steepest = max(steepest, abs(gradient) - 1e-15 * abs(pull))
        size += abs(value)
    slack = max(state[_PRECISION] * objective, 5e-16 * span * unit)
    level = steepest * (size + unit) <= slack or steepest <= 2e-15 * force or state[_GAIN] == 0
    if level and (gap <= slack or (width <= state[_LEAST_WIDTH] and state[_LAXITY] < 1e-15)):
        return _SOLVED
    if not level and (gap <= slack or state[_GAIN] > state[_LAXITY] * travel) and state[_STEPS] < _MANY_STEPS:
        # Near the end, rounding along flat directions can swamp a step. Every other step is damped enough to ignore it.
        noisy = steepest < 1e-9 * force and state[_STEPS] % 2 == 1
        floor = (1e-5 if noisy else 1e-11) * band / (width + softness) + 1e-30 / width
        for feature in range(len(products)):
            features[_DIAGONAL, feature] += max(state[_DAMPING] * steepest / (width * span), floor)
        return _STEP
    for row in range(rows.shape[1]):
        rows[_ROW_CENTRE, row] = rows[SLOPE, row]
    for feature in range(len(products)):
        stiffness = _stiffness(features, feature, 1 / width)
        features[_SHIFT, feature] = (features[_PULL, feature] - features[_CENTRE, feature]) / stiffness
        features[BASE, feature], features[_CENTRE, feature] = features[_SETTLED, feature], features[_PULL, feature]
    if gap > 0.02 * state[_LAST_GAP] and width > state[_LEAST_WIDTH] and state[_STEPS] <= _FEW_STEPS:
        state[_WIDTH] *= _NARROWING
    elif state[_STEPS] >= _MANY_STEPS and width * span < unit:
        state[_WIDTH] /= _NARROWING
    if gap > 0.5 * state[_LAST_GAP]:
        state[_LAXITY] *= 0.5
    state[_STEPS] = 0
    state[_GAIN], state[_LAST_GAP] = np.inf, gap
    _find_slopes(rows, state)
    return _RECENTRED


@in_place_kernel
def _advance(rows: Matrix, features: Matrix, step: Vector, change: Vector, state: Vector) -> None:
    """Moves to the least point along `step`, which lowers the residuals by `change`."""
    width, inverse = state[_WIDTH], 1 / (state[_WIDTH] + state[_SOFTNESS])
    first = ridge = 0.0
    for feature in range(len(step)):
        first += step[feature] * features[_GRADIENT, feature]
        ridge += 2 * features[L2, feature] * step[feature] ** 2
    if not first < 0:
        state[_GAIN] = 0.0
        return
    short, long, length = 0.0, np.inf, 1.0
    for attempt in range(60):
        derivative, second = first + ridge * length, ridge
        for row in range(len(change)):
            free = (rows[RESIDUAL, row] - length * change[row] + width * rows[_ROW_CENTRE, row]) * inverse
            slope, weighted = min(max(free, rows[LOW, row]), rows[HIGH, row]), rows[WEIGHT, row] * change[row]
            derivative += weighted * (rows[SLOPE, row] - slope)
            second += weighted * change[row] * inverse if slope == free else 0.0
        for feature in range(len(step)):
            _, pull, curvature = _settle(
                features, feature, features[_SHIFT, feature] + length * step[feature], 1 / width
            )
            derivative += step[feature] * (pull - features[_PULL, feature])
            second += curvature * step[feature] ** 2
        if abs(derivative) <= -1e-3 * first:
            break
        if attempt == 59:
            # Only rounding can keep the search going this long.
            length = short if long < np.inf else 0.0
            break
        short, long = (length, long) if derivative < 0 else (short, length)
        length -= derivative / (second + 1e-300)
        if not short < length < min(long, 8 * short + 1):
            length = 8 * short if long == np.inf else (short + long) / 2 if short else long / 4
    for row in range(len(change)):
        rows[RESIDUAL, row] -= length * change[row]
    for feature in range(len(step)):
        features[_SHIFT, feature] += length * step[feature]
    state[_GAIN] = -first * max(length, 1.0) if length else 0.0
    state[_STEPS] += 1
    damping = state[_DAMPING] * (2.0 if length < 0.5 else 0.25 if length > 0.9 else 1.0)
    state[_DAMPING] = min(max(damping, 1e-12), 1.0)
    _find_slopes(rows, state)
