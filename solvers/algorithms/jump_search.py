"""Potts with a design: a local search that adds, removes or moves one jump at a time. It proves nothing."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import lapack

from solvers.algorithms.base import Algorithm
from solvers.algorithms.cumulated import Jumped, segment_count
from solvers.arrays import Indices, Mask, Vector
from solvers.path import Solution, Stretch
from solvers.penalties.variation import Jumps
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample

# A column with less than this share of its square outside the model's span adds only rounding.
_DEPENDENT = 1e-10
_MOST_JUMPS_ON_GRID = 100


class _Search:
    """A set of jumps, with the best move of each kind. Member 0 is the level, where the data determines it."""

    def __init__(self, sample: Sample, effort: Effort, start: Stretch | None = None) -> None:
        self.jumped, self._effort = Jumped(sample, with_covariance=True), effort
        covariance = self.jumped.sample.moments.covariance
        assert covariance is not None
        self._gram, self._products, self.null_loss = covariance[:-1, :-1], covariance[-1, :-1], covariance[-1, -1]
        self._shortest = cast(Jumps, sample.penalty).min_segment
        self._fixed = np.flatnonzero(self._gram[:1, 0])
        jumps = np.empty(0) if start is None else self.jumped.to_jumps(start).coefficients[0, 0, 1:]
        self._take(np.flatnonzero(jumps) + 1)

    def settle(self, strength: float) -> bool:
        """Whether it reached a model that no single move improves."""
        for _ in range(self._effort.limit):
            gains = [gain - strength * (len(jumps) - len(self.jumps)) for gain, jumps in self._moves]
            best = gains.index(max(gains))
            if gains[best] <= 1e-12 * self.null_loss + 1e-9 * self.loss:
                return True
            checkpoint()
            self._effort.steps += 1
            before, objective = self.jumps, self.loss + strength * len(self.jumps)
            self._take(self._moves[best][1])
            if not self.loss + strength * len(self.jumps) < objective:
                self._take(before)
                return True
        return False

    def model(self) -> Stretch:
        return Stretch(self.members, self._sizes[None, None], self.jumped.sample.null_intercepts[None])

    def _take(self, jumps: Indices) -> None:
        self.jumps, self.members = jumps, (members := np.concatenate([self._fixed, jumps]))
        rows, squares = self._gram[members], self._gram.diagonal()
        root = np.empty((0, 0))
        if len(members):
            factor, failed = lapack.dpotrf(rows[:, members], clean=True)
            if failed:
                self.loss = np.inf
                return
            root = lapack.dtrtri(factor)[0]
        whitened, explained = root.T @ rows, root.T @ self._products[members]
        self._sizes, self.loss = root @ explained, max(float(self.null_loss - explained @ explained), 0.0)
        # What each column has outside the members' span: its product with the residual, and its square.
        pulls, spare = self._products - explained @ whitened, squares - np.einsum("kj,kj->j", whitened, whitened)
        # Row 0 is for a jump that joins. Row k + 1 is for one that takes the place of jump k.
        own = root[len(self._fixed) :]
        own = np.vstack([np.zeros(len(members)), own / np.sqrt(np.einsum("ij,ij->i", own, own))[:, None]])
        freed, lost = own @ whitened, own @ explained
        spare = spare + freed**2
        allowed = (spare > _DEPENDENT * squares) & self._has_room()
        gains = np.divide((pulls + freed * lost[:, None]) ** 2, spare, out=np.full(spare.shape, -np.inf), where=allowed)
        gains -= lost[:, None] ** 2
        self._moves = [(float(gains[0].max()), np.sort(np.append(jumps, gains[0].argmax())))]
        if len(jumps):
            leaver, (mover, place) = np.abs(lost[1:]).argmin(), divmod(int(gains[1:].argmax()), len(squares))
            self._moves.append((-float(lost[1 + leaver] ** 2), np.delete(jumps, leaver)))
            self._moves.append((float(gains[1 + mover, place]), np.sort(np.append(np.delete(jumps, mover), place))))

    def _has_room(self) -> Mask:
        """For each row of moves, the places that leave every segment long enough."""
        places = np.arange(len(self._gram))
        inside = (places >= self._shortest) & (places <= len(places) - self._shortest)
        if self._shortest == 1:
            inside[self.jumps] = False
            return inside
        near = np.abs(places - np.append(-len(places), self.jumps)[:, None]) < self._shortest
        return np.asarray(inside & (near.sum(axis=0) == near))


class JumpSearch(Algorithm):
    """For the squared loss."""

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """Runs down until a jump costs less than fitting noise would gain, or the model is large."""
        search = _Search(sample, effort)
        top = search.loss or 1.0
        most = min(len(sample.rows) // 3, _MOST_JUMPS_ON_GRID)
        for bottom in np.geomspace(top / 100, top / 1e10, 33):
            search.settle(bottom)
            if bottom * (len(sample.rows) - len(search.members)) < 2 * search.loss or len(search.jumps) >= most:
                break
        return np.geomspace(top, bottom, length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        """Jumps that only pay in pairs are found by going on to cheaper lambdas, and keeping them on the way back."""
        search, count = _Search(sample, effort), sample.design.feature_count
        jumps, best = np.zeros((len(lambdas), 1, count)), np.full(len(lambdas), np.inf)
        down = [*enumerate(lambdas), (None, min(lambdas[-1], lambdas[0] / 4))]
        for index, strength in (*down, *down[-2::-1]):
            search.settle(strength)
            objective = search.loss + strength * len(search.jumps)
            if index is not None and objective < best[index]:
                best[index], jumps[index] = objective, search.model().spread(count)[0]
        intercepts = np.tile(search.jumped.sample.null_intercepts, (len(lambdas), 1))
        yield search.jumped.to_levels(Stretch(np.arange(count), jumps, intercepts))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """The levels come from the rows, as the covariances have lost half the digits."""
        search = _Search(sample, effort, model)
        settled, jumped = search.settle(strength), search.jumped.sample
        roots = np.sqrt(jumped.weights)
        columns, target = jumped.dense_columns(search.members) * roots, (jumped.y - jumped.null_eta)[0] * roots
        sizes = np.linalg.lstsq(columns.T, target)[0]
        model = search.jumped.to_levels(replace(search.model(), coefficients=sizes[None, None]))
        eta = sample.predict(model)[0]
        objective = float(sample.mean_loss(eta)) + strength * len(search.jumps)
        return Solution(model, objective, eta, settled, optimal=False, details={"change_points": search.jumps.tolist()})

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float:
        return segment_count(sample, model)
