"""How the penalties that are not built into the steps act on a linear model's coefficients."""

import numpy as np

from solvers.arrays import Matrix
from solvers.penalties.base import Penalty
from solvers.penalties.proximal import ProximalPenalty
from solvers.penalties.tikhonov import Tikhonov
from solvers.penalties.variation import Fused
from solvers.signals.chain import denoise


def prox(penalty: Penalty, u: Matrix, threshold: float) -> Matrix:
    """For a penalty with a kink."""
    if isinstance(penalty, ProximalPenalty):
        return penalty.prox(u, threshold)
    assert isinstance(penalty, Fused)
    halves, price = np.full(u.shape[1], 0.5), np.array([(1 - penalty.alpha) * threshold])
    flat = np.vstack([denoise(row, halves, 0.0, 0.0, price) for row in u])
    return np.asarray(flat - np.clip(flat, -penalty.alpha * threshold, penalty.alpha * threshold))


def tikhonov_gradient(penalty: Tikhonov, u: Matrix) -> Matrix:
    image, order = 2 * penalty.apply(u), penalty.order
    if penalty.operator is not None:
        return np.asarray(image @ penalty.operator)
    padded = np.zeros((len(u), u.shape[1] + order))
    padded[:, order : u.shape[1]] = image
    return np.asarray((-1) ** order * np.diff(padded, order))


def tikhonov_curvature(penalty: Tikhonov) -> float:
    """A bound on its largest second derivative."""
    if penalty.operator is None:
        return 2 * 4.0**penalty.order
    sizes = np.abs(penalty.operator)
    return 2 * float(min((sizes.sum(axis=1) @ sizes).max(), np.square(sizes).sum()))
