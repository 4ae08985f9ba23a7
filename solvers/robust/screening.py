"""One lambda at a time on a working set of features, which is renewed when another feature should be in the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Mask, Vector
from solvers.path import Stretch
from solvers.penalties.elastic_net import ElasticNet, no_penalty
from solvers.quadratic.minimiser import Effort
from solvers.robust.columns import WorkingColumns
from solvers.runtime import checkpoint
from solvers.sample import Sample

EXACT = 1e-12
_FEW_FEATURES = 150


@dataclass(frozen=True)
class Iterate:
    """A model on the standardised scale."""

    u: Vector
    intercept: float
    residuals: Vector
    # The loss's derivative in each residual. At a kink, the one that proves the model best.
    slopes: Vector
    # How far the residuals moved on the way here, and so how far they may move next.
    reach: float = 0.0


class Subproblem(ABC):
    @abstractmethod
    def __init__(self, sample: Sample, columns: WorkingColumns, unit: float, effort: Effort) -> None: ...

    @abstractmethod
    def solve(self, strength: float, start: Iterate, precision: float) -> Iterate:
        """The precision is relative to the objective."""


class Screening:
    subproblem_type: type[Subproblem]
    subproblem: Subproblem

    def __init__(self, sample: Sample, penalty: ElasticNet, effort: Effort) -> None:
        self.sample, self.penalty, self.effort = sample, penalty, effort
        self.unit, count = typical_residual(sample), sample.design.feature_count
        self._possible = (penalty.lower < 0) | (penalty.upper > 0)
        self._possible &= ~sample.constant | (penalty.lower > 0) | (penalty.upper < 0)
        self._unscreened = penalty.unscreened(count) & self._possible
        few = min(_FEW_FEATURES, max(len(sample.rows) // 2, 30))
        self._screens = np.count_nonzero(self._possible & ~self._unscreened) > few
        self._working = np.zeros(count, bool)
        # Whether the subproblem has a penalty. None until there is one.
        self._penalised: bool | None = None

    def start(self) -> Iterate:
        sample = self.sample
        u = self.penalty.start(1, len(sample.scale))[0]
        return self._at(u, float(sample.null_intercepts[0]), sample.null_eta, self.unit)

    def resume(self, model: Stretch) -> Iterate:
        u, intercepts = self.sample.standardised(model)
        return self._at(u[0, 0], float(intercepts[0, 0]), self.sample.predict(model)[0], self.unit)

    def null_model(self) -> Iterate:
        """The solution for an infinite lambda."""
        start, free = self.start(), self.penalty.unpenalised(len(self._working))
        if not (free.any() or start.u.any()):
            return start
        lower, upper = (np.where(free, bound, start.u) for bound in (self.penalty.lower, self.penalty.upper))
        return type(self)(self.sample, no_penalty(len(free), lower, upper), self.effort).solve(0.0, start, EXACT)

    def solve(self, strength: float, start: Iterate, precision: float) -> Iterate:
        iterate, screens = start, self._screens and strength > 0
        if self._penalised != (strength > 0) or (screens and start.u[~self._working].any()):
            self._load(
                self._widened(start.u != 0, self.pressure(start), strength) if screens else self._possible, strength
            )
        for renewal in range(self.effort.limit):
            checkpoint()
            iterate = self.subproblem.solve(strength, iterate, precision)
            if not screens:
                break
            pressure = self.pressure(iterate)
            if not (self._possible & ~self._working)[pressure > strength * (1 + precision)].any():
                break
            # Dropping features more than once could go round in circles.
            kept = self._working if renewal else (iterate.u != 0) | (self._working & (pressure > 0.9 * strength))
            self._load(self._widened(kept, pressure, strength), strength)
        return self._sparser(start, iterate, strength)

    def pressure(self, iterate: Iterate) -> Vector:
        return self.penalty.pressure(self.sample.correlate(-iterate.slopes * self.sample.weights)[None])

    def saving_rate(self, null: Iterate, iterate: Iterate) -> float:
        """The loss that a model saves for each unit of its L1 term: the lambda at which it ties with the null model."""
        size = float((np.abs(iterate.u) - np.abs(null.u)) @ self.penalty.l1)
        return self._loss_saved(null, iterate) / size if size > 1e-9 * self.unit * self.penalty.l1.max() else 0.0

    def _at(self, u: Vector, intercept: float, eta: Vector, reach: float) -> Iterate:
        y = self.sample.y
        return Iterate(u, intercept, (y - eta)[0], -self.sample.loss.slope(y, eta)[0], reach)

    def _load(self, working: Mask, strength: float) -> None:
        penalty = self.penalty if strength else no_penalty(len(working), self.penalty.lower, self.penalty.upper)
        columns = WorkingColumns(self.sample, np.flatnonzero(working), penalty)
        self.subproblem = self.subproblem_type(self.sample, columns, self.unit, self.effort)
        self._working, self._penalised = working, strength > 0

    def _widened(self, kept: Mask, pressure: Vector, strength: float) -> Mask:
        """Adds the features under most pressure."""
        kept = kept | self._unscreened
        pressure = np.where(kept | ~self._possible, 0, pressure)
        room = 20 + len(self.sample.rows) // 200 + np.count_nonzero(kept) // 8
        candidates = np.flatnonzero(pressure > 0.6 * strength)
        kept[candidates[np.argsort(-pressure[candidates], kind="stable")[:room]]] = True
        return kept

    def _sparser(self, start: Iterate, iterate: Iterate, strength: float) -> Iterate:
        """At the lambda where the first feature enters, the null model is one of many solutions. It is preferred."""
        if np.abs(start.u) @ self.penalty.l1 or not np.abs(iterate.u) @ self.penalty.l1:
            return iterate
        cost = strength * float(self.penalty.value(iterate.u[None]) - self.penalty.value(start.u[None]))
        tied = self._loss_saved(start, iterate) <= cost * (1 + 1e-12)
        return replace(start, slopes=iterate.slopes, reach=iterate.reach) if tied else iterate

    def _loss_saved(self, before: Iterate, after: Iterate) -> float:
        old, new = self.sample.mean_loss(self.sample.predict(stretch_of(self.sample, [before, after])))
        return float(old - new)


def typical_residual(sample: Sample) -> float:
    """Of the null model. Neither outliers nor a mass of ties decide it."""
    sizes = np.abs(sample.y[0] - sample.null_eta[0])
    sizes = sizes[sizes > 1e-14 * np.abs(sample.y[0])]
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 1.0


def stretch_of(sample: Sample, iterates: list[Iterate]) -> Stretch:
    u, intercepts = np.array([[each.u] for each in iterates]), np.array([[each.intercept] for each in iterates])
    return sample.to_stretch(np.arange(u.shape[-1]), u, intercepts)
