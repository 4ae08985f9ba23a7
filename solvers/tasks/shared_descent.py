"""The multitask lasso where every task has the same Hessian: descent feature by feature, each in closed form.

Features go in panels. A matrix product brings a whole panel's gradients up to date, which is where the time goes.
"""

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.compiled import kernel
from solvers.quadratic.hessian import ColumnHessian
from solvers.quadratic.minimiser import Effort, IterativeMinimiser
from solvers.runtime import checkpoint
from solvers.tasks.mixing import Mixer

_PANEL = 32
# Up to this many coefficients, Newton steps on the whole Hessian are quicker.
_FEW = 100


def suits_shared_descent(hessian: ColumnHessian) -> bool:
    own, coupling = hessian.curvature
    return hessian.size > _FEW and not hessian.sparse and coupling is None and bool((own == own[0]).all())


class SharedDescent(IterativeMinimiser):
    """Works on features × tasks. The gradient's change is `rows` times a response, which each sweep keeps up."""

    def __init__(self, hessian: ColumnHessian, effort: Effort) -> None:
        self._effort, self._tasks = effort, hessian.outputs
        curvature, count = hessian.curvature.diagonal[0], len(hessian.columns)
        root = hessian.columns - (hessian.intercept_rows[0, :count] / np.sqrt(curvature.sum()))[:, None]
        root *= np.sqrt(curvature)
        self._factored = count > hessian.row_count
        self._rows = root if self._factored else root @ root.T
        self._panels = np.zeros((count, _PANEL))
        for first in range(0, count, _PANEL):
            own = root[first : first + _PANEL]
            self._panels[first : first + _PANEL, : len(own)] = own @ own.T

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        start, slope, u = (np.ascontiguousarray(flat.reshape(self._tasks, -1).T) for flat in (anchor, gradient, point))
        count, mixer = len(u), Mixer()
        state = np.vstack([u, self._rows.T @ (u - start) if self._factored else u - start])
        for sweep in range(1, self._effort.limit + 1):
            checkpoint()
            move = np.empty_like(u)
            u = state[:count]
            gain = _sweep(self._rows, self._panels, self._factored, slope, strength, u, state[count:], move)
            self._effort.steps += 1
            # The more sweeps it has taken, the more is left behind a small gain.
            if gain * sweep**2 <= slack or np.vdot(move, move) <= 1e-30 * np.vdot(u, u):
                break
            state = mixer.next(state, move.ravel())
        point[:] = u.T.ravel()


@kernel
def _sweep(
    rows: Matrix,
    panels: Matrix,
    factored: bool,
    slope: Matrix,
    strength: float,
    u: Matrix,
    response: Matrix,
    move: Matrix,
) -> float:
    """Updates `u` and `response`, fills `move`, and returns a lower bound on the fall of the objective."""
    gain, tasks = 0.0, u.shape[1]
    for first in range(0, len(u), _PANEL):
        end = min(first + _PANEL, len(u))
        changes = np.dot(rows[first:end], response)
        for feature in range(first, end):
            own, step, target = u[feature], move[feature], changes[feature - first]
            bend, size, length = panels[feature, feature - first], 0.0, 0.0
            for task in range(tasks):
                target[task] = bend * own[task] - slope[feature, task] - target[task]
                size += target[task] ** 2
            multiple = (1 - strength / np.sqrt(size)) / bend if size > strength**2 and bend > 0 else 0.0
            for task in range(tasks):
                step[task] = multiple * target[task] - own[task]
                own[task] = multiple * target[task]
                length += step[task] ** 2
            gain += bend * length / 2
            if length > 0:
                for later in range(feature - first + 1, end - first):
                    overlap, change = panels[feature, later], changes[later]
                    for task in range(tasks):
                        change[task] += overlap * step[task]
        added = np.dot(rows[first:end].T, move[first:end]) if factored else move[first:end]
        for row in range(len(added)):
            for task in range(tasks):
                response[row + (0 if factored else first), task] += added[row, task]
    return gain
