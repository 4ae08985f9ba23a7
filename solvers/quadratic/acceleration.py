"""Speeding up, and stopping, an iteration that converges linearly."""

from itertools import pairwise

import numpy as np

from solvers.arrays import Vector

HISTORY = 5


def extrapolate(iterates: list[Vector]) -> Vector:
    """Anderson's estimate of the limit: the affine combination of the iterates whose steps cancel best."""
    stacked = np.stack(iterates)
    steps = np.diff(stacked, axis=0)
    products = steps @ steps.T
    products.flat[:: len(steps) + 1] += 1e-12 * products.trace() + 1e-300
    shares = np.linalg.solve(products / products.trace(), np.ones(len(steps)))
    return np.asarray(shares / shares.sum() @ stacked[1:])


def remaining(gains: list[float]) -> float:
    """What is left to gain, if each step gains a fixed share of the one before. The slowest recent share counts."""
    if gains[-1] == 0:
        return 0.0
    share = min(max(later / earlier for earlier, later in pairwise(gains[-3:])), 0.99) if len(gains) > 2 else 0.9
    return gains[-1] * max(share / (1 - share), 1)
