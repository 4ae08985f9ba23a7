"""Conjugate gradients on L + diag(ground), preconditioned by smoothed aggregation.

PyAMG coarsens the graph once. Lambda and the fold change only the ground, so all of them share its levels.
"""

from typing import Any

import numpy as np
from pyamg.aggregation import standard_aggregation
from scipy.sparse import csr_array, diags_array, triu

from solvers.arrays import Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.graphs.elimination import Factor
from solvers.graphs.graph import Graph
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint

_COARSEST = 200
# An edge this share of its node's heaviest, or more, may join two nodes into one.
_STRONG = 0.1
_DAMPING = 0.75
# Ground for the preconditioner alone, as a share of the degree. It keeps rounding from being amplified without limit.
_LEAK = 1e-24


class Hierarchy:
    def __init__(self, graph: Graph) -> None:
        self.graphs = [graph]
        # For each level but the last, nodes × coarser nodes: which each belongs to, and how it is interpolated.
        self.memberships: list[Any] = []
        self.interpolations: list[Any] = []
        while graph.size > _COARSEST:
            checkpoint()
            strong = _strong_edges(graph)
            membership = standard_aggregation(strong)[0].astype(np.float64)
            laplacian = (diags_array(graph.degrees) - graph.weights).tocsr()
            interpolation = _interpolation(laplacian, strong, membership)
            checkpoint()
            upper = triu(interpolation.T.tocsr() @ laplacian @ interpolation, 1)
            graph = Graph.of_edges(upper.shape[0], upper.row, upper.col, -upper.data)
            self.graphs.append(graph)
            self.memberships.append(membership)
            self.interpolations.append(interpolation)
        self.coarsest = graph.weights.toarray()


def _strong_edges(graph: Graph) -> Any:
    weights = graph.weights
    heaviest = np.repeat(weights.max(axis=1).toarray(), np.diff(weights.indptr))
    strong = weights.copy()
    strong.data[strong.data < _STRONG * heaviest] = 0
    strong.eliminate_zeros()
    return strong


def _interpolation(laplacian: Any, strong: Any, membership: Any) -> Any:
    """Smoothed, unless a sample shows that the coarser graph would fill in, as those of networks with hubs do."""
    totals = strong.sum(axis=1)
    smoothed = diags_array(_DAMPING / np.where(totals > 0, totals, 1)) @ (strong @ membership)
    smoothed += (1 - _DAMPING) * membership
    count = membership.shape[1]
    sample = csr_array(smoothed[:, np.arange(0, count, 1 + count // 200)].T) @ laplacian
    allowed = laplacian.nnz * sample.shape[0] / count
    return smoothed if sample.nnz <= 2 * allowed and (sample @ smoothed).nnz <= allowed else membership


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
        for _ in range(effort.limit):
            checkpoint()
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
