"""Long series and large images, cut down to what a plot can show."""

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector


def evenly(count: int, most: int, keep: int = 0) -> Indices:
    """Positions in order, with the first, the last and `keep` among them."""
    return np.union1d(np.linspace(0, count - 1, min(count, most)).round().astype(np.int64), [keep])


def extremes(values: Vector, most: int) -> Indices:
    """The positions of each stretch's lowest and highest value, so that no spike is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    width = -(-2 * len(values) // most)
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(0, len(values), width)
    return np.unique([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])


def largest(sizes: Floats, most: int) -> Indices:
    """The flat positions of the largest that are above zero, largest first."""
    flat = sizes.ravel()
    candidates = np.flatnonzero(flat > 0)
    if len(candidates) > most:
        candidates = np.sort(candidates[np.argpartition(-flat[candidates], most)[:most]])
    return candidates[np.argsort(-flat[candidates], kind="stable")]


def shrunk(image: Matrix, longest_side: int) -> Matrix:
    """The means of blocks of pixels."""
    for _ in range(2):
        edges = np.linspace(0, len(image), min(len(image), longest_side) + 1).astype(np.int64)
        image = (np.add.reduceat(image, edges[:-1]) / np.diff(edges)[:, None]).T
    return image
