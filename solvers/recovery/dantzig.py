"""The Dantzig selector.

The simplex method runs on the coefficients and constraints of a working set of features. A point that is feasible
for all the others too, in the primal and in the dual, is optimal; otherwise they join and the stretch is run again.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from solvers.algorithms.base import Algorithm
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import EPSILON, Floats, Indices, Matrix, Vector
from solvers.errors import ProblemError
from solvers.methods.sparse_recovery import LARGEST_SUPPORT
from solvers.path import Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.recovery.gram import squared_error_terms, strongest
from solvers.recovery.simplex import DUAL, PRIMAL, follow
from solvers.sample import Sample
from solvers.selection.grid import geometric_grid

_FEW_FEATURES = 500


class Dantzig(Algorithm):
    def __init__(self) -> None:
        # For each lambda, the features of its basis and their signs.
        self._bases: WeakKeyDictionary[Sample, dict[float, tuple[Indices, Matrix]]] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """Stops short of large models, which take most of the pivots. The lasso tells cheaply where they begin."""
        grid = geometric_grid(sample, float(np.abs(_correlations(sample, sample.null_eta)).max()), 2.0, length)
        rows, done = len(sample.rows), 0
        most = min(max(rows // 2, 200), 500)
        if most < min(rows, sample.design.feature_count):
            probes = np.geomspace(grid[0], grid[-1], 40)
            for stretch in WorkingSet().path(sample, probes, Effort(effort.limit)):
                if (large := stretch.used().sum(axis=1) > most).any():
                    return np.asarray(grid[0] * (probes[done + large.argmax()] / grid[0]) ** np.linspace(0, 1, length))
                done += len(stretch)
        return grid

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        kept = self._bases[sample] = {}
        for features, strengths, bases, points in _stretches(sample, lambdas, effort):
            for strength, basis in zip(strengths.tolist(), bases, strict=True):
                used = basis.any(axis=0)
                kept[strength] = features[used], basis[:, used]
            yield _model(sample, features, points[:, PRIMAL])

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """Solves the basis again with residuals from the rows, which have the digits that the Gram matrix lacks."""
        features, basis = self._bases[sample][strength]
        members, tight = np.flatnonzero(basis[PRIMAL]), np.flatnonzero(basis[DUAL])
        point = np.zeros(basis.shape)
        if len(members):
            gram, products = squared_error_terms(sample, features)
            factors = lu_factor(gram[np.ix_(tight, members)])
            correlations, pressure = products, np.zeros(len(features))
            columns, means = sample.columns(features)
            for _ in range(3):
                point[PRIMAL, members] += lu_solve(factors, (correlations - strength * basis[DUAL])[tight])
                point[DUAL, tight] += lu_solve(factors, (basis[PRIMAL] - pressure)[members], trans=1)
                responses = _responses(sample, point @ columns - (point @ means)[:, None])
                correlations, pressure = responses @ columns.T - responses.sum(axis=1)[:, None] * means
        lengths = np.sqrt(sample.mean_squares)
        # At a degenerate vertex some members are zero, but for rounding.
        sizes = np.abs(point[PRIMAL]) * lengths[features]
        point[PRIMAL, sizes < 1e-13 * sizes.max(initial=0)] = 0
        model = _model(sample, features, point[None, PRIMAL])
        (correlations, pressure), (u, z) = _levels(sample, features, point[None])[0], point
        objective = float(np.abs(u).sum())
        rounding = 200 * EPSILON * lengths * (sizes.sum() + np.sqrt(sample.null_excess))
        if (np.abs(correlations) > strength * (1 + max(tolerance, 1e-9)) + rounding).any():
            return Solution(model, objective, sample.predict(model)[0], converged=False)
        bound = correlations[features] @ z - strength * np.abs(z).sum() + pressure[features] @ u
        gap = max(objective - max(float(bound / max(np.abs(pressure).max(), 1)), 0.0), 0.0)
        return Solution(model, objective, sample.predict(model)[0], gap <= tolerance * objective, gap)

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float:
        """Near y the fit is an oblique projection on the chosen features, whose trace is their number."""
        return float(np.count_nonzero(model.coefficients))


def _stretches(sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[tuple[Indices, Vector, Floats, Floats]]:
    """A working set, some lambdas, and the basis and point of each."""
    count = sample.design.feature_count
    if count <= _FEW_FEATURES or (sample.moments.covariance is not None and count <= LARGEST_SUPPORT):
        features = np.arange(count)
        gram, products = squared_error_terms(sample, features)
        yield features, lambdas, *follow(gram, products, np.zeros((2, count)), np.abs(products).max(), lambdas, effort)
        return
    basis, closeness = np.zeros((2, count)), np.abs(_correlations(sample, sample.null_eta))
    top = reached = float(closeness.max())
    working = np.zeros(count, bool)
    while len(lambdas):
        size = int(np.count_nonzero(basis[PRIMAL]))
        if size > LARGEST_SUPPORT:
            message = (
                f"The Dantzig selector holds at most {LARGEST_SUPPORT:,} features. Use larger lambdas, or `lasso`."
            )
            raise ProblemError("lambda", message)
        # A working set is only a good guess nearby, so a long way down takes several strides.
        stride = 0.6 * reached if reached > 1e-4 * top else 0.0
        wanted = np.count_nonzero(lambdas[:12] >= stride)
        batch = lambdas[:wanted] if wanted else np.array([stride])
        working[strongest(closeness, 200 + 3 * size)] = True
        features = np.flatnonzero(working | basis.any(axis=0))
        gram, products = squared_error_terms(sample, features)
        bases, points = follow(gram, products, basis[:, features], reached, batch, effort)
        levels = np.abs(_levels(sample, features, points))
        shares = np.maximum(levels[:, PRIMAL] / np.maximum(batch, 1e-12 * reached + 1e-300)[:, None], levels[:, DUAL])
        outside = shares.copy()
        outside[:, features] = 0
        clear = outside.max(axis=1) <= 1 + 1e-10
        passed = len(batch) if clear.all() else int(clear.argmin())
        if not passed:
            closeness = outside.max(axis=0)
            continue
        if wanted:
            yield features, batch[:passed], bases[:passed], points[:passed]
            lambdas = lambdas[passed:]
        working[:] = basis[:] = 0
        basis[:, features], reached = bases[passed - 1], min(reached, batch[passed - 1])
        closeness = shares[passed - 1 :].max(axis=0)


def _model(sample: Sample, features: Indices, u: Matrix) -> Stretch:
    return sample.to_stretch(features, u[:, None], np.tile(sample.null_intercepts, (len(u), 1)))


def _correlations(sample: Sample, eta: Matrix) -> Vector:
    return sample.correlate(2 * sample.weights * (sample.y - eta)[0])


def _responses(sample: Sample, fitted: Floats) -> Floats:
    """From Xu and Xz, the rows' values whose products with the features are c − Gu and Gz."""
    fitted[..., PRIMAL, :] = (sample.y - sample.null_eta)[0] - fitted[..., PRIMAL, :]
    return np.asarray(2 * sample.weights * fitted)


def _levels(sample: Sample, features: Indices, points: Floats) -> Floats:
    """c − Gu and Gz at each point, for every feature."""
    used = points.any(axis=(0, 1))
    columns, means = sample.columns(features[used])
    flat = points[..., used].reshape(2 * len(points), -1)
    fitted = flat @ columns - (flat @ means)[:, None]
    return sample.correlate(_responses(sample, fitted.reshape(len(points), 2, -1)))
