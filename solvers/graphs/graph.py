"""A weighted graph, and products with its Laplacian L. Values on it are nodes × columns."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from solvers.arrays import Floats, Matrix, SmallIndices, Vector
from solvers.compiled import in_place_kernel


class Graph:
    def __init__(self, weights: Any) -> None:
        """`weights` is a symmetric CSR array with nothing on its diagonal."""
        weights.sort_indices()
        self.weights, self.size = weights, weights.shape[0]
        self.ones = np.ones(self.size)
        self.degrees: Vector = weights @ self.ones
        self._neighbours, bounds = weights.indices.view(np.uint32), weights.indptr.view(np.uint32)
        self._starts, self._ends = bounds[:-1], bounds[1:]
        # Where each node's earlier neighbours give way to its later ones.
        self._middles = np.empty(self.size, np.uint32)
        _find_middles(bounds, self._neighbours, self._middles)

    @classmethod
    def of_edges(cls, size: int, sources: Floats, targets: Floats, weights: Vector) -> "Graph":
        """The weights of edges that join the same two nodes add up."""
        one_way = csr_array((weights, (sources.astype(np.int32), targets.astype(np.int32))), (size, size))
        return cls(one_way + one_way.T)

    def search(self) -> tuple[Floats, Floats, Floats]:
        """Breadth first: the nodes in order, each one's parent (`size` for a root), and each one's component."""
        weights, size = self.weights, self.size
        count, components = connected_components(weights, connection="strong")
        # One more node, with an edge to each component, lets a single search reach them all.
        roots = np.empty(count, np.int32)
        roots[components] = np.arange(size)
        indices, bounds = np.append(weights.indices, roots), np.append(weights.indptr, np.int32(weights.nnz + count))
        rooted = csr_array((np.ones(len(indices)), indices, bounds), (size + 1, size + 1))
        order, parents = breadth_first_order(rooted, size)
        return order[1:], parents[:-1], components

    def rearranged(self) -> tuple["Graph", Floats]:
        """The same graph with neighbours close in memory, which halves the time of a solve, and each node's place."""
        order, places = self.search()[0], np.empty(self.size, np.int32)
        places[order] = np.arange(self.size)
        rows = self.weights[order]
        return Graph(csr_array((rows.data, places[rows.indices], rows.indptr), rows.shape)), places

    def product(self, values: Matrix, ground: Vector | None = None) -> Matrix:
        """(L + diag(ground)) values, from the differences along edges, so that a level costs no digits."""
        product = np.empty_like(values)
        own = np.zeros(self.size) if ground is None else ground
        self._pull(self._starts, self._ends, values, -self.ones, values, own, product, differences=True)
        return product

    def sweep_forward(self, load: Matrix, inverse_diagonal: Vector) -> tuple[Matrix, Matrix]:
        """One Gauss-Seidel sweep from zero, and the residual that it leaves."""
        values, residual = np.zeros_like(load), np.empty_like(load)
        self._pull(self._starts, self._middles, values, inverse_diagonal, load, inverse_diagonal, values)
        self._pull(self._middles, self._ends, values, self.ones, load, np.zeros(self.size), residual)
        return values, residual

    def sweep_backward(self, values: Matrix, load: Matrix, inverse_diagonal: Vector) -> None:
        self._pull(self._starts, self._ends, values, inverse_diagonal, load, inverse_diagonal, values, backward=True)

    def _pull(self, starts: Any, ends: Any, *arrays: Any, differences: bool = False, backward: bool = False) -> None:
        values, scale, load, share, target = arrays
        _pull(
            starts,
            ends,
            self._neighbours,
            self.weights.data,
            values,
            scale,
            load,
            share,
            target,
            float(differences),
            backward,
        )


@in_place_kernel
def _find_middles(bounds: SmallIndices, neighbours: SmallIndices, middles: SmallIndices) -> None:
    for node in range(len(middles)):
        middles[node] = bounds[node]
        for edge in range(bounds[node], bounds[node + 1]):
            middles[node] += neighbours[edge] < node


@in_place_kernel
def _pull(
    starts: SmallIndices,
    ends: SmallIndices,
    neighbours: SmallIndices,
    weights: Vector,
    values: Matrix,
    scale: Vector,
    load: Matrix,
    share: Vector,
    target: Matrix,
    less: float,
    backward: bool,
) -> None:
    """Node by node, target = share · load + scale · Σ weight · (the neighbour's value − less · the node's own)."""
    size, width = values.shape
    for step in range(size):
        node = size - 1 - step if backward else step
        # Four columns at a time keep their sums in registers.
        for first in range(0, width - 3, 4):
            a, b, c, d = np.uint32(first), np.uint32(first + 1), np.uint32(first + 2), np.uint32(first + 3)
            own_a, own_b = less * values[node, a], less * values[node, b]
            own_c, own_d = less * values[node, c], less * values[node, d]
            sum_a = sum_b = sum_c = sum_d = 0.0
            for edge in range(starts[node], ends[node]):
                other, weight = neighbours[edge], weights[edge]
                sum_a += weight * (values[other, a] - own_a)
                sum_b += weight * (values[other, b] - own_b)
                sum_c += weight * (values[other, c] - own_c)
                sum_d += weight * (values[other, d] - own_d)
            target[node, a] = share[node] * load[node, a] + scale[node] * sum_a
            target[node, b] = share[node] * load[node, b] + scale[node] * sum_b
            target[node, c] = share[node] * load[node, c] + scale[node] * sum_c
            target[node, d] = share[node] * load[node, d] + scale[node] * sum_d
        for column in range(width - width % 4, width):
            a = np.uint32(column)
            own_a, sum_a = less * values[node, a], 0.0
            for edge in range(starts[node], ends[node]):
                sum_a += weights[edge] * (values[neighbours[edge], a] - own_a)
            target[node, a] = share[node] * load[node, a] + scale[node] * sum_a
