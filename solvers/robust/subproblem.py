"""A loss of bounded slope on a working set of features."""

from typing import cast

import numpy as np
from scipy import sparse

from solvers.algorithms.restricted import PATH_PRECISION
from solvers.arrays import Matrix
from solvers.losses.bounded_slope import BoundedSlope
from solvers.quadratic.free_set import LOWER
from solvers.quadratic.minimiser import Effort
from solvers.robust.columns import WorkingColumns
from solvers.robust.dual_ascent import DualAscent
from solvers.robust.lagrangian import BASE, FEATURE_FIELDS, HIGH, LOW, RESIDUAL, ROW_FIELDS, SLOPE, WEIGHT, minimise
from solvers.robust.screening import Iterate, Subproblem
from solvers.robust.systems import system_of
from solvers.sample import Sample

# Up to this many, a Newton step is cheap even on sparse data.
_FEW_COLUMNS = 300


class SlopeSubproblem(Subproblem):
    def __init__(self, sample: Sample, columns: WorkingColumns, unit: float, effort: Effort) -> None:
        self._columns, self._unit, self._effort = columns, unit, effort
        self._loss = loss = cast(BoundedSlope, sample.loss)
        self._target, self._system = columns.target, system_of(columns.x)
        self._rows = np.zeros((ROW_FIELDS, len(sample.rows)))
        self._rows[WEIGHT], (self._rows[LOW], self._rows[HIGH]) = sample.weights, loss.slope_range(sample.y[0])
        limits = np.abs(self._rows[LOW : HIGH + 1])
        self._least_limit, self._strength = limits.min(where=limits > 0, initial=np.inf), 0.0
        l1, l2, lower, upper = columns.terms
        self._kinked = (l1 > 0) & (lower <= 0) & (upper >= 0)
        ascends = sparse.issparse(columns.x) and len(l2) > _FEW_COLUMNS and l2[:-1].all()
        self._ascent = DualAscent(columns.x, columns.target, loss.softness, unit, effort) if ascends else None

    def solve(self, strength: float, start: Iterate, precision: float) -> Iterate:
        x, rows, unit = self._system.x, self._rows, self._unit
        features = np.empty((FEATURE_FIELDS, x.shape[1]))
        features[:BASE], features[BASE] = self._columns.terms, self._columns.coordinates(start.u, start.intercept)
        features[:LOWER] *= strength
        rows[SLOPE] = start.slopes
        if strength < self._strength and np.abs(start.slopes).max() < self._least_limit:
            # No row presses on its limit, so the model fits every row and the slopes fall in step with lambda.
            rows[SLOPE] *= strength / self._strength
        self._strength = strength
        rows[RESIDUAL] = before = self._target - x @ features[BASE]
        ascended = self._ascent is not None and self._ascent.minimise(rows, features, precision)
        # A certificate needs slopes that balance to the last digits, which takes a Newton step.
        finished = ascended and precision >= PATH_PRECISION
        if not finished and not self._solve_near_the_kink(features, start.reach, precision):
            minimise(self._system, rows, features, self._loss.softness, unit, start.reach, precision, self._effort)
        # Ties can leave a coefficient on the very edge of its kink, where it only tends to zero.
        features[BASE, self._kinked & (np.abs(features[BASE]) < 0.1 * precision * unit)] = 0
        reach = max(float(np.abs(rows[RESIDUAL] - before) @ rows[WEIGHT]), start.reach / 4, 1e-4 * unit)
        return Iterate(*self._columns.model(features[BASE]), rows[RESIDUAL].copy(), rows[SLOPE].copy(), reach)

    def _solve_near_the_kink(self, features: Matrix, reach: float, precision: float) -> bool:
        """Merges the rows far from their kink into one, which changes nothing while none of them crosses it."""
        x, rows = self._system.x, self._rows
        least = 4 * x.shape[1] + 100
        if self._loss.softness or len(self._target) < max(3 * least, 1500) or sparse.issparse(x):
            return False
        distances = np.abs(rows[RESIDUAL])
        near = distances <= max(4 * reach, np.partition(distances, least)[least])
        while 2 * np.count_nonzero(near) < len(near):
            slopes = np.where(rows[RESIDUAL] > 0, rows[HIGH], rows[LOW])
            shares = slopes * rows[WEIGHT] * ~near
            listed, total = np.append(np.flatnonzero(near), 0), np.abs(shares).sum() + 1e-300
            few, some = x.take(listed, axis=0), rows.take(listed, axis=1)
            few[-1] = self._system.correlate(shares) / total
            some[: SLOPE + 1, -1] = shares @ rows[RESIDUAL] / total, total, 0, 1, 1
            minimise(system_of(few), some, features, 0.0, self._unit, reach, precision, self._effort)
            slopes *= some[SLOPE, -1]
            slopes[near] = some[SLOPE, :-1]
            residuals = self._target - x @ features[BASE]
            crossed = ~near & (residuals * rows[RESIDUAL] < 0)
            rows[RESIDUAL], rows[SLOPE] = residuals, slopes
            if not crossed.any():
                return True
            near |= crossed | (np.abs(residuals) < 2 * np.abs(residuals[crossed]).max())
        return False
