"""A linear model in training. Its parameters are outputs × (features, then the intercept)."""

import numpy as np

from solvers.arrays import FrozenMatrix, Indices, Matrix, SmallIndices, Vector, blocks
from solvers.caching import cached_property
from solvers.losses.row_slopes import slope_form
from solvers.penalties.elastic_net import ElasticNet
from solvers.penalties.tikhonov import Tikhonov
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.training.learner import Learner
from solvers.training.penalties import prox, tikhonov_curvature, tikhonov_gradient
from solvers.training.record import Trained
from solvers.training.row_steps import ADAM_STEP, DECAY_STEP, NO_STEP, PROXIMAL_STEP, by_row, step_through
from solvers.training.settings import Settings
from solvers.training.steps import DECAY, GRADIENT, KINK, LOWER, POINT, SQUARE, STATE_ROWS, UPPER, adam_step

_MULTIPLICATIONS_PER_CHECKPOINT = 2**24
# An epoch of small steps need go no further than this many full steps would. More speed is only more noise.
_REACH_OF_EPOCH = 20


class LinearLearner(Learner):
    def __init__(self, sample: Sample, stopping: Indices, settings: Settings, seed: int) -> None:
        super().__init__(sample, stopping, settings, seed)
        outputs, count = len(sample.y), sample.design.feature_count
        self._features, self._all_rows = np.arange(count), np.arange(sample.design.row_count)
        self._state = np.zeros((STATE_ROWS, outputs * (count + 1)))
        self._by_output = self._state.reshape(STATE_ROWS, outputs, count + 1)
        self._u = self._by_output[POINT, :, :-1]
        self._unit = self.scales.loss_unit / self.scales.spread
        # The steps have the elastic net built in. Any other penalty is applied from here, step by step.
        self._built_in = isinstance(sample.penalty, ElasticNet)
        # Classes that are fitted one against the rest each pay their own penalty.
        self._penalised = [self._u] if self._built_in or sample.loss.redundant_outputs() else list(self._u[:, None])

    def _start(self, strength: float) -> None:
        sample, state, penalty = self.sample, self._by_output, self.sample.penalty
        state[:] = 0
        free = slice(None) if sample.problem.fit_intercept else slice(-1)
        state[LOWER, :, free], state[UPPER, :, free] = -np.inf, np.inf
        if isinstance(penalty, ElasticNet):
            state[KINK, :, :-1], state[DECAY, :, :-1] = strength * penalty.l1, 2 * strength * penalty.l2
            state[LOWER, :, :-1], state[UPPER, :, :-1] = penalty.lower, penalty.upper
            self._u[:] = penalty.start(*self._u.shape)
        state[POINT, :, -1] = sample.null_intercepts

    def _smoothness(self) -> float:
        scales, penalty = self.scales, self.sample.penalty
        quiet = scales.mean_square * self.batch_count / _REACH_OF_EPOCH
        own = self.strength * tikhonov_curvature(penalty) if isinstance(penalty, Tikhonov) else 0.0
        return scales.curvature * max(scales.stiffness(self.batch_size), quiet) + own

    def _adam_rate(self) -> float:
        scales = self.scales
        share = min(0.05, 0.3 / scales.stiffness(self.batch_size) * scales.mean_square, 3 / self.batch_count)
        return float(share * scales.spread / np.sqrt(scales.mean_square))

    def run_epoch(self, rate: float, eta: Matrix) -> None:
        if self.batch_count > 1:
            self._run_batches(rate)
            return
        sample = self.sample
        slopes = sample.loss.slope(sample.y, eta) * (sample.weights / self._unit)
        self._by_output[GRADIENT, :, :-1] = sample.correlate(slopes)
        self._by_output[GRADIENT, :, -1] = slopes.sum(axis=1)
        self._step(rate)

    def _run_batches(self, rate: float) -> None:
        sample, order = self.sample, self._order()
        outcomes, rows = self._outcomes.take(order, axis=1), sample.rows[order]
        step, pace = PROXIMAL_STEP if self._proximal else DECAY_STEP, rate * self._unit
        if self.settings.optimizer == "adam":
            step, pace = ADAM_STEP, rate
        room = np.empty(self._u.shape), np.empty((2, len(sample.y)))
        work = self._state.size + len(sample.y) * self.batch_size * sample.design.stored // sample.design.row_count
        for run in blocks(self.batch_count, _MULTIPLICATIONS_PER_CHECKPOINT // work if self._built_in else 1):
            checkpoint()
            edges, own = self._edges[run.start : run.stop + 1], step if self._built_in else NO_STEP
            step_through(*self._inputs, outcomes, rows, edges, self._state, *room, own, pace, self._steps)
            if self._built_in:
                self._steps += len(edges) - 1
            else:
                self._step(rate)

    @cached_property
    def _inputs(self) -> tuple[FrozenMatrix, Indices, SmallIndices, Vector, Vector, Vector, int, Vector]:
        sample = self.sample
        return *by_row(sample.design), sample.moments.mean, sample.multiple, *slope_form(sample.loss)

    @cached_property
    def _outcomes(self) -> Matrix:
        sample, count = self.sample, len(self.sample.rows)
        offset = np.zeros(count) if sample.offset is None else sample.offset
        return np.vstack([sample.y, offset, sample.weights * (count / self._unit)])

    def _step(self, rate: float) -> None:
        penalty = self.sample.penalty
        if isinstance(penalty, Tikhonov):
            self._by_output[GRADIENT, :, :-1] += self.strength / self._unit * tikhonov_gradient(penalty, self._u)
        if isinstance(penalty, ElasticNet | Tikhonov):
            super()._step(rate)
            return
        if self.settings.optimizer == "adam":
            # A proximal operator that ties coefficients together needs one rate for them all.
            self._steps += 1
            square = float(max(self._state[SQUARE].mean(), np.square(self._state[GRADIENT]).mean())) or 1.0
            adam_step(self._state, rate, self._steps, square)
            rate /= self._unit * np.sqrt(square)
        else:
            super()._step(rate)
        if self.strength and np.isfinite(self._u.sum()):
            for u in self._penalised:
                u[:] = prox(penalty, u.copy(), rate * self.strength)

    def predictors(self) -> tuple[Matrix, Matrix]:
        sample = self.sample
        coefficients = self._u * sample.multiple
        # Every row, since picking some out of the matrix costs more than their products do.
        eta = sample.design.predict(self._all_rows, self._features, coefficients)
        eta += (self._by_output[POINT, :, -1] - coefficients @ sample.moments.mean)[:, None]
        if sample.problem.data.offset is not None:
            eta += sample.problem.data.offset
        return eta.take(sample.rows, axis=1), eta.take(self.stopping, axis=1)

    def penalty(self) -> float:
        return sum(float(self.sample.penalty.value(u)) for u in self._penalised)

    def model(self) -> Trained:
        point = self._by_output[None, POINT]
        return Trained(**vars(self.sample.to_stretch(self._features, point[..., :-1], point[..., -1])))
