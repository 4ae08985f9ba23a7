"""Training one model: epochs, the rules that stop them, and the choice of the one to keep."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from solvers.arrays import Floats, Matrix
from solvers.errors import ProblemError
from solvers.runtime import checkpoint
from solvers.selection.metrics import Metric
from solvers.training.learner import Learner
from solvers.training.record import Record, Trained

# As multiples of the start's excess loss. No model above the first is returned; above the second there is no hope.
_TOO_HIGH, _HOPELESS = 2.0, 1e8
_MOST_RETRIES = 40
_SHORTEST_CALM = 10


class _Position(NamedTuple):
    point: Floats
    eta: Matrix
    stopping_eta: Matrix
    objective: float


class _Descent:
    """Takes a learner from epoch to epoch, with momentum and the schedule of rates."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._settings = learner, learner.settings
        self.rate = learner.settings.learning_rate or learner.safe_rate()
        self.here = self._before = self._look()
        self._start = self.here.objective
        self._start_excess = max(self._start - learner.sample.least_loss, 0.0)
        self._since_restart = self._stalled = 0
        self._lowest = self.here.objective
        # Noise is all that holds back a linear model's small steps. Elsewhere progress can pause and resume.
        self._longest_stall = 2 if learner.batch_count > 1 and not self._settings.hidden else 8

    def advance(self) -> None:
        if not self._start_excess:
            return
        if self._stalled >= self._longest_stall and self._settings.adaptive:
            self.rate, self._lowest, self._stalled = self.rate / 2, self.here.objective, 0
        for retry in range(_MOST_RETRIES):
            reached = self._try_epoch()
            if self.is_within(reached.objective, _TOO_HIGH if self._settings.adaptive else _HOPELESS):
                self._before, self.here = self.here, reached
                self._stalled = 0 if reached.objective < self._lowest else self._stalled + 1
                self._lowest = min(self._lowest, reached.objective)
                return
            if not self._settings.adaptive:
                break
            self._learner.point[:], self._since_restart = self.here.point, 0
            self._learner.forget()
            self.rate /= 2 ** (retry + 1)
        raise self.diverged()

    def is_within(self, objective: float, multiple: float) -> bool:
        return objective <= self._start + (multiple - 1) * self._start_excess + 1e-12 * abs(self._start)

    def diverged(self) -> ProblemError:
        advice = f"Leave it out to have one derived from the data (about {self._learner.safe_rate():.2g}), or lower it."
        return ProblemError(
            "training.learning_rate", f"Training diverged at this `learning_rate`. {advice}", "diverged"
        )

    def _try_epoch(self) -> _Position:
        checkpoint()
        learner, here, before = self._learner, self.here, self._before
        if self._settings.optimizer != "accelerated":
            learner.run_epoch(self.rate, here.eta)
            return self._look()
        momentum = self._since_restart / (self._since_restart + 3)
        learner.point[:] = ahead = here.point + momentum * (here.point - before.point)
        learner.run_epoch(self.rate, here.eta + momentum * (here.eta - before.eta))
        reached = self._look()
        # Momentum is dropped as soon as it points uphill.
        uphill = np.vdot(ahead - reached.point, reached.point - here.point) > 0
        self._since_restart = 0 if uphill else self._since_restart + 1
        return reached

    def _look(self) -> _Position:
        learner = self._learner
        eta, stopping_eta = learner.predictors()
        point, objective = learner.point.copy(), inf
        if np.isfinite(point.sum()):
            objective = float(learner.sample.mean_loss(eta)) + learner.strength * learner.penalty()
        return _Position(point, eta, stopping_eta, objective)


def train(learner: Learner, strength: float, metric: Metric, after_epoch: Callable[[], None]) -> Trained:
    sample, settings = learner.sample, learner.settings
    learner.begin(strength)
    descent = _Descent(learner)
    slack = settings.tolerance * sample.null_excess
    stopping_y, stopping_weights, _ = sample.problem.data.outcomes(learner.stopping)
    history: list[tuple[float, ...]] = []
    best, best_epoch, best_rank, converged = descent.here, 0, (inf, inf), False
    for epoch in range(1, settings.max_epochs + 1):
        descent.advance()
        here = descent.here
        entry = here.objective, float(metric.mean(sample.y, here.eta, sample.weights)), descent.rate
        if settings.patience:
            # An error rate ties often, and then the loss decides.
            error = float(metric.mean(stopping_y, here.stopping_eta, stopping_weights))
            rank = error, float(sample.loss.mean(stopping_y, here.stopping_eta, stopping_weights))
            history.append((*entry, error))
        else:
            rank = (here.objective if settings.adaptive else 0.0), -epoch
            history.append(entry)
        if rank < best_rank or epoch == 1:
            best, best_epoch, best_rank = here, epoch, rank
        after_epoch()
        out_of_patience = epoch - best_epoch >= (settings.patience or inf)
        converged = out_of_patience or _has_settled(history, slack)
        if out_of_patience or (converged and settings.adaptive):
            break
    if not descent.is_within(max(best.objective, descent.here.objective), _TOO_HIGH):
        raise descent.diverged()
    if not np.isfinite(history).all():
        raise ProblemError("data", "An error overflowed: some rows lie too far from all the others.")
    learner.point[:] = best.point
    return replace(learner.model(), record=Record(np.array(history), best_epoch, converged))


def _has_settled(history: list[tuple[float, ...]], slack: float) -> bool:
    """Whether the objective has stayed within `slack` for the last tenth of the epochs."""
    calm = max(_SHORTEST_CALM, len(history) // 10)
    if len(history) < calm or abs(history[-calm][0] - history[-1][0]) > slack:
        return False
    return bool(np.ptp([entry[0] for entry in history[-calm:]]) <= slack)
