"""One step of every optimizer, with the elastic net in it. The state is a matrix with a column for each parameter."""

import numpy as np

from solvers.arrays import SingleOrDoubleMatrix
from solvers.compiled import in_place_kernel, inlined

# KINK and DECAY are the penalty's first and second derivatives. MEAN and SQUARE are Adam's averages of the gradient.
POINT, GRADIENT, KINK, DECAY, LOWER, UPPER, MEAN, SQUARE = range(8)
STATE_ROWS = 8

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.999
# The square of Adam's epsilon. Gradients come in units of the null model's loss.
_LEAST_SQUARE = 1e-16
# What decays towards zero is cut off here: subnormal numbers are slow on many processors.
_NEGLIGIBLE = 1e-15


@inlined
def _clip(value: float, lower: float, upper: float) -> float:
    """Unlike `min` and `max`, it lets NaN through, so that divergence shows."""
    value = lower if value < lower else value
    return upper if value > upper else value


@inlined
def _newest_share(memory: float, count: int) -> float:
    """The weight of the last of `count` terms in an average that forgets, with Adam's correction for its start."""
    return float((1 - memory) / (1 - np.exp(count * np.log(memory))))


@in_place_kernel
def plain_step(state: SingleOrDoubleMatrix, rate: float, proximal: bool) -> None:
    """Weight decay, or a step on the loss and then the proximal operator."""
    point, gradient, kink, decay = state[POINT], state[GRADIENT], state[KINK], state[DECAY]
    lower, upper = state[LOWER], state[UPPER]
    if proximal:
        for at in range(len(point)):
            moved, threshold = point[at] - rate * gradient[at], rate * kink[at]
            shrunk = (moved - _clip(moved, -threshold, threshold)) / (1 + rate * decay[at])
            point[at] = _clip(shrunk, lower[at], upper[at])
    else:
        for at in range(len(point)):
            point[at] = _clip((1 - rate * decay[at]) * point[at] - rate * gradient[at], lower[at], upper[at])


@in_place_kernel
def adam_step(state: SingleOrDoubleMatrix, rate: float, count: int, shared_square: float) -> None:
    """The `count`th step. Each parameter's threshold takes its own rate, so the fixed point is the true minimum.

    A positive `shared_square` stands in for every parameter's own average.
    """
    point, gradient, kink, decay = state[POINT], state[GRADIENT], state[KINK], state[DECAY]
    lower, upper, mean, square = state[LOWER], state[UPPER], state[MEAN], state[SQUARE]
    real = state.dtype.type
    mean_share, square_share = real(_newest_share(_MEAN_MEMORY, count)), real(_newest_share(_SQUARE_MEMORY, count))
    pace, shared, least, zero = real(rate), real(shared_square), real(_LEAST_SQUARE), real(0)
    negligible, smallest = real(_NEGLIGIBLE), real(_NEGLIGIBLE * rate)
    for at in range(len(point)):
        pull = gradient[at] + decay[at] * point[at]
        average = mean[at] + mean_share * (pull - mean[at])
        mean[at] = zero if abs(average) < negligible else average
        square[at] += square_share * (pull * pull + kink[at] * kink[at] + least - square[at])
        own = pace / np.sqrt(shared if shared > zero else square[at])
        moved, threshold = point[at] - own * average, own * kink[at]
        moved -= _clip(moved, -threshold, threshold)
        point[at] = _clip(zero if abs(moved) < smallest else moved, lower[at], upper[at])
