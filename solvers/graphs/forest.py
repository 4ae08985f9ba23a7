"""The certificate: a spanning forest, along which any residual can be carried to the labels.

That flow is a feasible point of the dual, and its energy is the duality gap.
"""

import numpy as np
from scipy.sparse import triu
from scipy.sparse.csgraph import minimum_spanning_tree

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.graphs.graph import Graph


class Forest:
    """Of the heaviest edges."""

    def __init__(self, graph: Graph) -> None:
        edges = minimum_spanning_tree(-triu(graph.weights, format="csr"), overwrite=True).tocoo()
        order, parents, self.components = Graph.of_edges(graph.size, edges.row, edges.col, edges.data).search()
        self.component_count = int(self.components.max()) + 1
        self._leaves_first, self._parents = order[::-1].astype(np.int64), parents.astype(np.int64)
        self._weights = np.zeros(graph.size)
        self._weights[np.where(parents[edges.row] == edges.col, edges.row, edges.col)] = -edges.data

    def gap(self, ground: Vector, residual: Matrix) -> float:
        """At least rᵀ(L + diag(ground))⁻¹r, summed over columns, since leaving edges out only makes L smaller."""
        return _energy(self._leaves_first, self._parents, self._weights, ground.copy(), residual.copy())


@in_place_kernel
def _energy(leaves_first: Indices, parents: Indices, weights: Vector, ground: Vector, residual: Matrix) -> float:
    energy = 0.0
    for node in leaves_first:
        parent, pivot = parents[node], ground[node] + weights[node]
        for column in range(residual.shape[1]):
            energy += residual[node, column] * (residual[node, column] / pivot)
        if parent < len(ground):
            share = weights[node] / pivot
            ground[parent] += share * ground[node]
            for column in range(residual.shape[1]):
                residual[parent, column] += share * residual[node, column]
    return energy
