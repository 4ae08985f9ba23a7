"""The lasso under a kinked loss is a linear programme, and the parametric simplex method follows its path.

A vertex pairs k members, whose coefficients may be non-zero, with k tight rows, which are fitted exactly. As lambda
falls, the tight rows' slopes move in a straight line until one reaches its limit or a feature wants to come in. Then
the model moves until another row is tight or a member is zero. Each such pivot costs k², and a Newton step k³.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from scipy.linalg.blas import dger

from solvers.arrays import Indices, Matrix, Vector
from solvers.losses.bounded_slope import BoundedSlope
from solvers.quadratic.free_set import L1
from solvers.quadratic.minimiser import Effort
from solvers.robust.columns import WorkingColumns
from solvers.robust.screening import Iterate
from solvers.runtime import checkpoint
from solvers.sample import Sample

# Targets are moved by this share of a typical residual, so that no two rows tie. Models come from the true ones.
_NUDGE = 1e-7
# A rate this small beside the largest is rounding.
_ROUNDING = 1e-10
# The inverse is made afresh once it has grown by this much.
_ROOM = 100


class Pivoting:
    """Every feature has an L1 term and no other. Slopes here include their row's weight."""

    def __init__(self, sample: Sample, columns: WorkingColumns, unit: float, effort: Effort) -> None:
        self._columns, self._weights, self._unit, self._effort = columns, sample.weights, unit, effort
        self._x, self._costs = columns.x, columns.terms[L1]
        self._by_feature = self._x.T if isinstance(self._x, np.ndarray) else self._x.T.tocsr()
        limits = cast(BoundedSlope, sample.loss).slope_range(sample.y[0])
        self._low, self._high = (limit * sample.weights for limit in limits)
        self._target = columns.target + _NUDGE * unit * np.random.default_rng(0).uniform(-1, 1, len(sample.rows))
        # The sign of each row's residual and of each coefficient; 0 for a tight row and a feature that is out.
        self._sides, self._signs = np.sign(self._target), np.zeros(len(self._costs))
        self._members, self._tight = np.zeros((2, min(self._x.shape) + 1), np.int64)
        self._size = int(sample.problem.fit_intercept)
        if self._size:
            order = np.argsort(self._target)
            middle = min(
                int(np.searchsorted(np.cumsum((self._high - self._low)[order]), self._high.sum())), len(order) - 1
            )
            self._sides[order] = np.sign(np.arange(len(order)) - middle)
            self._members[0], self._tight[0] = len(self._costs) - 1, order[middle]
        self._strength = 0.0
        self._invert()
        self._strength = float(np.max(np.abs(self._pressures[:-1]) / self._costs[:-1]))

    def follow(self, lambdas: Vector, precision: float) -> Iterator[Iterate]:
        """Stops early if rounding gets the better of it."""
        for strength in lambdas.tolist():
            for _ in range(self._effort.limit):
                checkpoint()
                if not self._pivot(strength):
                    break
            if (iterate := self._checked(strength, precision)) is None:
                return
            yield iterate

    def _invert(self) -> None:
        """The inverse is members × tight rows. It has spare rows, so that BLAS can update it in place as it grows."""
        size = self._size
        square = self._x[self._tight[:size]][:, self._members[:size]]
        self._inverse, self._age = np.zeros((size + _ROOM, size + _ROOM), order="F"), 0
        self._inverse[:size, :size] = np.linalg.inv(square if isinstance(square, np.ndarray) else square.toarray())
        self._recompute()

    def _recompute(self) -> None:
        """All that follows from the vertex and lambda."""
        members, tight = self._members[: self._size], self._tight[: self._size]
        inverse, charges = self._inverse[: self._size, : self._size], (self._costs * self._signs)[members]
        self._rates = np.zeros(len(self._inverse))
        self._rates[: self._size] = charges @ inverse
        self._slopes = np.where(self._sides > 0, self._high, self._low)
        for _ in range(2):
            self._slopes[tight] += (self._strength * charges - (self._by_feature @ self._slopes)[members]) @ inverse
        self._pressures, self._u = self._by_feature @ self._slopes, self._through(self._target)
        self._residuals = self._target - self._x @ self._u

    def _through(self, target: Vector) -> Vector:
        """The coefficients that fit the tight rows."""
        size, u = self._size, np.zeros(len(self._costs))
        for _ in range(2):
            u[self._members[:size]] += self._inverse[:size, :size] @ (target - self._x @ u)[self._tight[:size]]
        return u

    def _checked(self, strength: float, precision: float) -> Iterate | None:
        self._recompute()
        u = self._through(self._columns.target)
        u[:-1] *= np.abs(u[:-1]) > 1e-11 * self._unit
        residuals, slopes = self._columns.target - self._x @ u, np.clip(self._slopes, self._low, self._high)
        losses, pressures = np.maximum(self._low * residuals, self._high * residuals), self._by_feature @ slopes
        penalty = strength * self._costs @ np.abs(u)
        gap = np.sum(losses - slopes * residuals) + abs(penalty - pressures @ u) + abs(pressures[-1]) * self._unit
        excess = max(float(np.max(np.abs(pressures[:-1]) / self._costs[:-1])) / strength - 1, 0)
        if not gap + excess * penalty <= precision * (losses.sum() + penalty):
            return None
        return Iterate(*self._columns.model(u), residuals, slopes / self._weights, 1e-4 * self._unit)

    def _pivot(self, goal: float) -> bool:
        """False once lambda is at `goal`, or no pivot is to be found."""
        if (event := self._lower_lambda(goal)) is None:
            return False
        position, side, entering = event
        if entering is not None:
            self._admit(entering, -side)
        else:
            self._sides[self._tight[position]] = side
        size, inverse = self._size, self._inverse
        members, column = self._members[:size], inverse[:, position].copy()
        step = np.zeros(len(self._costs))
        step[members] = -side * column[:size]
        change = self._x @ step
        to_row, row = _first(self._sides * self._residuals, self._sides * change, np.abs(change).max())
        to_zero, leaving = _first((self._signs * self._u)[members], -(self._signs * step)[members], np.abs(step).max())
        if (distance := min(to_row, to_zero)) == np.inf:
            return False
        self._u += distance * step
        self._residuals -= distance * change
        if to_row < to_zero:
            line = _product(inverse[:size, :size].T, _line(self._x, row, members))
            pivot = line[position]
            line[position] -= 1
        else:
            line, pivot = inverse[leaving, :size].copy(), column[leaving]
        dger(-1 / pivot, column, line, a=inverse[:, :size], overwrite_a=True)
        self._rates[:size] -= (self._costs * self._signs)[members] @ column[:size] / pivot * line
        if to_row < to_zero:
            self._tight[position], self._sides[row] = row, 0
        else:
            self._drop(leaving, position)
        self._effort.steps, self._age = self._effort.steps + 1, self._age + 1
        if self._size == len(inverse) or self._age > _ROOM + size:
            self._invert()
        return True

    def _lower_lambda(self, goal: float) -> tuple[int, float, int | None] | None:
        """The position of the row that comes loose, and its side. A feature that enters brings a row of its own."""
        tight, rates = self._tight[: self._size], self._rates[: self._size]
        spread = np.zeros(len(self._slopes))
        spread[tight] = -rates
        drift = self._by_feature @ spread
        slopes, scale = self._slopes[tight], np.abs(rates).max(initial=0)
        rooms = np.where(rates > 0, slopes - self._low[tight], self._high[tight] - slopes)
        to_limit, position = _first(rooms, np.abs(rates), scale)
        # Over this fall a pressure can only meet the limit on the side where it ends.
        fall = min(to_limit, max(self._strength - goal, 0))
        signs = np.sign(self._pressures + fall * drift)
        speeds = (signs * drift + self._costs) * (self._signs == 0)
        rooms = self._strength * self._costs - signs * self._pressures
        to_entry, feature = _first(rooms[:-1], speeds[:-1], 10 * self._costs.max())
        distance = min(fall, to_entry)
        # At the lambda that just gives the null model, rounding must not bring a feature in.
        arrived = self._strength - min(to_limit, to_entry) <= goal * (1 + 1e-11)
        self._strength = min(self._strength, goal) if arrived else self._strength - distance
        self._slopes += distance * spread
        self._pressures += distance * drift
        if arrived:
            return None
        if to_entry < to_limit:
            return self._size, -signs[feature], feature
        return position, -np.sign(rates[position]), None

    def _admit(self, feature: int, sign: float) -> None:
        """Its row says that its coefficient is zero."""
        size, inverse = self._size, self._inverse
        self._members[size], self._signs[feature] = feature, sign
        inverse[:size, size] = -_product(inverse[:size, :size], _line(self._by_feature, feature, self._tight[:size]))
        inverse[size, :size], inverse[size, size] = 0, 1
        self._size = size = size + 1
        self._rates[size - 1] = (self._costs * self._signs)[self._members[:size]] @ inverse[:size, size - 1]

    def _drop(self, leaving: int, position: int) -> None:
        inverse, last = self._inverse, self._size - 1
        self._signs[self._members[leaving]] = self._u[self._members[leaving]] = 0
        inverse[leaving], self._members[leaving] = inverse[last], self._members[last]
        inverse[:, position], self._tight[position] = inverse[:, last], self._tight[last]
        inverse[last], inverse[:, last] = 0, 0
        self._rates[position], self._size = self._rates[last], last


def _first(rooms: Vector, speeds: Vector, scale: float) -> tuple[float, int]:
    """When the first room is used up, and which it is."""
    closing = np.flatnonzero(speeds > _ROUNDING * scale)
    if not len(closing):
        return np.inf, 0
    times = rooms[closing] / speeds[closing]
    return max(float(times.min()), 0.0), int(closing[times.argmin()])


def _line(matrix: Any, row: int, columns: Indices) -> Vector:
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix[row, columns])
    line, stored = np.zeros(matrix.shape[1]), slice(*matrix.indptr[row : row + 2])
    line[matrix.indices[stored]] = matrix.data[stored]
    return line[columns]


def _product(matrix: Matrix, vector: Vector) -> Vector:
    used = np.flatnonzero(vector)
    return np.asarray(matrix[:, used] @ vector[used] if 16 * len(used) < len(vector) else matrix @ vector)
