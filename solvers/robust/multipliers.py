"""Paths and certificates for the absolute, quantile, hinge and Huber losses under an elastic net."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.certificate import Certificate
from solvers.algorithms.restricted import PATH_PRECISION
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Vector, blocks
from solvers.losses.bounded_slope import Absolute, BoundedSlope, weighted_quantile
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import ElasticNet, elastic_net
from solvers.quadratic.minimiser import Effort
from solvers.robust.columns import WorkingColumns
from solvers.robust.pivoting import Pivoting
from solvers.robust.screening import EXACT, Iterate, Screening, stretch_of, typical_residual
from solvers.robust.subproblem import SlopeSubproblem
from solvers.sample import Sample
from solvers.selection.grid import geometric_grid

# Where a model can have this many features, it pays to avoid Newton steps.
_MANY_FEATURES, _MOST_PIVOTED = 250, 4000


class Multipliers(Algorithm):
    def __init__(self) -> None:
        # The slopes at each lambda that pivots reached. Newton steps would take long to find them again.
        self._slopes: WeakKeyDictionary[Sample, dict[float, Vector]] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        loss = cast(BoundedSlope, sample.loss)
        low, high = loss.slope_range(sample.y[0])
        # Averaged over the residuals, a kink curves as much as its jump in slope times their density.
        curvature = 1 / (loss.softness + 4 * typical_residual(sample) / float(np.max(high - low)))
        return geometric_grid(sample, _null_lambda(sample, effort), curvature, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        solver = _Solver(sample, cast(ElasticNet, sample.penalty), effort)
        if solver.suits_coordinate_descent():
            yield from WorkingSet().path(sample, lambdas, effort)
            return
        iterate, pivoted = solver.start(), solver.pivoted(lambdas)
        for batch in blocks(len(lambdas), min(25, 2**20 // len(iterate.u))):
            iterates = []
            for strength in lambdas[batch].tolist():
                if vertex := next(pivoted, None):
                    self._slopes.setdefault(sample, {})[strength] = vertex.slopes
                iterate = vertex or solver.smallest(strength, iterate, PATH_PRECISION)
                iterates.append(iterate)
            yield stretch_of(sample, iterates)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        solver = _Solver(sample, cast(ElasticNet, sample.penalty), effort)
        iterate = solver.resume(model)
        # The model does not say what the slopes on the kink were.
        known = np.abs(iterate.residuals) > 1e-4 * solver.unit
        iterate = replace(iterate, slopes=iterate.slopes * known, reach=0.01 * solver.unit)
        certificates = []
        if (slopes := self._slopes.get(sample, {}).get(strength)) is not None:
            iterate = replace(iterate, slopes=slopes)
            certificates.append(certify(sample, iterate, strength))
        for precision in (min(tolerance / 10, 1e-10), 1e-13, 1e-15):
            if certificates and certificates[-1].meets(tolerance, sample):
                break
            iterate = solver.smallest(strength, iterate, precision)
            certificates.append(certify(sample, iterate, strength))
        best = min(certificates, key=lambda certificate: certificate.gap)
        if strength == 0:
            sample.loss.refuse_separation(sample.y, best.eta)
        elif sample.loss.has_margin and solver.penalty.unpenalised(len(iterate.u)).any():
            sample.loss.refuse_separation(sample.y, sample.y - solver.null_model().residuals)
        return best.solution(tolerance, sample)


class _Solver(Screening):
    subproblem_type = SlopeSubproblem

    def start(self) -> Iterate:
        return replace(super().start(), slopes=cast(BoundedSlope, self.sample.loss).null_slopes(self.sample))

    def solve(self, strength: float, start: Iterate, precision: float) -> Iterate:
        if self.sample.null_excess or start.u.any():
            return super().solve(strength, start, precision)
        # The null model is perfect, which leaves no room even for rounding.
        return replace(start, slopes=np.zeros(len(start.slopes)))

    def suits_coordinate_descent(self) -> bool:
        """A Huber loss that is mostly round, and many sparse features, of which the L1 term leaves most out."""
        loss, design = cast(BoundedSlope, self.sample.loss), self.sample.design
        delta = loss.softness * float(np.max(loss.slope_range(self.sample.y[0])[1]))
        large = design.sparse and design.feature_count >= _MANY_FEATURES
        return large and delta >= 0.3 * self.unit and bool((self.penalty.l1 > 0.05 * self.penalty.l2).all())

    def pivoted(self, lambdas: Vector) -> Iterator[Iterate]:
        """Solutions for the first lambdas, if the simplex method suits the problem."""
        sample, penalty = self.sample, self.penalty
        features, rows = np.flatnonzero(~sample.constant), len(sample.rows)
        side = min(rows, len(features))
        linear = not (cast(BoundedSlope, sample.loss).softness or penalty.bounded or penalty.l2.any())
        squarish = rows <= 3 * side and sample.design.stored <= 20 * side**2
        if linear and penalty.l1.all() and squarish and _MANY_FEATURES <= side <= _MOST_PIVOTED and sample.null_excess:
            pivoting = Pivoting(sample, WorkingColumns(sample, features, penalty), self.unit, self.effort)
            with suppress(np.linalg.LinAlgError):
                yield from pivoting.follow(lambdas[lambdas > 0], PATH_PRECISION)

    def smallest(self, strength: float, start: Iterate, precision: float) -> Iterate:
        """Solves, and where there is no penalty and many models are best, takes the one of least norm."""
        iterate, loss = self.solve(strength, start, precision), cast(BoundedSlope, self.sample.loss)
        if strength:
            return iterate
        low, high = loss.slope_range(self.sample.y[0])
        pinning = np.count_nonzero(np.minimum(iterate.slopes - low, high - iterate.slopes) > 1e-9 * (high - low))
        size = np.count_nonzero(iterate.u) + self.sample.problem.fit_intercept
        # At a kink, more rows than parameters means ties, and tied rows may all pin the same direction.
        if pinning == size or (pinning > size and loss.softness):
            return iterate
        # Below some strength, a ridge term does nothing but choose among a linear programme's solutions.
        ridge = replace(self.penalty, l1=0 * iterate.u, l2=np.ones(len(iterate.u)))
        faint = 1e-6 * float(np.max(high - low) * self.sample.mean_squares.mean()) / self.unit
        small = _Solver(self.sample, ridge, self.effort).solve(faint, start, EXACT)
        return self.solve(0.0, replace(small, reach=1e-4 * self.unit), precision)


def _null_lambda(sample: Sample, effort: Effort) -> float:
    """The smallest lambda that gives the null model.

    Rows that tie on their kink may share out their slopes in many ways, and each way gives only an upper bound. The
    true value is the most loss that any model saves per unit of penalty, which Dinkelbach's iteration finds.
    """
    penalty = cast(ElasticNet, sample.penalty)
    if not penalty.l1.any():
        return 0.0
    solver = _Solver(sample, replace(penalty, l2=0 * penalty.l2), effort)
    null, free = solver.null_model(), penalty.l1 == 0
    top = first = float(solver.pressure(null).max())
    ties = np.count_nonzero(np.abs(null.residuals) <= 1e-9 * solver.unit)
    if cast(BoundedSlope, sample.loss).softness or ties <= sample.problem.fit_intercept + free.sum():
        return top
    strength, known, iterate = 0.9 * top, 0.0, null
    while strength > 1e-6 * first:
        iterate = solver.solve(strength, iterate, EXACT)
        rate = solver.saving_rate(null, iterate)
        if rate > strength * (1 + 1e-9):
            known, strength = rate, rate * (1 + 1e-7)
        elif known:
            return strength
        else:
            strength *= 0.7 * strength / first
    return 0.0


def certify(sample: Sample, iterate: Iterate, strength: float) -> Certificate:
    """The gap between the model and the iterate's slopes, from the rows and over every feature."""
    loss, penalty = cast(BoundedSlope, sample.loss), cast(ElasticNet, sample.penalty)
    model, u = stretch_of(sample, [iterate]), iterate.u[None]
    eta = sample.predict(model)[0]
    objective = float(sample.mean_loss(eta) + strength * penalty.value(u))
    slopes = np.clip(iterate.slopes, *loss.slope_range(sample.y[0]))
    gradient = -sample.correlate(slopes * sample.weights)[None]
    # The dual bounds the slopes' product with each feature, by 0 if it is free, which can only hold up to rounding.
    rounding, l1 = 1e-12 * float(np.abs(slopes) @ sample.weights), strength * penalty.l1
    excess = gradient - np.clip(gradient, -l1, l1)
    excess *= np.abs(excess) <= rounding * np.sqrt(sample.mean_squares)
    imbalance = sample.problem.fit_intercept * abs(float(slopes @ sample.weights))
    # Slopes of zero are always feasible.
    gap = objective
    if imbalance <= rounding:
        residue = float(np.abs(excess * u).sum()) + imbalance * abs(iterate.intercept)
        for shrink, penalty_gap in penalty.dual_gaps(u, gradient - excess, strength):
            rows_gap = float(loss.dual_gap(sample.y, eta, -shrink * slopes[None]) @ sample.weights)
            gap = min(gap, penalty_gap + rows_gap + residue)
    return Certificate(model, eta, objective, max(gap, 0.0), gradient)


