"""The latent group lasso: a plain one in which each group has its own copy of its features."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Indices, Matrix, Vector
from solvers.design.base import Design
from solvers.design.matrix import design_of
from solvers.groups.layout import Listing
from solvers.groups.penalty import GroupLasso, group_lasso
from solvers.moments import Moments
from solvers.path import Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample


def penalty_on_copies(feature_count: int, feature_groups: Listing) -> GroupLasso:
    members, sizes, weights = feature_groups
    return group_lasso(len(members), Listing(np.arange(len(members)), sizes, weights))


@dataclass
class _Copied:
    sample: Sample
    # By lambda. A model's sums no longer say how its groups shared them.
    models: dict[float, Stretch] = field(default_factory=dict)


class Latent(Algorithm):
    """`groups` hold every feature, and the problem's penalty is `penalty_on_copies`."""

    def __init__(self, inner: Algorithm, groups: Listing) -> None:
        self._inner, self._groups, self._lock = inner, groups, Lock()
        self._design: Design | None = None
        self._copies: WeakKeyDictionary[Sample, _Copied] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return self._inner.grid(self._copied(sample).sample, length, effort)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        copied, strengths = self._copied(sample), iter(lambdas.tolist())
        for stretch in self._inner.path(copied.sample, lambdas, effort):
            for index in range(len(stretch)):
                copied.models[next(strengths)] = stretch[index : index + 1]
            yield self._summed(stretch)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        copied = self._copied(sample)
        solution = self._inner.finish(copied.sample, strength, copied.models[strength], tolerance, effort)
        copied.models[strength] = solution.model
        parts = copied.sample.standardised(solution.model)[0][0]
        gap, waste = solution.duality_gap, 0.0
        # The waste is part of the gap, so a tiny gap leaves none worth finding.
        if gap is None or gap > 1e-9 * abs(solution.objective):
            waste = strength * self._waste(cast(GroupLasso, sample.penalty), parts)
        return replace(
            solution,
            model=self._summed(solution.model),
            objective=solution.objective - waste,
            duality_gap=gap and max(gap - waste, 0.0),
            details=solution.details | {"active_groups": self._groups.holding(parts.any(axis=0))},
        )

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        copied = self._copied(sample)
        return self._inner.degrees_of_freedom(copied.sample, strength, copied.models[strength])

    def _copied(self, sample: Sample) -> _Copied:
        with self._lock:
            if sample not in self._copies:
                self._copies[sample] = _Copied(self._copy(sample))
            return self._copies[sample]

    def _copy(self, sample: Sample) -> Sample:
        members, problem, moments = self._groups.members, sample.problem, sample.moments
        if self._design is None:
            rows, count = np.arange(sample.design.row_count), sample.design.feature_count
            columns = sample.design.columns(rows, np.arange(count), np.zeros(count), np.ones(count), np.float64)
            self._design = design_of(columns[members].T)
        levels, with_target = problem.level_features, np.append(members, -1)
        problem = replace(
            problem,
            data=replace(problem.data, design=self._design),
            loss=sample.loss,
            level_features=None if levels is None else np.flatnonzero(np.isin(members, levels)),
        )
        covariance = None if moments.covariance is None else moments.covariance[np.ix_(with_target, with_target)]
        return Sample(problem, sample.rows, Moments(moments.mean[members], moments.variance[members], covariance))

    def _summed(self, stretch: Stretch) -> Stretch:
        originals: Indices = self._groups.members[stretch.features]
        order = np.argsort(originals, kind="stable")
        features, firsts = np.unique(originals[order], return_index=True)
        return Stretch(features, np.add.reduceat(stretch.coefficients[..., order], firsts, axis=-1), stretch.intercepts)

    def _waste(self, penalty: GroupLasso, parts: Matrix) -> float:
        """How much more these parts cost than the best ones with the same sums, found by reweighting."""
        members, sizes, weights = self._groups
        sums: Matrix = np.stack([np.bincount(members, part)[members] for part in parts])
        cost, split = np.inf, sums
        for _ in range(5000):
            checkpoint()
            norms = np.sqrt(np.add.reduceat((split**2).sum(axis=0), np.cumsum(sizes) - sizes))
            claims = np.repeat(norms / np.maximum(weights, 1e-100), sizes) + 1e-300
            split = sums * (claims / np.bincount(members, claims)[members])
            cost, last = float(penalty.value(split)), cost
            if last - cost <= 1e-13 * cost:
                break
        return max(float(penalty.value(parts)) - cost, 0.0)
