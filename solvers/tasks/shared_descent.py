"""The multitask lasso where every task has the same Hessian: descent feature by feature, each in closed form.

Features go in panels. A matrix product brings a whole panel's gradients up to date, which is where the time goes.
"""

import numpy as np

from solvers.arrays import Matrix, Vector, blocks
from solvers.compiled import in_place_kernel
from solvers.quadratic.hessian import ColumnHessian
from solvers.quadratic.minimiser import Effort, IterativeMinimiser
from solvers.runtime import checkpoint
from solvers.tasks.mixing import Mixer

_PANEL = 48
# Up to this many coefficients, Newton steps on the whole Hessian are quicker.
_FEW = 100


def suits_shared_descent(hessian: ColumnHessian) -> bool:
    own, coupling = hessian.curvature
    return hessian.size > _FEW and not hessian.sparse and coupling is None and bool((own == own[0]).all())


class SharedDescent(IterativeMinimiser):
    """Works on features × tasks. The gradient's change from the anchor is `rows` times a response.

    `rows` is the Gram matrix, or with more features than rows its factor. That may be in single precision: its
    rounding is then a small share of each change, and cannot make the Hessian indefinite.
    """

    def __init__(self, hessian: ColumnHessian, effort: Effort) -> None:
        self._effort, self._tasks = effort, hessian.outputs
        curvature, count = hessian.curvature.diagonal[0], len(hessian.columns)
        root = hessian.columns - (hessian.intercept_rows[0, :count] / np.sqrt(curvature.sum()))[:, None]
        root *= np.sqrt(curvature)
        self._panels = [(panel, root[panel] @ root[panel].T) for panel in blocks(count, _PANEL)]
        squares = np.concatenate([gram.diagonal() for _, gram in self._panels])
        in_range = squares.max() < 1e12 and squares.min(where=squares > 0, initial=1) > 1e-12
        self._factored = count > hessian.row_count
        self._rows = root.astype(np.float32 if in_range else np.float64) if self._factored else root @ root.T
        # The last two lambdas with their solutions, which carry the path's direction from one batch to the next.
        self._trail: list[tuple[float, Vector]] = []

    def limit_guess(self, guess: Vector, last: Vector) -> Vector:
        by_task = guess.reshape(self._tasks, -1)
        return np.asarray(by_task * (np.einsum("tj,tj->j", by_task, last.reshape(by_task.shape)) > 0)).ravel()

    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        if self._trail and strength >= self._trail[-1][0]:
            self._trail = []
        if len(self._trail) == 2:
            (earlier, first), (later, last) = self._trail
            point[:] = self.limit_guess(last + min((later - strength) / (earlier - later), 1) * (last - first), last)
        # In these units the changes stay in the range of single precision, whatever the target's.
        unit, dtype = float(np.abs(gradient).max()) or 1.0, self._rows.dtype
        start, slope, u = (
            np.divide(flat.reshape(self._tasks, -1).T, unit, order="C") for flat in (anchor, gradient, point)
        )
        count, mixer, move = len(u), Mixer(), np.empty_like(u)
        state = np.vstack([u, self._rows.T @ (u - start).astype(dtype) if self._factored else u - start])
        rounding, travelled = 1e-30 * np.vdot(u, u), np.square(u - start).sum()
        for sweep in range(1, self._effort.limit + 1):
            checkpoint()
            u = state[:count]
            gain = self._sweep(slope, strength / unit, u, state[count:], move) * unit**2
            self._effort.steps += 1
            length = np.vdot(move, move)
            travelled += length
            lost_in_rounding = length <= rounding + (8 * np.finfo(dtype).eps) ** 2 * travelled
            # The more sweeps it has taken, the more is left behind a small gain.
            if lost_in_rounding or gain * max(1, (sweep / 4) ** 3) <= slack:
                break
            state = mixer.next(state, move.ravel())
        np.multiply(u.T, unit, out=point.reshape(self._tasks, -1))
        self._trail = [*self._trail[-1:], (strength, point.copy())]

    def _sweep(self, slope: Matrix, strength: float, u: Matrix, response: Matrix, move: Matrix) -> float:
        """Updates `u` and `response`, fills `move`, and returns a lower bound on the fall of the objective."""
        gain, current = 0.0, response.astype(self._rows.dtype)
        for panel, gram in self._panels:
            rows = self._rows[panel]
            gained = _sweep_panel(gram, slope[panel] + rows @ current, strength, u[panel], move[panel])
            if gained and self._factored:
                current += rows.T @ move[panel].astype(current.dtype)
            elif gained:
                current[panel] += move[panel]
            gain += gained
        response[:] = current
        return gain


@in_place_kernel
def _sweep_panel(gram: Matrix, slope: Matrix, strength: float, u: Matrix, move: Matrix) -> float:
    gain, tasks = 0.0, u.shape[1]
    for feature in range(len(u)):
        bend, size, length = gram[feature, feature], 0.0, 0.0
        for task in range(tasks):
            size += (bend * u[feature, task] - slope[feature, task]) ** 2
        multiple = (1 - strength / np.sqrt(size)) / bend if size > strength**2 and bend > 0 else 0.0
        for task in range(tasks):
            new = multiple * (bend * u[feature, task] - slope[feature, task])
            move[feature, task], u[feature, task] = new - u[feature, task], new
            length += move[feature, task] ** 2
        gain += bend * length / 2
        if length > 0:
            step = move[feature]
            for later in range(feature + 1, len(u)):
                overlap, own = gram[feature, later], slope[later]
                for task in range(tasks):
                    own[task] += overlap * step[task]
    return gain
