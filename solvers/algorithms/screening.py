"""Working sets: the features that are likely to matter for the next few lambdas.

A batch of lambdas is solved on those alone. One matrix product then checks every feature for the whole batch, and
whatever follows the first violation is solved again with more features.
"""

from typing import cast

import numpy as np

from solvers.algorithms.points import narrow, null_point, stretch_of, widen
from solvers.algorithms.restricted import PATH_PRECISION, Legacy, restrict
from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.losses.base import SmoothLoss
from solvers.path import Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample

_STRIDE_PRECISION = 1e-3


class Screen:
    """Walks down a path, remembering where it has got to and which way it is going."""

    def __init__(self, sample: Sample, effort: Effort) -> None:
        self._sample, self._penalty, self._effort = sample, cast(ConvexPenalty, sample.penalty), effort
        self.point, self._gradient = null_point(sample, effort)
        self._reached = float(self._penalty.pressure(self._gradient).max())
        self._unscreened = self._suspects = self._penalty.unscreened(sample.design.feature_count)
        # How the gradient changes with lambda, and the point with its logarithm.
        self._trend = np.zeros_like(self._gradient)
        self._heading: Matrix | None = None
        self._legacy: Legacy | None = None

    def advance(self, batch: Vector) -> Stretch | None:
        """The models of the first lambdas of the batch, one at least. None once screening no longer pays."""
        while batch[-1] > 0:
            checkpoint()
            # A working set is only a good guess nearby, so a long way down is taken in strides, each roughly.
            striding = batch[0] < 0.5 * self._reached
            stride = max(0.6 * self._reached, 1.2 * batch[0]) if batch[0] > 1e-6 * self._reached else self._reached / 10
            lambdas = np.array([stride]) if striding else batch
            features = self._working_set(lambdas[-1])
            if len(features) > 0.7 * len(self._unscreened):
                break
            points, gradients = self._solve(features, lambdas, _STRIDE_PRECISION if striding else PATH_PRECISION)
            passed = 1 if striding else self._check(features, lambdas, points, gradients)
            if passed:
                self._move(lambdas[passed - 1], widen(points[passed - 1], features, self.point), gradients[passed - 1])
                if not striding:
                    return stretch_of(self._sample, features, points[:passed])
        return None

    def _working_set(self, strength: float) -> Indices:
        # Between changes of the support, the gradient is close to linear in lambda.
        expected = self._penalty.pressure(self._gradient + self._trend * (strength - self._reached))
        working = self._suspects | self.point[:, :-1].any(axis=0)
        return np.flatnonzero(admit(working, expected, self._penalty.screening_share * strength))

    def _solve(self, features: Indices, lambdas: Vector, precision: float) -> tuple[Floats, Floats]:
        restricted = restrict(self._sample, features, self._penalty.restrict(features), self._effort, rough=True)
        if self._legacy and self._heading is not None:
            quadratic = cast(SmoothLoss, self._sample.loss).quadratic
            ahead = 0 if quadratic else np.log(lambdas[len(lambdas) // 2] / self._reached)
            restricted.prepare_at(narrow(self.point + self._heading * ahead, features), self._legacy)
        points = restricted.solve(lambdas, narrow(self.point, features), precision)
        self._legacy = restricted.legacy()
        return points, restricted.full_gradients(points)

    def _check(self, features: Indices, lambdas: Vector, points: Floats, gradients: Floats) -> int:
        """How many points are right for every feature. Those that spoil the rest become suspects."""
        pressures = self._penalty.pressure(gradients)
        pressures[:, features] = 0
        clear = pressures.max(axis=1) <= lambdas * (1 + 1e-7)
        if clear.all():
            self._suspects = self._unscreened
            return len(lambdas)
        passed, suspects = int(clear.argmin()), self._unscreened.copy()
        # After a batch that failed from its start, the working set must grow, or the same could happen again.
        suspects[features] |= points[..., :-1].any(axis=(0, 1)) if passed else True
        self._suspects = admit(suspects, (pressures[passed:] / lambdas[passed:, None]).max(axis=0), 0.95)
        return passed

    def _move(self, strength: float, point: Matrix, gradient: Matrix) -> None:
        if self._reached > strength:
            self._trend = (gradient - self._gradient) / (strength - self._reached)
        if self._reached > 1.1 * strength:
            self._heading = (point - self.point) / np.log(strength / self._reached)
        self.point, self._gradient, self._reached = point, gradient.copy(), min(self._reached, strength)


def admit(working: Mask, pressure: Vector, threshold: float) -> Mask:
    """Adds the features under most pressure: those past the threshold, up to a limit, and one at least."""
    pressure = np.where(working, -1, pressure)
    room = 100 + 2 * np.count_nonzero(working)
    candidates = pressure[pressure > threshold]
    if len(candidates) > room:
        return np.asarray(working | (pressure >= np.partition(candidates, -room)[-room]))
    working = working | (pressure > threshold)
    if not working.any():
        working = pressure == pressure.max() if pressure.max() > 0 else np.arange(len(working)) == 0
    return working
