"""Coordinate descent for the elastic net, on the columns themselves: for sparse data and huge supports."""

import numpy as np

from solvers.arrays import Indices, Matrix, SmallIndices, Vector
from solvers.compiled import in_place_kernel, inlined
from solvers.quadratic.acceleration import HISTORY, extrapolate, remaining
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER
from solvers.quadratic.hessian import ColumnHessian
from solvers.quadratic.minimiser import Effort, IterativeMinimiser
from solvers.runtime import checkpoint


class CoordinateDescent(IterativeMinimiser):
    def __init__(self, hessian: ColumnHessian, terms: Matrix, effort: Effort) -> None:
        columns, (own, coupling) = hessian.columns, hessian.curvature
        if hessian.sparse:
            # SciPy sorts in place when it sees fit, which would part the values from this copy of their rows.
            columns.sort_indices()
            storage = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32), columns.data
        else:
            storage = np.arange(len(columns) + 1) * hessian.row_count, np.empty(0, np.uint32), columns.ravel()
        coupling = np.empty((len(own), 0)) if coupling is None else coupling
        self._matrix = (*storage, own, coupling, np.ascontiguousarray(hessian.intercept_rows.T))
        self._hessian, self._terms, self._effort = hessian, terms, effort
        self._everything = np.flatnonzero(hessian.diagonal > 0)

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        np.clip(point, self._terms[LOWER], self._terms[UPPER], out=point)
        response = self._response(point - anchor)
        sweeps, gained = 0, 0.0

        def sweep(coordinates: Indices) -> float:
            nonlocal sweeps, gained
            checkpoint()
            gain = _sweep(
                *self._matrix, *response, self._hessian.diagonal, self._terms, strength, gradient, coordinates, point
            )
            sweeps, gained = sweeps + 1, gained + gain
            return gain

        settled = False
        while sweeps < self._effort.limit:
            gains = [sweep(self._everything)]
            if gains[0] == 0 or (settled and gains[0] <= max(slack, share * gained) / 4):
                break
            moving = self._everything[point[self._everything] != 0]
            iterates, settled = [point[moving]], False
            while not settled and sweeps < self._effort.limit:
                gains.append(sweep(moving))
                iterates.append(point[moving])
                settled = remaining(gains) <= max(slack, share * gained)
                if not settled and len(iterates) > HISTORY:
                    response = self._leap(anchor, gradient, point, strength, moving, iterates, response)
                    iterates = [point[moving]]
            if share:
                # The next Newton step will look at the other coefficients again.
                break
        self._effort.steps += sweeps

    def _leap(
        self,
        anchor: Vector,
        gradient: Vector,
        point: Vector,
        strength: float,
        moving: Indices,
        iterates: list[Vector],
        response: tuple[Matrix, Vector, Vector],
    ) -> tuple[Matrix, Vector, Vector]:
        """Moves `point` to where the iterates are heading, if that is better. Returns its response."""
        l1, l2, lower, upper = self._terms[:, moving]
        old = iterates[-1]
        new = np.clip(extrapolate(iterates), lower, upper)
        new[(new * old <= 0) & (l1 > 0)] = 0
        change = np.zeros(len(point))
        change[moving] = new - old
        own, coupled, centred = shift = self._response(change)
        curvature = self._hessian.curvature.diagonal
        rise = gradient[moving] @ (new - old) + strength * (l1 @ (np.abs(new) - np.abs(old)) + l2 @ (new**2 - old**2))
        rise += np.vdot(own / (curvature + 1e-300), response[0] + own / 2)
        rise -= coupled @ (response[1] + coupled / 2) + centred @ (response[2] + centred / 2)
        if not rise < 0:
            return response
        point[moving] = new
        return response[0] + shift[0], response[1] + shift[1], response[2] + shift[2]

    def _response(self, change: Vector) -> tuple[Matrix, Vector, Vector]:
        """What a change does to the three terms of the Hessian: each row's own, its coupling, and the intercepts."""
        hessian = self._hessian
        response = (
            np.zeros(hessian.curvature.diagonal.shape),
            np.zeros(len(self._matrix[4].T)),
            np.zeros(hessian.outputs),
        )
        _respond(*self._matrix, *response, change)
        return response


