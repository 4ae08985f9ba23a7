"""Rows that arrive a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from solvers.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Batch:
    """Rows with one output. Every weight is positive."""

    x: Matrix
    y: Vector
    weights: Vector
    offset: Vector | None
    # Each row's fold.
    parts: Indices


# One pass: gives each shard's batches to a function that pickles, wherever the shard is read, and lists the outcomes.
Sweep = Callable[[Callable[[Iterator[Batch]], Any]], list[Any]]
