"""Gaussian elimination of a small dense L + diag(ground), with no subtraction: a weak link keeps its digits."""

import numpy as np
from scipy.linalg.lapack import dtrtrs

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel


class Factor:
    """Every component of the graph must have some ground."""

    def __init__(self, weights: Matrix, ground: Vector) -> None:
        shares, self._pivots = weights.copy(), np.empty(len(ground))
        _eliminate(shares, ground.copy(), self._pivots)
        self._lower = -shares.T

    def solve(self, load: Matrix) -> Matrix:
        half = dtrtrs(self._lower, load, lower=True, unitdiag=True)[0] / self._pivots[:, None]
        return np.ascontiguousarray(dtrtrs(self._lower, half, lower=True, trans=1, unitdiag=True)[0])


def without_nodes(weights: Matrix, gone: Indices, kept: Indices) -> tuple[Matrix, Matrix]:
    """The weights among `kept` that stand in for the whole graph, and each `gone` node's value as a mix of theirs."""
    across = weights[np.ix_(gone, kept)]
    mixes = Factor(weights[np.ix_(gone, gone)], across.sum(axis=1)).solve(across) if len(gone) else across
    reduced = weights[np.ix_(kept, kept)] + across.T @ mixes
    np.fill_diagonal(reduced, 0)
    return reduced, mixes


@in_place_kernel
def _eliminate(weights: Matrix, ground: Vector, pivots: Vector) -> None:
    """Reads the upper triangle, and leaves in it each node's shares of the later ones."""
    size = len(pivots)
    for node in range(size):
        later = weights[node, node + 1 :]
        pivot = ground[node]
        for position in range(len(later)):
            pivot += later[position]
        pivots[node] = pivot
        for position in range(len(later)):
            share = later[position] / pivot
            if share != 0:
                other = node + 1 + position
                ground[other] += share * ground[node]
                source, target = later[position + 1 :], weights[other, other + 1 :]
                for column in range(len(source)):
                    target[column] += share * source[column]
            later[position] = share