@inlined
def _add_column(
    rows: SmallIndices,
    values: Vector,
    first: np.uint64,
    end: np.uint64,
    multiple: float,
    weights: Vector,
    target: Vector,
) -> None:
    """Dense columns list no rows. Positions are unsigned, which spares a test for negative ones."""
    if len(rows):
        for entry in range(first, end):
            target[rows[entry]] += multiple * values[entry] * weights[rows[entry]]
    else:
        for row in range(end - first):
            target[row] += multiple * values[first + row] * weights[row]


@inlined
def _move(
    starts: Indices, rows: SmallIndices, values: Vector, own: Vector, coupling: Vector, intercept_columns: Matrix,
    response: Vector, coupled: Vector, centred: Vector, coordinate: int, feature: int, change: float,
) -> None:  # fmt: skip
    first, end = np.uint64(starts[feature]), np.uint64(starts[feature + 1])
    _add_column(rows, values, first, end, change, own, response)
    if len(coupled):
        _add_column(rows, values, first, end, change, coupling, coupled)
    for other in range(len(centred)):
        centred[other] += change * intercept_columns[coordinate, other]


@in_place_kernel
def _respond(
    starts: Indices, rows: SmallIndices, values: Vector, own: Matrix, coupling: Matrix, intercept_columns: Matrix,
    response: Matrix, coupled: Vector, centred: Vector, change: Vector,
) -> None:  # fmt: skip
    count = len(starts) - 1
    for output in range(len(own)):
        for feature in range(count):
            coordinate = output * count + feature
            if change[coordinate] != 0:
                _move(
                    starts, rows, values, own[output], coupling[output], intercept_columns, response[output], coupled,
                    centred, coordinate, feature, change[coordinate],
                )  # fmt: skip


@in_place_kernel
def _sweep(
    starts: Indices, rows: SmallIndices, values: Vector, own: Matrix, coupling: Matrix, intercept_columns: Matrix,
    response: Matrix, coupled: Vector, centred: Vector, diagonal: Vector, terms: Matrix, strength: float,
    gradient: Vector, coordinates: Indices, point: Vector,
) -> float:  # fmt: skip
    """Minimises over each of the sorted coordinates in turn. Returns the least that the objective has fallen."""
    gain, output, count = 0.0, 0, len(starts) - 1
    for coordinate in coordinates:
        while coordinate >= (output + 1) * count:
            output += 1
        feature = coordinate - output * count
        first, end = np.uint64(starts[feature]), np.uint64(starts[feature + 1])
        slope, current, shares = gradient[coordinate], response[output], coupling[output]
        if len(coupled):
            for entry in range(first, end):
                row = np.uint64(rows[entry]) if len(rows) else entry - first
                slope += values[entry] * (current[row] - shares[row] * coupled[row])
        elif len(rows):
            for entry in range(first, end):
                slope += values[entry] * current[rows[entry]]
        else:
            for step in range(end - first):
                slope += values[first + step] * current[step]
        for other in range(len(centred)):
            slope -= intercept_columns[coordinate, other] * centred[other]
        old = point[coordinate]
        pull = diagonal[coordinate] * old - slope
        curvature = diagonal[coordinate] + 2 * strength * terms[L2, coordinate]
        size = max(abs(pull) - strength * terms[L1, coordinate], 0.0) / curvature
        new = min(max(size if pull > 0 else 0.0 - size, terms[LOWER, coordinate]), terms[UPPER, coordinate])
        if new != old:
            point[coordinate] = new
            gain += curvature * (new - old) ** 2 / 2
            _move(
                starts, rows, values, own[output], shares, intercept_columns, current, coupled, centred, coordinate,
                feature, new - old,
            )  # fmt: skip
    return gain
