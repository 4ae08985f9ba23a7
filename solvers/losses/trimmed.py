"""The mean of r² over the rows that fit best."""

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Loss, over_outputs


class Trimmed(Loss):
    shifts_with_target = True

    def __init__(self, trim: float) -> None:
        self._trim = trim

    def value(self, y: Matrix, eta: Floats) -> Floats:
        """A row that is discarded sways the mean no more than the worst that is kept, so it counts as that."""
        squares = over_outputs(np.square(y - eta))
        kept = self._kept_count(squares.shape[-1])
        worst = np.partition(squares, kept - 1)[..., kept - 1 : kept]
        return np.asarray(np.minimum(squares, worst) * (squares.shape[-1] / kept))

    def mean(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        squares = over_outputs(np.square(y - eta))
        return np.asarray((squares * self.kept_weights(squares, weights)).sum(axis=-1))

    def slope(self, y: Matrix, eta: Floats) -> Floats:
        """For a row that is kept."""
        return np.asarray(2 * (eta - y))

    def kept_weights(self, squares: Floats, weights: Vector) -> Floats:
        """The weights of the rows with the least squares, scaled to sum to 1. The last row may be kept in part."""
        count, kept = len(weights), self._kept_count(len(weights))
        if squares.ndim == 1 and (weights == weights[0]).all():
            shares: Floats = np.zeros(count)
            shares[squares.argpartition(kept - 1)[:kept]] = 1 / kept
            return shares
        order, shares = np.argsort(squares), np.empty(squares.shape)
        ordered = weights[order] * (count / kept)
        room = 1 - (np.cumsum(ordered, axis=-1) - ordered)
        np.put_along_axis(shares, order, np.where(room > 1e-11, np.minimum(ordered, room + 1e-11), 0), axis=-1)
        return shares

    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        """The best rows for a constant are neighbours in sorted order, so every such window is tried."""
        target = y[0] if offset is None else y[0] - offset
        order = np.argsort(target)
        edges = np.append(0, np.cumsum(weights[order]))
        middle, mass = int(np.searchsorted(edges, 0.5)) - 1, self._kept_count(len(target)) / len(target)
        values = target[order] - target[order[middle]]
        starts = np.clip(np.concatenate([edges, edges - mass]), 0, 1 - mass)

        def window_means(terms: Vector) -> Vector:
            # Summed outwards from the middle, so that an outlier's digits are only in the windows that hold it.
            terms = terms * weights[order]
            totals = np.concatenate([-np.cumsum(terms[:middle][::-1])[::-1], [0], np.cumsum(terms[middle:])])
            return np.asarray((np.interp(starts + mass, edges, totals) - np.interp(starts, edges, totals)) / mass)

        means = window_means(values)
        return np.array([target[order[middle]] + means[np.argmin(window_means(values**2) - means**2)]])

    def _kept_count(self, count: int) -> int:
        return count - int(self._trim * count + 1e-9)
