"""The quadratic penalties: the trace of UᵀLU, where L is tasks × tasks. `ridge` adds to the diagonal of L."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from solvers.arrays import EPSILON, Floats, Indices, Matrix, Vector
from solvers.caching import cached_property
from solvers.methods.base import LARGEST_SQUARE
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.tasks.hessian import EqualBlocks, OwnBlocks
from solvers.tasks.linear_systems import ByDirections, ByMeans, ConjugateGradients, Separable, inverse


class Spread(ConvexPenalty):
    # The eigenvalues of L, and its diagonal.
    levels: Vector
    diagonal: Vector

    def __init__(self, labels: Indices, ridge: float) -> None:
        """Tasks with different labels have no say in each other."""
        self.labels, self.ridge, self.sizes = labels, ridge, np.bincount(labels)
        self._order, self._starts = np.argsort(labels, kind="stable"), np.cumsum(self.sizes) - self.sizes
        self.groups: list[Indices] = np.split(self._order, self._starts[1:])

    @abstractmethod
    def filter(self, u: Floats, gain: Callable[[Floats], Floats]) -> Floats:
        """gain(L) · u. `gain` takes a column of eigenvalues, and may answer for each model and feature."""

    @property
    def free_groups(self) -> list[Indices]:
        """Those whose mean costs nothing."""
        return [] if self.ridge else self.groups

    def means(self, u: Floats) -> Floats:
        """Groups × features, for each model. Exact where a group's tasks are equal, which a huge lambda needs."""
        firsts = u.take(self._order[self._starts], axis=-2)
        differences = u.take(self._order, axis=-2)
        differences -= firsts.repeat(self.sizes, axis=-2)
        return np.asarray(firsts + np.add.reduceat(differences, self._starts, axis=-2) / self.sizes[:, None])

    def times(self, u: Floats) -> Floats:
        return self.filter(u, np.asarray)

    def value(self, u: Floats) -> Floats:
        return np.asarray(np.square(self.filter(u, np.sqrt)).sum(axis=(-2, -1)))

    def restrict(self, features: Indices) -> Self:
        return self

    def pressure(self, gradient: Floats) -> Floats:
        return np.zeros(gradient[..., 0, :].shape)

    def dual_gaps(self, u: Matrix, gradient: Matrix, strength: float) -> list[tuple[float, float]]:
        """The gradient must sum to zero over each of the free groups."""
        root = np.sqrt(strength)
        excess = self.filter(gradient, lambda levels: inverse(np.sqrt(levels))) / (2 * root)
        with np.errstate(over="ignore"):
            return [(1.0, float(np.square(excess + root * self.filter(u, np.sqrt)).sum()))]

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        if isinstance(hessian, EqualBlocks):
            return Separable(hessian, self, effort)
        assert isinstance(hessian, OwnBlocks)
        few_directions = len(hessian.values) <= min(max(3 * hessian.shape[1], 300), LARGEST_SQUARE)
        if self.ridge > 1e-6 * self.levels.max() and few_directions and hessian.shape[0] <= LARGEST_SQUARE:
            return ByDirections(hessian, self, effort)
        return (ByMeans if isinstance(self, ClusterSpread) else ConjugateGradients)(hessian, self, effort)


class ClusterSpread(Spread):
    """Σ ‖u_t − the mean of t's cluster‖²."""

    def __init__(self, labels: Indices, ridge: float) -> None:
        super().__init__(labels, ridge)
        self.levels, self.diagonal = ridge + np.array([0.0, 1.0]), ridge + 1 - 1 / self.sizes[labels]

    def filter(self, u: Floats, gain: Callable[[Floats], Floats]) -> Floats:
        means = self.means(u)[..., self.labels, :]
        return np.asarray(gain(self.levels[:1, None]) * means + gain(self.levels[1:, None]) * (u - means))


class GraphSpread(Spread):
    """Σ M_ts ‖u_t − u_s‖² over ordered pairs, so L is twice the graph's Laplacian."""

    def __init__(self, similarity: Matrix, ridge: float) -> None:
        links = 2 * (similarity - np.diag(similarity.diagonal()))
        super().__init__(connected_components(links > 0, directed=False)[1].astype(np.int64), ridge)
        self._links, self.diagonal = links, links.sum(axis=1) + ridge

    @cached_property
    def _spectrum(self) -> tuple[Vector, Matrix]:
        """Less the groups' means, which are known exactly. Each group has its own scale of rounding."""
        levels: list[float] = []
        vectors = np.zeros((len(self.labels) - len(self.groups), len(self.labels)))
        for members in self.groups:
            links = self._links[np.ix_(members, members)]
            degrees = links.sum(axis=1)
            # The constant is lifted above the other eigenvalues, so that it cannot mix with the small ones.
            values, own = np.linalg.eigh(np.diag(degrees) - links + 3 * degrees.max() / len(members))
            vectors[len(levels) : len(levels) + len(members) - 1, members] = own.T[:-1]
            levels += np.maximum(values[:-1], EPSILON * values[-1]).tolist()
        return np.array(levels) + self.ridge, vectors

    @cached_property
    def levels(self) -> Vector:  # type: ignore[override]
        return np.append(self._spectrum[0], self.ridge)

    def filter(self, u: Floats, gain: Callable[[Floats], Floats]) -> Floats:
        levels, vectors = self._spectrum
        means = self.means(u)[..., self.labels, :]
        spread = vectors.T @ (gain(levels[:, None]) * (vectors @ (u - means)))
        return np.asarray(gain(np.full((1, 1), self.ridge)) * means + spread)


def task_clusters(feature_count: int, clusters: Indices, ridge: float) -> Spread:
    return ClusterSpread(np.unique(clusters, return_inverse=True)[1], ridge)


def task_graph(feature_count: int, similarity: Matrix, ridge: float) -> Spread:
    return GraphSpread(similarity, ridge)
