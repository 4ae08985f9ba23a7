"""The losses' slopes for one row at a time, for steps too small to be worth a call from Python.

A test holds them to `Loss.slope`, for every loss in the table.
"""

from typing import NamedTuple

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.compiled import inlined
from solvers.losses.base import Loss
from solvers.losses.bounded_slope import BoundedSlope
from solvers.losses.logistic import Logistic
from solvers.losses.multinomial import Multinomial
from solvers.losses.poisson import Poisson
from solvers.losses.squared import Squared
from solvers.losses.squared_hinge import SquaredHinge

CLIPPED, LOGISTIC, SOFTMAX, EXPONENTIAL = range(4)
_KINDS = {Logistic: LOGISTIC, Multinomial: SOFTMAX, Poisson: EXPONENTIAL}


class SlopeForm(NamedTuple):
    kind: int
    # For CLIPPED, minus the slope is the residual over `softness`, within a range. These are the softness, then the
    # range where the target is negative, then the range where it is not.
    terms: Vector


def slope_form(loss: Loss) -> SlopeForm:
    if isinstance(loss, BoundedSlope):
        ends = [end for y in (-1.0, 1.0) for end in loss.slope_range(np.array(y))]
        return SlopeForm(CLIPPED, np.array([loss.softness, *ends]))
    if isinstance(loss, Squared):
        return SlopeForm(CLIPPED, np.array([0.5, -np.inf, np.inf, -np.inf, np.inf]))
    if isinstance(loss, SquaredHinge):
        return SlopeForm(CLIPPED, np.array([0.5, -np.inf, 0, 0, np.inf]))
    return SlopeForm(next(kind for each, kind in _KINDS.items() if isinstance(loss, each)), np.empty(0))


@inlined
def to_slopes(kind: int, terms: Vector, y: Matrix, row: int, eta: Vector) -> None:
    """Replaces one row's predictors by the loss's derivatives in them."""
    top, total = -np.inf, 0.0
    if kind == SOFTMAX:
        for output in range(len(eta)):
            top = max(top, eta[output])
        for output in range(len(eta)):
            eta[output] = np.exp(eta[output] - top)
            total += eta[output]
    for output in range(len(eta)):
        target, own = y[output, row], eta[output]
        if kind == CLIPPED:
            low, high = (terms[1], terms[2]) if target < 0 else (terms[3], terms[4])
            push = (target - own) / terms[0] if terms[0] else high if target > own else low
            eta[output] = -min(max(push, low), high)
        elif kind == LOGISTIC:
            eta[output] = -target / (1 + np.exp(target * own))
        else:
            eta[output] = (own / total if kind == SOFTMAX else np.exp(own)) - target
