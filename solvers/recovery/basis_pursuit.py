"""Basis pursuit: the least ‖u‖₁ whose residual is no longer than `noise`.

That is a point on the lasso's path, or for no noise the path's limit. The lasso only has to find the features and
their signs. Given those the path is a straight line, and a QR factorisation gives the point on it, and the proof.

Lengths here are root mean squares over the weighted rows, so that a fold is allowed the same error per row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.optimize import nnls

from solvers.algorithms.base import Algorithm
from solvers.algorithms.spectral import Spectral
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Indices, Matrix, Vector
from solvers.errors import ProblemError
from solvers.methods.base import LARGEST_SQUARE
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import no_penalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample

_PATH_TOLERANCE = 1e-8
_MOST_LASSOS = 60
# As a share of the target's length: how far rounding may carry a residual past its limit.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class _Candidate:
    model: Stretch
    objective: float
    residual: float
    # No model that meets the limit has a smaller objective.
    bound: float = 0.0
    # The lasso's lambda at this point.
    strength: float = 0.0

    def meets(self, tolerance: float) -> bool:
        return self.objective - self.bound <= tolerance * self.objective


class BasisPursuit(Algorithm):
    def __init__(self, noise: float) -> None:
        self._noise = noise
        self._found: WeakKeyDictionary[Sample, _Candidate] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return np.zeros(1)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        self._found[sample] = self._pursue(sample, _PATH_TOLERANCE, effort)
        yield self._found[sample].model

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        found = self._found[sample]
        if found.meets(_PATH_TOLERANCE) and not found.meets(tolerance):
            found = self._pursue(sample, tolerance, effort)
        gap = max(found.objective - found.bound, 0.0)
        return Solution(found.model, found.objective, sample.predict(found.model)[0], found.meets(tolerance), gap)

    def _pursue(self, sample: Sample, tolerance: float, effort: Effort) -> _Candidate:
        """Brackets the lambda whose residual is the one allowed, guided by where each line says that it is."""
        row_count = np.count_nonzero(sample.problem.data.weights)
        allowed, rounding = self._noise / np.sqrt(row_count), _ROUNDING * np.sqrt(sample.null_excess)
        lasso = _measured(
            sample, sample.to_stretch(np.empty(0, np.int64), np.empty((1, 1, 0)), sample.null_intercepts[None])
        )
        if lasso.residual <= allowed + rounding:
            return lasso
        top = float(np.abs(sample.correlate(2 * sample.weights * (sample.y - sample.null_eta)[0])).max())
        low, high, strength, bound = 0.0, top, top / 3, 0.0
        seen, closest_known = [lasso], False
        for _ in range(min(_MOST_LASSOS, effort.limit)):
            checkpoint()
            if not closest_known and not low and strength <= 1e-3 * top:
                closest_known = True
                if closest := _least_squares(sample, effort):
                    seen += closest
                    allowed = self._reachable(sample, allowed, closest[0].residual, rounding)
            if strength <= 1e-14 * top or high <= low * (1 + 1e-12):
                break
            lasso = _measured(sample, _lasso_at(sample, strength, top, lasso, effort))
            candidate = _along_line(sample, lasso.model, allowed, rounding)
            seen += [lasso, candidate]
            if candidate.residual <= allowed + rounding:
                bound = max(bound, candidate.bound)
                if candidate.meets(tolerance):
                    return candidate
            low, high = (low, strength) if lasso.residual > allowed else (strength, high)
            strength = candidate.strength
            if not max(low, high / 5) * (1 + 1e-9) < strength < high * (1 - 1e-9):
                strength = max(np.sqrt(low * high), high / 5)
        if not closest_known and not low:
            seen += _least_squares(sample, effort)
        allowed = self._reachable(sample, allowed, min(each.residual for each in seen), rounding)
        best = min((each for each in seen if each.residual <= allowed + rounding), key=lambda each: each.objective)
        return _Candidate(best.model, best.objective, best.residual, bound)

    def _reachable(self, sample: Sample, allowed: float, smallest: float, rounding: float) -> float:
        """A fold that cannot meet the limit comes as close as it can."""
        if smallest <= allowed + rounding:
            return allowed
        row_count = np.count_nonzero(sample.problem.data.weights)
        if len(sample.rows) < row_count:
            return smallest * (1 + 1e-9)
        needed = float(Context(6, ROUND_CEILING).create_decimal(smallest * np.sqrt(row_count)))
        message = f"No coefficients bring the residual's length down to `noise`. The smallest that works is {needed}."
        raise ProblemError("noise", message, "no_solution")


def _lasso_at(sample: Sample, strength: float, top: float, near: _Candidate, effort: Effort) -> Stretch:
    """Near a perfect fit, most of each large coefficient is moved into the offset first.

    While it keeps its sign that changes nothing, and what is left is of a size that the solver can resolve.
    """
    start, data = near.model, sample.problem.data
    free = 1e4 * near.residual / np.sqrt(sample.moments.variance[start.features])
    left = np.clip(start.coefficients, -free, free)
    fixed, rest = Stretch(start.features, start.coefficients - left, np.zeros((1, 1))), sample
    if fixed.coefficients.any():
        data = replace(data, offset=fixed.predict(data, np.arange(len(data.weights)))[0, 0])
        rest = Sample(replace(sample.problem, data=data), sample.rows, replace(sample.moments, covariance=None))
    precision = max(1e-7 * (strength / top) ** 2 * sample.null_excess / max(rest.null_excess, 1e-300), 1e-15)
    solved = WorkingSet().finish(rest, strength, replace(start, coefficients=left), min(precision, 1e-7), effort).model
    total = solved.spread(len(sample.scale)) + fixed.spread(len(sample.scale))
    features = np.flatnonzero(total)
    return Stretch(features, total[..., features], solved.intercepts)


def _least_squares(sample: Sample, effort: Effort) -> list[_Candidate]:
    """The model that comes closest, unless that is too costly. Standardised, so that the rank cut is blind to units."""
    count = sample.design.feature_count
    if min(len(sample.rows), count) > LARGEST_SQUARE:
        return []
    free = Sample(replace(sample.problem, penalty=no_penalty(count), standardize=True), sample.rows, sample.moments)
    return [_measured(sample, model) for model in Spectral().path(free, np.zeros(1), effort)]


def _measured(sample: Sample, model: Stretch, bound: float = 0.0, strength: float = 0.0) -> _Candidate:
    objective = float(np.abs(model.coefficients[0, 0]) @ sample.scale[model.features])
    return _Candidate(model, objective, float(np.sqrt(sample.mean_loss(sample.predict(model)[0]))), bound, strength)


def _along_line(sample: Sample, lasso: Stretch, allowed: float, rounding: float) -> _Candidate:
    """Where the lasso's path would meet the limit, or come closest, if it kept these features and signs."""
    if len(lasso.features) > LARGEST_SQUARE:
        message = f"Basis pursuit holds at most {LARGEST_SQUARE:,} features, and this `noise` needs more. Raise it."
        raise ProblemError("noise", message)
    if not len(lasso.features):
        return _measured(sample, lasso)
    roots = np.sqrt(sample.weights)
    target = roots * (sample.y - sample.null_eta)[0]
    lengths = np.sqrt(sample.mean_squares[lasso.features]) * np.sign(lasso.coefficients[0, 0])
    # Unit columns, turned so that every amount is positive.
    columns = (sample.dense_columns(lasso.features) * roots / lengths[:, None]).T
    kept, basis, triangle = _independent(columns, lasso.coefficients[0, 0] * sample.scale[lasso.features] * lengths)
    features, lengths = lasso.features[kept], lengths[kept]
    fitted = target @ basis
    unexplained = target - basis @ fitted
    unexplained -= basis @ (unexplained @ basis)
    direction = solve_triangular(triangle, 1 / np.abs(lengths), trans="T")
    reach = float(np.sqrt(max(allowed**2 - unexplained @ unexplained, 0) / (direction @ direction)))
    amounts = solve_triangular(triangle, fitted - reach * direction)
    # Features that reach zero just at the end of the line are left with rounding.
    needed = np.abs(amounts) > rounding / 10
    if not reach and needed.any() and not needed.all():
        amounts[~needed], amounts[needed] = 0, np.linalg.lstsq(triangle[:, needed], fitted)[0]
    dual = basis @ direction + (unexplained / reach if reach else 0)
    bound = direction @ (fitted - reach * direction) / np.abs(sample.correlate(roots * dual)).max()
    model = sample.to_stretch(features, (amounts / lengths)[None, None], sample.null_intercepts[None])
    return _measured(sample, model, float(bound), 2 * reach)


def _independent(columns: Matrix, amounts: Vector) -> tuple[Indices, Matrix, Matrix]:
    """Independent columns that give the same fit with positive amounts, and their QR factorisation."""
    if len(amounts) <= len(columns):
        basis, triangle = qr(columns, mode="economic", check_finite=False)
        if np.abs(triangle.diagonal()).min() > 1e-12:
            return np.arange(len(amounts)), basis, triangle
    kept = np.flatnonzero(nnls(columns, columns @ amounts, maxiter=100 * len(amounts))[0] > 1e-14 * amounts.max())
    basis, triangle = qr(columns[:, kept], mode="economic", check_finite=False)
    return kept, basis, triangle
