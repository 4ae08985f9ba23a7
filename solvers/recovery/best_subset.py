"""The `l0` penalty: the best subset of each size, from which a size, a lambda or a criterion picks.

Few features are all searched at once, and then by branch and bound. Of many, a pool is searched, and renewed from
the residuals of what it gave. The model that is returned is checked against every swap with every feature.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import comb, log
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Indices, Vector
from solvers.errors import ProblemError
from solvers.losses.base import SmoothLoss
from solvers.methods.sparse_recovery import LARGEST_SUPPORT
from solvers.path import Solution, Stretch
from solvers.penalties.elastic_net import elastic_net
from solvers.quadratic.minimiser import Effort
from solvers.recovery.gram import strongest, swap_gains
from solvers.recovery.logistic_pool import LogisticPool
from solvers.recovery.pools import Pool, SquaredPool, Subsets
from solvers.sample import Sample
from solvers.selection.choice import first_best
from solvers.selection.criteria import criterion_along

_POOL, _RENEWALS, _CHECKS = 300, 3, 20
# A fold's subsets come with no claim, so it spends only this share of the budget of nodes.
_FOLD_SHARE = 0.01
_SEPARABLE = (
    "The chosen features separate the classes, so no best coefficients exist: larger ones always do at least as well. "
    "Set `subset.ridge`, for example to 0.001."
)


class BestSubset(Algorithm):
    """With `by_size`, what stands in the place of lambdas is sizes, smallest first."""

    def __init__(self, by_size: bool, ridge: float, max_nodes: int) -> None:
        self._by_size, self._ridge, self._max_nodes = by_size, ridge, max_nodes
        # What each search found, and whether it is proven.
        self._found: WeakKeyDictionary[Sample, tuple[Subsets, bool]] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return np.arange(length, dtype=float)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        usable = np.flatnonzero(~sample.constant)
        most = min(len(usable), LARGEST_SUPPORT) if sample.null_excess else 0
        if not self._ridge and cast(SmoothLoss, sample.loss).quadratic:
            most = min(most, len(sample.rows))
        if self._by_size:
            smallest, largest = min(int(lambdas[0]), most), min(int(lambdas[-1]), most)
            # Coming back down from a few more features finds subsets that additions miss.
            best = self._search(sample, max(smallest - 3, 0), min(largest + 3 * (smallest > 0), most), effort)
        else:
            # A larger subset would cost more than the null model.
            smallest, largest = (
                0,
                int(min(most, sample.null_excess / max(lambdas[-1], 1e-100 * sample.null_excess, 1e-300))),
            )
            best = self._search(sample, 0, largest if self._max_nodes else min(largest, 32), effort)
            while len(best.losses) <= min(largest, 2 * self._sizes(best, lambdas)[-1]):
                best = self._search(sample, 0, min(largest, 2 * len(best.losses)), effort)
        proven = not largest
        if self._max_nodes and not proven:
            whole = len(sample.rows) == np.count_nonzero(sample.problem.data.weights)
            budget = self._max_nodes if whole else int(self._max_nodes * _FOLD_SHARE) + 1
            if len(best.features) < len(usable):
                best = best.among(usable)
            proven = self._pool(sample, best, effort).prove(partial(self._bars, lambdas), budget)
        self._found[sample] = best, proven
        yield best.models(sample, self._sizes(best, lambdas))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        best, proven = self._found[sample]
        lambdas, settled = np.array([strength]), True
        if not proven:
            best, settled = self._check_every_swap(sample, best, lambdas, effort)
        sizes = self._sizes(best, lambdas)
        if not self._by_size and sizes[0] == LARGEST_SUPPORT:
            raise ProblemError("lambda", f"`l0` holds at most {LARGEST_SUPPORT:,} features. Use a larger lambda.")
        if cast(SmoothLoss, sample.loss).quadratic and not proven:
            best = Subsets(best.features, best.losses[sizes], best.u[sizes], best.intercepts[sizes])
            best, sizes = best.among(np.empty(0, np.int64)), np.zeros(1, np.int64)
            if len(best.features):
                SquaredPool(sample, best, self._ridge, effort).polish()
        solution = self._refit(sample, best.models(sample, sizes), tolerance, effort)
        price = 0 if self._by_size else strength * len(solution.model.features)
        converged = settled and solution.converged
        return replace(
            solution, objective=solution.objective + price, converged=converged, optimal=proven and converged
        )

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        """Of the fit on the chosen features. What the search for them adds is what `mdl` charges for."""
        if not self._ridge:
            return float(np.count_nonzero(model.coefficients))
        return WorkingSet().degrees_of_freedom(_on_subset(sample, model), self._ridge, model)

    def criterion(self, name: str, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float] | None:
        """`ebic` is `mdl` with the full price of naming each feature, however many are in already."""
        if name != "ebic":
            return None
        count, sizes = sample.design.feature_count, stretch.used().sum(axis=1).tolist()
        values = criterion_along("mdl", self, sample, lambdas, stretch)
        return [value + 2 * (k * log(count) - log(comb(count, k))) for value, k in zip(values, sizes, strict=True)]

    def _refit(self, sample: Sample, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        if cast(SmoothLoss, sample.loss).quadratic or not len(model.features):
            eta, u = sample.predict(model)[0], model.coefficients[0, 0] * sample.scale[model.features]
            return Solution(model, float(sample.mean_loss(eta) + self._ridge * u @ u), eta, converged=True)
        try:
            if not self._ridge:
                sample.loss.refuse_separation(sample.y, sample.predict(model)[0])
            solution = WorkingSet().finish(_on_subset(sample, model), self._ridge, model, tolerance, effort)
        except ProblemError as error:
            if error.code != "no_solution":
                raise
            raise ProblemError("subset.ridge", _SEPARABLE, error.code) from error
        # The gap of a fit on these features says nothing about other subsets.
        return replace(solution, duality_gap=None)

    def _pool(self, sample: Sample, best: Subsets, effort: Effort) -> Pool:
        kind = SquaredPool if cast(SmoothLoss, sample.loss).quadratic else LogisticPool
        return kind(sample, best, self._ridge, effort)

    def _sizes(self, best: Subsets, lambdas: Vector) -> Indices:
        if self._by_size:
            return np.minimum(lambdas, len(best.losses) - 1).astype(np.int64)
        return first_best(np.maximum(best.losses, 0) + lambdas[:, None] * np.arange(len(best.losses)))

    def _bars(self, lambdas: Vector, losses: Vector) -> Vector:
        """For each size, the loss below which a subset would change some model of the path."""
        sizes = np.arange(len(losses))
        if self._by_size:
            wanted = (sizes >= min(lambdas[0], sizes[-1])) & (sizes <= lambdas[-1])
            return np.where(wanted, np.minimum.accumulate(losses), -np.inf)
        prices = lambdas[:, None] * sizes
        objectives = (losses + prices).min(axis=1, keepdims=True)
        return np.asarray(np.minimum(losses, (objectives - prices).max(axis=0)))

    def _search(self, sample: Sample, smallest: int, largest: int, effort: Effort) -> Subsets:
        best, usable = Subsets.empty(sample, largest), np.flatnonzero(~sample.constant)
        if not largest:
            return best
        room = _POOL + 2 * largest
        if len(usable) <= (2 * room if sample.moments.covariance is None else LARGEST_SUPPORT):
            best = best.among(usable)
            self._pool(sample, best, effort).search(smallest, largest)
            return best
        lengths, guides = np.sqrt(sample.mean_squares[usable]), np.zeros(1, np.int64)
        for _ in range(1 + _RENEWALS):
            slopes = sample.loss.slope(sample.y, sample.predict(best.models(sample, guides)))[:, 0]
            pulls = np.abs(sample.correlate(slopes * sample.weights))[:, usable] / lengths
            # Each guide's residual has an equal say, however small it has become.
            scores = (pulls / (pulls.mean(axis=1, keepdims=True) + 1e-300)).max(axis=0)
            earlier, best = best.losses, best.among(usable[strongest(scores, room)])
            self._pool(sample, best, effort).search(smallest, largest)
            if np.array_equal(earlier[smallest:], best.losses[smallest:]):
                break
            guides = np.unique(np.geomspace(max(smallest, 1), largest, 8).astype(np.int64))
        return best

    def _check_every_swap(self, sample: Sample, best: Subsets, lambdas: Vector, effort: Effort) -> tuple[Subsets, bool]:
        """Searches again among the features whose swap or addition promises most, until that changes nothing."""
        for _ in range(min(_CHECKS, effort.limit)):
            size = int(self._sizes(best, lambdas)[0])
            earlier = best.losses[size]
            gains = _best_gains(sample, best.models(sample, np.array([size])), self._ridge)
            entrants = strongest(gains, 50)
            best = best.among(entrants[gains[entrants] > -np.inf])
            self._pool(sample, best, effort).search(max(size - 1, 0), min(size + 2, len(best.losses) - 1))
            if self._sizes(best, lambdas)[0] == size and best.losses[size] >= earlier:
                return best, True
        return best, False


def _on_subset(sample: Sample, model: Stretch) -> Sample:
    """The ridge problem with every other feature held at zero."""
    bounds = np.zeros(sample.design.feature_count)
    bounds[model.features[model.used()[0]]] = np.inf
    return sample.with_penalty(elastic_net(len(bounds), 0.0, np.sign(bounds), -bounds, bounds))


def _best_gains(sample: Sample, model: Stretch, ridge: float) -> Vector:
    """For every feature, the most that a quadratic model of the loss gains by taking it in."""
    loss, eta, members = cast(SmoothLoss, sample.loss), sample.predict(model)[0], model.features
    curvature = np.maximum(loss.curvature(sample.y, eta).diagonal[0], 1e-12) * sample.weights / 2
    columns, variances = sample.dense_columns(members), sample.mean_squares
    if not loss.quadratic:
        first, second = sample.design.column_sums(sample.rows, curvature, np.zeros(len(variances)))
        shift = first / curvature.sum() * sample.problem.fit_intercept
        variances = np.maximum(second - shift * first, 0) * sample.multiple**2
        columns -= (columns @ curvature / curvature.sum() * sample.problem.fit_intercept)[:, None]
    products = sample.correlate(np.vstack([columns * curvature, loss.slope(sample.y, eta) * sample.weights / -2]))
    products[np.arange(len(members)), members] += ridge
    u = model.coefficients[0, 0] * sample.scale[members]
    gains = swap_gains(products[:-1], members, u, variances + ridge, products[-1])
    # An addition always gains more than a swap would, so swaps are ranked first, as far as they gain.
    return np.where(
        sample.constant, -np.inf, np.where(gains[:-1].max(axis=0, initial=0) > 0, np.inf, gains.max(axis=0))
    )
