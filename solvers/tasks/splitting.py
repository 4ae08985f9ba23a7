"""Douglas–Rachford splitting with Anderson mixing: the minimiser for a norm that ties the tasks together.

Each step solves with every task's block exactly, so correlated features, which stall gradient steps, cost it little.
"""

from collections.abc import Callable

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.tasks.hessian import TaskHessian
from solvers.tasks.linear_systems import TaskMinimiser
from solvers.tasks.mixing import Mixer

_STEPS_PER_SHIFT = 40
_OVER_RELAXATION = 1.5


class Splitting(TaskMinimiser):
    def __init__(self, hessian: TaskHessian, prox: Callable[[Matrix, float], Matrix], effort: Effort) -> None:
        super().__init__(hessian, effort)
        self._prox = prox
        # The last two solutions of the path: lambda, then the point stacked on the loss's downhill gradient.
        self._trail: list[tuple[float, Floats]] = []

    def _solve(self, starts: Floats, pulls: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Floats:
        hessian, points = self._hessian, np.empty((len(lambdas), *starts.shape[1:]))
        if len(starts) > 1 or not (self._trail and np.array_equal(self._trail[-1][1][0], starts[0])):
            self._trail = []
        for index, strength in enumerate(lambdas.tolist()):
            if self._trail and len(starts) == 1 and strength < self._trail[-1][0]:
                guess = self._extrapolate(strength)
            else:
                start = starts[index % len(starts)][None]
                guess = np.vstack([start, hessian.expand(pulls[index] - hessian.values * hessian.project(start))])
                self._trail = []
            solved = self._descend(guess, pulls[index], strength, slacks[index])
            points[index], self._trail = solved[0], [*self._trail[-1:], (strength, solved)]
        return points

    def _extrapolate(self, strength: float) -> Floats:
        (earlier, first), (later, last) = self._trail[0], self._trail[-1]
        if earlier == later:
            return np.stack([last[0], last[1] * (strength / later)])
        return np.asarray(last + min((later - strength) / (earlier - later), 2) * (last - first))

    def _descend(self, guess: Floats, pulls: Vector, strength: float, slack: float) -> Floats:
        hessian, (point, push), typical = self._hessian, guess, self._hessian.typical
        shift, enough = 0.0, None
        for step in range(self._effort.limit):
            checkpoint()
            if step % _STEPS_PER_SHIFT == 0:
                ratio = _curvature_ratio(point, push, typical)
                # The steps are quickest with a shift between the two curvatures.
                better = typical * ratio**0.6
                if not better / 2 < shift < better * 2:
                    shift, state, mixer = better, point + push / better, Mixer()
                    inverses = 1 / (hessian.values + shift)
            point = self._prox(state, strength / shift)
            outside = state - point
            reflected = (point - outside)[None]
            move = hessian.expand((pulls - hessian.values * hessian.project(reflected)) * inverses)[0] - outside
            push, length = shift * outside, float(np.vdot(move, move))
            gain = (shift + typical) * length
            if enough is None:
                # Only rounding ends it early: on collinear features the first move says nothing of what is to gain.
                enough = 1e-30 * (shift + typical) * float(np.vdot(state, state))
            self._effort.steps += 1
            # Where the penalty is nearly flat, or the steps have been many, a short move can leave much to gain.
            if gain <= max(enough, slack * ratio / (2 + (step / 3) ** 2)):
                break
            state = mixer.next(state + _OVER_RELAXATION * move, move.ravel())
        return np.stack([point, push])


def _curvature_ratio(point: Matrix, push: Matrix, typical: float) -> float:
    """The penalty's curvature, which is about its gradient's length over the point's, beside the loss's."""
    size = float(np.linalg.norm(point))
    ratio = float(np.linalg.norm(push)) / (size * typical) if size else 1.0
    return min(max(ratio, 1e-10), 1.0)
