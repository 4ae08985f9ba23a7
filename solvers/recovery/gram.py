"""Quadratics on some of the features, and ranking the rest."""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.losses.base import Curvature
from solvers.quadratic.hessian import ColumnHessian
from solvers.recovery.swaps import DEPENDENT
from solvers.sample import Sample


def squared_error_terms(sample: Sample, features: Indices) -> tuple[Matrix, Vector]:
    """What `Sample.gram` gives, for these features, whether or not the covariances are known."""
    if sample.moments.covariance is not None:
        gram, products = sample.gram()
        return (
            (gram, products) if len(features) == len(gram) else (gram[np.ix_(features, features)], products[features])
        )
    columns, _ = sample.columns(features)
    weights = 2 * sample.weights
    centre = sample.problem.fit_intercept and not isinstance(columns, np.ndarray)
    gram = ColumnHessian(columns, Curvature(weights[None]), centre).gram
    return gram, columns @ (weights * (sample.y - sample.null_eta)[0])


def strongest(scores: Vector, count: int) -> Indices:
    """The positions of the highest scores, in no order."""
    return np.argpartition(scores, -count)[-count:] if count < len(scores) else np.arange(len(scores))


def swap_gains(rows: Matrix, members: Indices, u: Vector, variances: Vector, covariances: Vector) -> Matrix:
    """How far a quadratic falls from its minimum `u` on the members, when one leaves and another feature enters.

    `rows` are the members' rows of its matrix, `variances` that matrix's diagonal, and `covariances` half the
    downhill gradient. The result is leaving × entering, with a last row for entering alone.
    """
    own = rows[:, members]
    own.flat[:: len(own) + 1] *= 1 + 1e-13
    inverse = np.linalg.inv(own)
    slopes, shares = np.zeros((len(rows) + 1, len(variances))), np.append(1 / inverse.diagonal(), 0)[:, None]
    np.matmul(inverse, rows, out=slopes[:-1])
    left = variances - np.einsum("kj,kj->j", slopes[:-1], rows) + shares * slopes**2
    values = np.append(u, 0)[:, None]
    independent = left > DEPENDENT * variances
    independent[:, members] = False
    gains = np.full(left.shape, -np.inf)
    np.divide((covariances + shares * values * slopes) ** 2, left, out=gains, where=independent)
    return np.asarray(gains - shares * values**2)
