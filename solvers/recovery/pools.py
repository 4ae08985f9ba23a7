"""The features that a search for subsets is choosing among, and the best subset of each size so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from solvers.algorithms.spectrum import triangle_of
from solvers.arrays import Indices, Matrix, Vector, blocks
from solvers.caching import cached_property
from solvers.path import Stretch
from solvers.quadratic.minimiser import Effort
from solvers.recovery.branching import Tree, refit
from solvers.recovery.gram import squared_error_terms
from solvers.recovery.swaps import LEAST_GAIN, MOST_SWAPS, walk
from solvers.runtime import checkpoint
from solvers.sample import Sample

# From the best loss of each size so far, the loss that a subset of each size must beat to matter.
Bars = Callable[[Vector], Vector]
# A share of the null model's loss. What a perfect fit leaves is rounding, and must not let another feature in.
_PERFECT = 1e-20


@dataclass
class Subsets:
    """Row k is the best model with at most k of the `features`, which are scaled to unit variance."""

    features: Indices
    # With the ridge term. Infinite for a size that has not been reached.
    losses: Vector
    u: Matrix
    intercepts: Vector

    @classmethod
    def empty(cls, sample: Sample, largest: int) -> "Subsets":
        losses = np.append(sample.null_excess, np.full(largest, np.inf))
        intercepts = np.full(largest + 1, sample.null_intercepts[0])
        return cls(np.empty(0, np.int64), losses, np.empty((largest + 1, 0)), intercepts)

    def among(self, features: Indices) -> "Subsets":
        """The same models, listing these features besides those in use."""
        used = self.u.any(axis=0)
        listed = np.union1d(self.features[used], features)
        u = np.zeros((len(self.u), len(listed)))
        u[:, np.searchsorted(listed, self.features[used])] = self.u[:, used]
        return Subsets(listed, self.losses.copy(), u, self.intercepts.copy())

    def keep_smaller(self, margin: float) -> None:
        """Where more features gain nothing, the smaller model stands for the larger size."""
        losses = self.losses.tolist()
        for size in range(1, len(losses)):
            if losses[size] * (1 + 1e-10) + margin >= losses[size - 1]:
                losses[size] = self.losses[size] = losses[size - 1]
                self.u[size], self.intercepts[size] = self.u[size - 1], self.intercepts[size - 1]

    def models(self, sample: Sample, sizes: Indices) -> Stretch:
        u = self.u[sizes] / np.sqrt(sample.mean_squares[self.features])
        return sample.to_stretch(self.features, u[:, None], self.intercepts[sizes, None])


class Pool(ABC):
    """Improves `best` in place, using the features that it lists."""

    def __init__(self, sample: Sample, best: Subsets, ridge: float, effort: Effort) -> None:
        self.sample, self.best, self._effort = sample, best, effort
        self._lengths = np.sqrt(sample.mean_squares[best.features])
        self._ridge, self._swaps = ridge / self._lengths**2, min(MOST_SWAPS, effort.limit)

    @abstractmethod
    def search(self, smallest: int, largest: int) -> None:
        """Local search, after which no swap that it can find improves any of these sizes."""

    @abstractmethod
    def prove(self, bars: Bars, budget: int) -> bool:
        """Branch and bound. False if the budget of nodes ran out."""


class SquaredPool(Pool):
    @cached_property
    def _gram(self) -> Matrix:
        """Of the features and the target, with the ridge term."""
        hessian, products = squared_error_terms(self.sample, self.best.features)
        gram = np.empty((len(products) + 1,) * 2)
        np.multiply(hessian, np.outer(0.5 / self._lengths, 1 / self._lengths), out=gram[:-1, :-1])
        gram[-1, :-1] = gram[:-1, -1] = products / (2 * self._lengths)
        gram.flat[:: len(gram) + 1] += np.append(self._ridge, 0)
        gram[-1, -1] = self.sample.null_excess
        return gram

    def search(self, smallest: int, largest: int) -> None:
        best = self.best
        reached = int(np.flatnonzero(np.isfinite(best.losses[: smallest + 1]))[-1])
        # Up by additions, then down by removals, which find features that only help together.
        for sizes in (np.arange(reached, largest + 1), np.arange(largest, smallest - 1, -1)):
            for run in blocks(len(sizes), min(32, 1 + 10**7 // (len(self._gram) * (largest + 1)))):
                checkpoint()
                visited = sizes[max(run.start - 1, 0) : run.stop]
                self._effort.steps += walk(self._gram, visited, smallest, self._swaps, best.losses, best.u)
        best.keep_smaller(LEAST_GAIN * self.sample.null_excess)

    def prove(self, bars: Bars, budget: int) -> bool:
        best, root = self.best, self._root()
        margin = _PERFECT * self.sample.null_excess
        refit(root, margin, best.losses, best.u)
        tree, finished = Tree(root), False
        while not finished and tree.nodes < budget:
            limits = np.append(bars(best.losses), np.full(len(root) - len(best.losses), -np.inf))
            nodes = min(budget - tree.nodes, 1000 + tree.nodes, 1 + 10**9 // len(root) ** 3)
            finished = tree.explore(nodes, limits, margin, best.u)
            refit(root, margin, best.losses, best.u)
        self._effort.steps += tree.nodes
        best.keep_smaller(margin)
        return finished

    def polish(self) -> None:
        """Solves each subset again as accurately as the rows allow."""
        refit(self._root(), _PERFECT * self.sample.null_excess, self.best.losses, self.best.u)

    def _root(self) -> Matrix:
        """The triangular factor of the Gram matrix: from the rows, unless the matrix itself has the digits."""
        sample, gram = self.sample, self._gram
        root, failed = lapack.dpotrf(gram, clean=True)
        if not failed and (root.diagonal() ** 2 > 1e-5 * gram.diagonal()).all():
            return np.ascontiguousarray(root)
        target = (sample.y - sample.null_eta)[0]

        def pieces(share: slice) -> Iterable[Matrix]:
            for block in blocks(share.stop - share.start, 2048):
                rows = slice(share.start + block.start, share.start + block.stop)
                columns = sample.dense_columns(self.best.features, rows) / self._lengths[:, None]
                yield np.vstack([columns, target[rows]]) * np.sqrt(sample.weights[rows])
            if not share.start:
                # The least of ridge terms keeps a dependent feature from fitting the rounding.
                yield np.diag(np.sqrt(np.append(self._ridge + 1e-24, 0)))

        return np.ascontiguousarray(triangle_of(pieces, len(target), len(gram)))
