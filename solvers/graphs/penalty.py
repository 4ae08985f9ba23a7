"""Σ over edges of weight · (fᵢ − fⱼ)², on a graph that is built only when it is first needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.caching import cached_property
from solvers.graphs.forest import Forest
from solvers.graphs.graph import Graph
from solvers.graphs.multigrid import Hierarchy, column_products
from solvers.graphs.neighbours import neighbour_graph, weighted_neighbours
from solvers.penalties.base import Penalty
from solvers.sample import LEVEL_SCALE

# As a share of the heaviest edge. Anything lighter would underflow in the sums.
_LIGHTEST = 1e-250
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Space:
    """Where the nodes lie. Distances are between `points`, which are (x − origin) · multiple."""

    points: Matrix
    origin: Vector
    multiple: Vector
    neighbours: int

    @classmethod
    def of_rows(cls, x: Matrix, neighbours: int, standardize: bool, level_features: list[int]) -> "Space":
        """Every node counts toward the scales. No label does, so all folds can share one graph."""
        origin = x[0] + (x - x[0]).mean(axis=0)
        points = x - origin
        ranges = np.abs(points).max(axis=0)
        varies = ranges > 1e-300
        scale = np.full(len(origin), ranges.max())
        if standardize:
            scale = ranges * (points / np.where(varies, ranges, 1)).std(axis=0)
            scale[level_features] = LEVEL_SCALE
        multiple = varies / np.where(varies, scale, 1)
        points *= multiple
        return cls(points, origin, multiple, neighbours)

    def interpolate(self, x: Any, values: Matrix) -> Matrix:
        """Outputs × rows: what each row of `x` would take as one more unlabelled node. `values` is outputs × nodes."""
        parts = []
        for block in blocks(x.shape[0], max(_CELLS_AT_ONCE, self.points.size) // (x.shape[1] + self.neighbours)):
            rows = x[block] if isinstance(x, np.ndarray) else x[block].toarray()
            # From this far out, all nodes are equally distant to the last digit.
            with np.errstate(over="ignore"):
                queries = np.clip((rows - self.origin) * self.multiple, -1e100, 1e100)
            positions, weights = weighted_neighbours(self.points, self.neighbours, queries)
            weights /= weights.sum(axis=1, keepdims=True)
            parts.append([(output[positions] * weights).sum(axis=1) for output in values])
        return np.hstack(parts)


@dataclass
class Laplacian(Penalty):
    node_count: int
    # The node of each of the problem's rows.
    labelled: Indices
    # With the fields source, target and weight. Without them, nodes are joined to their neighbours in `space`.
    edges: Floats | None
    space: Space | None
    # See `paths.among_labelled`. Where it is worth finding, it makes every fold and lambda small.
    among_labelled: Matrix | None = None

    @cached_property
    def unit(self) -> float:
        """The weights of `graph` are multiples of this."""
        return 1.0 if self.edges is None else float(self.edges["weight"].max()) or 1.0

    @cached_property
    def _arranged(self) -> tuple[Graph, Floats]:
        return self._as_numbered().rearranged()

    @property
    def graph(self) -> Graph:
        return self._arranged[0]

    @property
    def places(self) -> Floats:
        """Each node's position in `graph`."""
        return self._arranged[1]

    @cached_property
    def labelled_places(self) -> Indices:
        return self.places[self.labelled].astype(np.int64)

    def _as_numbered(self) -> Graph:
        if (edges := self.edges) is not None:
            edges = edges[(edges["weight"] > 0) & (edges["source"] != edges["target"])]
            weights = np.maximum(edges["weight"] / self.unit, _LIGHTEST)
            return Graph.of_edges(self.node_count, edges["source"], edges["target"], weights)
        assert self.space is not None
        return neighbour_graph(self.space.points, self.space.neighbours)

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.graph)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.graph)

    def value(self, u: Floats) -> Floats:
        """`u` is outputs × nodes, in the order of `graph`."""
        values = np.ascontiguousarray((u - u[:, :1]).T)
        return np.asarray(self.unit * max(float(column_products(values, self.graph.product(values)).sum()), 0))
