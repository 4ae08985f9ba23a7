"""Criteria for the squared loss under a quadratic penalty. Each takes one lambda's figures, or arrays of them."""

import numpy as np

from solvers.arrays import Floats, Vector

_TINY = 1e-300


def l_curve(strength: Floats, mean_loss: Floats, penalty: Floats, penalty_slope: Floats) -> Floats:
    """Minus the curvature of the penalty's norm against the residual's, on log scales: least at the corner.

    `penalty_slope` is the derivative of R(u) in lambda. Infinite where the curve has no such point.
    """
    with np.errstate(all="ignore"):
        balance, decay = strength * penalty / mean_loss, -strength * penalty_slope / penalty
        curvature = 2 * balance * (1 - decay * (1 + balance)) / (decay * (1 + balance**2) ** 1.5)
    # A flat target has no curve at all, and every lambda ties.
    return np.where(np.isfinite(curvature), -curvature, np.where(penalty == 0, 0.0, np.inf))


def noise_variance(objective: Floats, rows: int, flat_count: int) -> Floats:
    """The σ² of greatest evidence, for a row of average weight. `flat_count` directions are unpenalised."""
    return np.asarray(np.maximum(rows * objective / max(rows - flat_count, 1), _TINY))


def log_evidence(
    objective: Floats, log_volume: Floats, weights: Vector, flat_count: int, variance: Floats | None = None
) -> Floats:
    """The log density of the part of the target that the unpenalised directions cannot explain.

    Row i has noise σ² / (n vᵢ), and the prior is exp(−n lambda R(u) / 2σ²). `log_volume` is Σ log(1 + s / lambda) over
    the eigenvalues s of XᵀVX relative to R, once the unpenalised directions are projected out. `weights` sum to 1.
    """
    rows = len(weights)
    variance = noise_variance(objective, rows, flat_count) if variance is None else variance
    normaliser = (rows - flat_count) * np.log(2 * np.pi * variance) - np.log(rows * weights).sum()
    return np.asarray(-(normaliser + log_volume + rows * objective / variance) / 2)
