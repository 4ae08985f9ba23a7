"""Conjugate gradients on L + diag(ground), preconditioned by smoothed aggregation.

PyAMG coarsens the graph once. Lambda and the fold change only the ground, so all of them share its levels.
"""

from typing import Any

import numpy as np
from pyamg.aggregation import standard_aggregation
from scipy.sparse import csr_array, triu, vstack

from solvers.arrays import Mask, Matrix, Vector, blocks
from solvers.compiled import in_place_kernel
from solvers.graphs.elimination import Factor
from solvers.graphs.graph import Graph
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint

_COARSEST = 200
# An edge this share of its node's heaviest, or more, may join two nodes into one.
_STRONG = 0.25
_DAMPING = 0.75
_EDGES_AT_ONCE = 2**19
# Ground for the preconditioner alone, as a share of the degree. It keeps rounding from being amplified without limit.
_LEAK = 1e-24
# A column whose error has not halved in this many steps is down to rounding, and is given up.
_PATIENCE = 100


class Hierarchy:
    def __init__(self, graph: Graph) -> None:
        self.graphs = [graph]
        # For each level but the last, nodes × coarser nodes: which each belongs to, and how it is interpolated.
        self.memberships: list[Any] = []
        self.interpolations: list[Any] = []
        while graph.size > _COARSEST:
            checkpoint()
            membership, interpolation = _aggregate(graph)
            graph = _coarser(graph, interpolation)
            self.graphs.append(graph)
            self.memberships.append(membership)
            self.interpolations.append(interpolation)
        self.coarsest = graph.weights.toarray()


def _aggregate(graph: Graph) -> tuple[Any, Any]:
    """Interpolation is smoothed, unless a sample shows that the coarser graph would fill in, as a network's does."""
    strong, merging = _strong_edges(graph)
    membership = standard_aggregation(_only(graph.weights, merging))[0].astype(np.float64)
    checkpoint()
    smoothed = _smoothed(_only(graph.weights, strong), membership)
    count = membership.shape[1]
    sample = _times_laplacian(smoothed[:, np.arange(0, count, 1 + count // 200)].T.tocsr(), graph)
    allowed = (graph.weights.nnz + graph.size) * sample.shape[0] / count
    return membership, smoothed if sample.nnz <= 2 * allowed and (sample @ smoothed).nnz <= allowed else membership


def _strong_edges(graph: Graph) -> tuple[Mask, Mask]:
    """The edges that a node takes its value from, and those along which it may be merged.

    It merges where the edge is strong for both ends, or is its heaviest. So a weak node never ties two clusters.
    """
    weights, counts = graph.weights, np.diff(graph.weights.indptr)
    heaviest = weights.max(axis=1).toarray()
    strong = weights.data >= np.repeat(_STRONG * heaviest, counts)
    merging = strong & (weights.data >= (_STRONG * heaviest)[weights.indices])
    ties = np.flatnonzero(weights.data == np.repeat(heaviest, counts))
    merging[ties[np.searchsorted(ties, weights.indptr[:-1][counts > 0])]] = True
    return strong, merging


def _only(weights: Any, kept: Mask) -> Any:
    some = weights.copy()
    some.data *= kept
    some.eliminate_zeros()
    return some


def _smoothed(strong: Any, membership: Any) -> Any:
    """One damped Jacobi step. It overwrites `strong`, which is as large as the graph."""
    strong.data /= np.repeat(strong.sum(axis=1) / _DAMPING, np.diff(strong.indptr))
    strong = strong @ membership
    return strong + (1 - _DAMPING) * membership


def _times_laplacian(rows: Any, graph: Graph) -> Any:
    own = csr_array((rows.data * graph.degrees[rows.indices], rows.indices, rows.indptr), rows.shape)
    return own - rows @ graph.weights


def _coarser(graph: Graph, interpolation: Any) -> Graph:
    """The graph whose Laplacian is PᵀLP. Some of its weights may be negative."""
    restriction, parts = interpolation.T.tocsr(), []
    for block in blocks(restriction.shape[0], 1 + restriction.shape[0] * _EDGES_AT_ONCE // (graph.weights.nnz + 1)):
        checkpoint()
        parts.append(-triu(_times_laplacian(restriction[block], graph) @ interpolation, block.start + 1, "csr"))
    upper = vstack(parts, "csr")
    parts.clear()
    return Graph(upper + upper.T)


class System:
    """L + diag(ground). Every component must have some ground."""

    def __init__(self, hierarchy: Hierarchy, ground: Vector) -> None:
        self._hierarchy, self.ground = hierarchy, ground
        self._inverse_diagonals = []
        for graph, membership in zip(hierarchy.graphs, hierarchy.memberships, strict=False):
            self._inverse_diagonals.append(1 / _or_one(graph.degrees + ground))
            # However firmly a node is held, it pulls on the rest only through its edges.
            ground = membership.T @ np.minimum(ground, graph.degrees)
        self._factor = Factor(hierarchy.coarsest, _or_one(ground + _LEAK * hierarchy.graphs[-1].degrees))

    def estimate(self, load: Matrix, level: int = 0) -> Matrix:
        """Roughly the solution, from one V-cycle."""
        if level == len(self._inverse_diagonals):
            return self._factor.solve(load)
        graph, interpolation = self._hierarchy.graphs[level], self._hierarchy.interpolations[level]
        values, residual = graph.sweep_forward(load, self._inverse_diagonals[level])
        values += interpolation @ self.estimate(interpolation.T @ residual, level + 1)
        graph.sweep_backward(values, load, self._inverse_diagonals[level])
        return values

    def solve(self, load: Matrix, reduction: float, effort: Effort, enough: float = 0.0) -> Matrix:
        """Until each column's error, as an estimated energy, is `reduction` of what it was, or under `enough`."""
        graph, residual, values = self._hierarchy.graphs[0], load.copy(), np.zeros_like(load)
        direction = self.estimate(residual)
        energies = column_products(residual, direction)
        goals, ones = np.maximum(reduction * energies, enough), np.ones(len(energies))
        mark = np.full(len(energies), np.inf)
        for step in range(effort.limit):
            checkpoint()
            if not step % _PATIENCE:
                energies[energies > mark / 2], mark = 0, energies.copy()
            if not (active := energies > goals).any():
                break
            effort.steps += 1
            product = graph.product(direction, self.ground)
            lengths = _ratios(energies, column_products(direction, product), active)
            _mix(values, ones, direction, lengths)
            _mix(residual, ones, product, -lengths)
            estimate = self.estimate(residual)
            energies, earlier = column_products(residual, estimate) * (lengths > 0), energies
            _mix(direction, _ratios(energies, earlier, active), estimate, ones)
        return values


def column_products(first: Matrix, second: Matrix) -> Vector:
    totals = np.zeros(first.shape[1])
    _add_products(first, second, totals)
    return totals


def _or_one(diagonal: Vector) -> Vector:
    """A component that has shrunk to one node may have nothing left. Finer levels have dealt with it."""
    return np.where(diagonal > 0, diagonal, 1.0)


def _ratios(above: Vector, below: Vector, wanted: Any) -> Vector:
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=wanted & (below > 0)))


@in_place_kernel
def _add_products(first: Matrix, second: Matrix, totals: Vector) -> None:
    for node in range(len(first)):
        for column in range(len(totals)):
            totals[column] += first[node, column] * second[node, column]


@in_place_kernel
def _mix(target: Matrix, kept: Vector, source: Matrix, added: Vector) -> None:
    for node in range(len(target)):
        for column in range(len(kept)):
            target[node, column] = kept[column] * target[node, column] + added[column] * source[node, column]
