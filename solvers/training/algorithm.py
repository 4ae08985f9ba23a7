"""Gradient steps as an algorithm, so that paths, folds and held-out errors are those of every other fit."""

from collections.abc import Iterator
from dataclasses import replace
from threading import Lock

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import certify
from solvers.arrays import Indices, Vector
from solvers.losses.base import SmoothLoss
from solvers.moments import MomentSource
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import ElasticNet
from solvers.penalties.proximal import ProximalPenalty
from solvers.penalties.tikhonov import Tikhonov
from solvers.quadratic.minimiser import Effort
from solvers.runtime import report_progress
from solvers.sample import Sample
from solvers.selection.folds import Partition, Validation
from solvers.selection.grid import geometric_grid
from solvers.selection.metrics import Metric
from solvers.training.backpropagation import NetworkLearner
from solvers.training.epochs import train
from solvers.training.linear import LinearLearner
from solvers.training.penalties import tikhonov_curvature
from solvers.training.record import HISTORY_COLUMNS, Trained
from solvers.training.scales import Scales
from solvers.training.settings import Settings
from solvers.training.stopping_rows import split_for_stopping

# As shares of the null model's loss.
_NETWORK_LAMBDAS = (3e-2, 1e-5)
# As multiples of the lambda at which the penalty curves as much as the loss.
_TIKHONOV_LAMBDAS = (1e3, 1e-3)
# A certificate takes a Newton step on the unpenalised coefficients, which for more would cost more than training.
_MOST_FREE_TO_CERTIFY = 500


class Training(Algorithm):
    def __init__(self, settings: Settings, validation: Validation, metric: str, model_count: int) -> None:
        self._settings, self._validation, self._metric = settings, validation, metric
        self._epochs_planned, self._epochs_done, self._lock = model_count * settings.max_epochs, 0, Lock()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        sample, _ = self._split(sample)
        scales = Scales(sample)
        if self._settings.hidden:
            return np.asarray(scales.loss_unit * np.geomspace(*_NETWORK_LAMBDAS, length))
        if isinstance(sample.penalty, Tikhonov):
            balance = scales.curvature * scales.mean_square / tikhonov_curvature(sample.penalty)
            return np.asarray(balance * np.geomspace(*_TIKHONOV_LAMBDAS, length))
        assert isinstance(sample.penalty, ConvexPenalty)
        gradient = sample.correlate(sample.loss.slope(sample.y, sample.null_eta) * sample.weights)
        # A little above, so that rounding lets no feature in at the top.
        null_lambda = (1 + 1e-9) * float(sample.penalty.pressure(gradient).max())
        return geometric_grid(sample, null_lambda, scales.curvature, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        """No model starts from the last: where training starts is part of what regularises it."""
        kind = NetworkLearner if self._settings.hidden else LinearLearner
        learner = kind(*self._split(sample), self._settings, self._validation.seed)
        metric = Metric(self._metric, sample.loss)
        for strength in lambdas.tolist():
            # A rate that is too high overflows, and that is then reported as divergence.
            with np.errstate(all="ignore"):
                model = train(learner, strength, metric, lambda: self._count(1))
            assert model.record
            effort.steps += len(model.record.history) * learner.batch_count
            self._count(self._settings.max_epochs - len(model.record.history))
            yield model

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        assert isinstance(model, Trained)
        assert model.record
        history, best_epoch = model.record.history.tolist(), model.record.best_epoch
        entries = [dict(zip(HISTORY_COLUMNS, entry, strict=False), epoch=at + 1) for at, entry in enumerate(history)]
        objective, gap = history[best_epoch - 1][0], None
        if self._can_certify(sample, strength):
            u, intercepts = sample.standardised(model)
            certificate = certify(sample, np.hstack([u[0], intercepts.T]), strength)
            eta = certificate.eta
            # The certificate may have shifted every class alike, to a model with a lower objective than this one.
            gap = certificate.gap + max(objective - certificate.objective, 0.0)
        else:
            eta = sample.predict(model)[0]
        details = {"history": entries, "best_epoch": best_epoch}
        return Solution(model, objective, eta, model.record.converged, gap, details=details)

    def _can_certify(self, sample: Sample, strength: float) -> bool:
        penalty, settings = sample.penalty, self._settings
        if settings.hidden or settings.patience or not isinstance(sample.loss, SmoothLoss):
            return False
        whole = len(sample.y) == 1 or sample.loss.redundant_outputs()
        if not (isinstance(penalty, ElasticNet) or (whole and isinstance(penalty, ProximalPenalty))):
            return False
        free = penalty.unpenalised(sample.design.feature_count) | (strength == 0)
        return bool(len(sample.y) * free.sum() <= _MOST_FREE_TO_CERTIFY)

    def _split(self, sample: Sample) -> tuple[Sample, Indices]:
        """The rows that train, standardised on their own, and those that stop."""
        if not self._settings.patience:
            return sample, np.empty(0, np.int64)
        fraction = self._settings.stopping_fraction
        rows, stopping = split_for_stopping(sample.rows, sample.design.row_count, self._validation, fraction)
        problem = replace(sample.problem, loss=sample.loss)
        moments = MomentSource(problem, Partition(rows, np.zeros(len(rows), np.int64)), with_covariance=False)
        return Sample(problem, rows, moments.without((), rows)), stopping

    def _count(self, epochs: int) -> None:
        with self._lock:
            self._epochs_done += epochs
            report_progress(0.98 * self._epochs_done / self._epochs_planned)