def robust_scale(sample: Sample) -> float:
    """The residuals' standard deviation, were they normal, from a median regression on some of the rows."""
    count, rows = sample.design.feature_count, sample.rows
    if len(rows) > (enough := min(max(2000, 10 * count), 5000)):
        rows = np.sort(np.random.default_rng(0).choice(rows, enough, replace=False))
    pilot = Sample(replace(sample.problem, loss=Absolute()), rows, sample.moments)
    solver = _Solver(pilot, elastic_net(count, 1.0, np.sqrt(pilot.mean_squares)), Effort(200))
    # The signs of pure noise correlate about this much with some feature, whatever the scale.
    strength = 0.0 if 4 * count < len(rows) else float(np.sqrt(np.log(count + 1) / len(rows)))
    fitted = solver.solve(strength, solver.start(), 1e-8)
    # A median regression passes through a row for each parameter, which says nothing about the noise.
    sizes, passed = np.abs(fitted.residuals), min((np.count_nonzero(fitted.u) + 1) / len(rows), 0.5)
    median = weighted_quantile(sizes, pilot.weights, (1 + passed) / 2)
    mean = float(np.minimum(sizes, solver.unit) @ pilot.weights)
    if median > 1e-6 * mean + 1e-11 * solver.unit:
        return 1.4826 * median
    # Most rows are fitted exactly.
    return max(1.2533 * mean, 1e-3 * solver.unit)
