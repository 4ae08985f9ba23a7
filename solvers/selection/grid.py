"""The lambdas to try."""

from typing import cast

import numpy as np

from solvers.arrays import Vector
from solvers.penalties.base import ConvexPenalty
from solvers.sample import Sample


def geometric_grid(sample: Sample, null_lambda: float, curvature: float, length: int) -> Vector:
    """Runs down from `null_lambda`, the smallest that gives the null model (0 if there is none).

    A ridge term has other units than a kink, so it sets its own range: from where it swamps the loss's `curvature`
    to where it is lost beside it.
    """
    count = sample.design.feature_count
    tall = sample.row_count > count
    penalty = cast(ConvexPenalty, sample.penalty)
    ridge = penalty.ridge_weights(count)
    shrunk = (ridge > 0) & ~sample.constant
    balances = curvature / 2 * sample.mean_squares[shrunk] / ridge[shrunk]
    top, bottom = null_lambda, null_lambda * (1e-4 if tall else 1e-2)
    # One nearly free feature lifts the top far above where the others enter.
    bottom *= min(1.0, 10 * penalty.lightest_share())
    if len(balances) and null_lambda:
        bottom = min(bottom, balances.min() * (1e-3 if tall else 1e-1))
    elif len(balances):
        top, bottom = 100 * balances.sum(), balances.min() * (1e-6 if tall else 1e-4)
    elif not null_lambda:
        top, bottom = 1.0, 1e-2
    return np.asarray(top * (bottom / top) ** (np.arange(length) / max(length - 1, 1)))
