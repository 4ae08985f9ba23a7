"""Anderson's acceleration of a fixed-point iteration, at every step and over a sliding window."""

import numpy as np
from scipy.linalg import lapack

from solvers.arrays import Floats, Vector

_WINDOW = 8


class Mixer:
    """A mixture that lengthens the next move is taken back."""

    def __init__(self) -> None:
        self._ends = self._moves = np.empty(0)
        self._products = np.empty((_WINDOW, _WINDOW))
        self._count, self._length = 0, np.inf

    def next(self, end: Floats, move: Vector) -> Floats:
        """Where to step from, after a step that made `move`, which is not zero, and came to `end`."""
        if not self._ends.size:
            self._ends, self._moves = np.empty((_WINDOW, end.size)), np.empty((_WINDOW, move.size))
        length = float(move @ move)
        if self._count > 1 and length > self._length:
            plain, self._count = self._ends[(self._count - 1) % _WINDOW], 0
            return np.array(plain).reshape(end.shape)
        slot, used = self._count % _WINDOW, min(self._count + 1, _WINDOW)
        self._ends[slot], self._moves[slot] = end.ravel(), move
        self._products[slot, :used] = self._products[:used, slot] = self._moves[:used] @ move
        self._products[slot, slot] *= 1 + 1e-10
        self._count, self._length = self._count + 1, length
        _, shares, failed = lapack.dposv(self._products[:used, :used], np.full(used, length))
        if failed or used == 1:
            return end
        return np.asarray(shares / shares.sum() @ self._ends[:used]).reshape(end.shape)
