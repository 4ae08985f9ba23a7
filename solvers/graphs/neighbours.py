"""Exact nearest neighbours, and the weights that they are given."""

import numpy as np
from scipy.spatial import KDTree

from solvers.arrays import Floats, Indices, Matrix, SingleOrDoubleMatrix, Vector, blocks
from solvers.compiled import in_place_kernel
from solvers.graphs.graph import Graph
from solvers.runtime import checkpoint, parallel_map

# With more features than this, a tree prunes too little to beat matrix products.
_MOST_FOR_A_TREE = 7
_QUERIES_PER_TILE, _POINTS_PER_TILE, _RUN = 256, 1024, 64
_DECAY, _FAINTEST = 4.0, 1e-6


def weighted_neighbours(points: Matrix, count: int, queries: Matrix) -> tuple[Floats, Matrix]:
    """Queries × count: positions in `points`, and their weights."""
    positions, squares = _nearest(points, queries, count)
    return positions, _weights(squares)


def neighbour_graph(points: Matrix, count: int) -> Graph:
    """Each point gives half its weight to each neighbour, and less where points are sparse, as between clusters."""
    size = len(points)
    positions, squares = _nearest(points, points, count + 1)
    itself = positions == np.arange(size)[:, None]
    # A point with many copies may not have been found among them.
    itself[:, -1] |= ~itself.any(axis=1)
    squares = squares[~itself].reshape(size, count)
    weights, reach = _weights(squares) / 2, squares[:, -1:]
    if reach.any():
        usual = np.median(reach[reach > 0])
        weights *= np.maximum(usual / np.maximum(reach, usual), _FAINTEST)
    return Graph.of_edges(size, np.repeat(np.arange(size), count), positions[~itself], weights.ravel())


def _weights(squares: Matrix) -> Matrix:
    """The bandwidth is the distance to the last neighbour, so no weight underflows, however far out a point is."""
    return np.asarray(np.exp(-_DECAY * squares / np.where(squares[:, -1:] > 0, squares[:, -1:], 1)))


def _nearest(points: Matrix, queries: Matrix, count: int) -> tuple[Floats, Matrix]:
    """Positions and squared distances, in any one unit, nearest first."""
    positions, squares = np.zeros((len(queries), count), np.int64), np.full((len(queries), count), np.inf)
    if points.shape[1] <= _MOST_FOR_A_TREE:
        _search_tree(points, queries, positions, squares)
    else:
        _search_tiles(points, queries, positions, squares)
    return positions, squares


def _search_tree(points: Matrix, queries: Matrix, positions: Floats, squares: Matrix) -> None:
    tree = KDTree(points, balanced_tree=False)
    # In the tree's own order, one search finds in the cache what the last one read.
    order = tree.indices if queries is points else np.arange(len(queries))

    def search(block: slice) -> None:
        checkpoint()
        rows = order[block]
        distances, positions[rows] = tree.query(queries[rows], range(1, positions.shape[1] + 1))
        squares[rows] = distances**2

    parallel_map(search, blocks(len(queries), 2048), 500 * queries.size)


def _search_tiles(points: Matrix, queries: Matrix, positions: Floats, squares: Matrix) -> None:
    """Products in single precision give a lower bound on each distance. Only those it cannot rule out are measured."""
    width, unit = points.shape[1], np.abs(points).max() or 1.0
    # Squares must stay in the range of single precision. So far out, no node is nearer than another.
    points, queries = np.ascontiguousarray(points / unit), np.clip(queries, -1e15 * unit, 1e15 * unit, order="C") / unit
    shrink = 1 - 4 * (width + 4) * float(np.finfo(np.float32).eps)
    right = np.column_stack([points, shrink * np.square(points).sum(axis=1)]).astype(np.float32)
    tiles = blocks(len(points), _POINTS_PER_TILE)
    columns = [np.ascontiguousarray(right[tile].T) for tile in tiles]

    def search(block: slice) -> None:
        own = queries[block]
        left = np.column_stack([-2 * own, np.ones(len(own))]).astype(np.float32)
        # The last term covers products that underflow.
        rest = shrink * np.square(own).sum(axis=1) - 1e-30
        for tile, column in zip(tiles, columns, strict=True):
            checkpoint()
            _admit(left @ column, rest, own, points, tile.start, positions[block].ravel(), squares[block])

    work = min(len(queries), _QUERIES_PER_TILE) * min(len(points), _POINTS_PER_TILE) * (width + 8)
    parallel_map(search, blocks(len(queries), _QUERIES_PER_TILE), work)


@in_place_kernel
def _admit(
    bounds: SingleOrDoubleMatrix,
    rest: Vector,
    queries: Matrix,
    points: Matrix,
    first: int,
    positions: Indices,
    squares: Matrix,
) -> None:
    """Keeps each query's list sorted. Its squared distance to point `first` + j is at least bounds[:, j] + rest."""
    count = squares.shape[1]
    for query in range(len(queries)):
        for start in range(0, bounds.shape[1], _RUN):
            run, limit = bounds[query, start : start + _RUN], np.float32(squares[query, -1] - rest[query])
            # This loop vectorises, and for most runs it is the only one.
            hopeful = False
            for offset in range(len(run)):
                hopeful |= run[offset] <= limit
            for offset in range(len(run) if hopeful else 0):
                if run[offset] > limit:
                    continue
                point, square, place = first + start + offset, 0.0, count - 1
                for feature in range(points.shape[1]):
                    square += (queries[query, feature] - points[point, feature]) ** 2
                if square < squares[query, place]:
                    while place and squares[query, place - 1] > square:
                        squares[query, place] = squares[query, place - 1]
                        positions[query * count + place] = positions[query * count + place - 1]
                        place -= 1
                    squares[query, place], positions[query * count + place] = square, point
