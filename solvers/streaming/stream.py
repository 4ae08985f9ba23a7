"""Rows that arrive a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from solvers.arrays import Floats, Indices, Layout, Vector
from solvers.compiled import kernel

FrozenVector = Annotated[Floats, Layout(1, readonly=True)]


@dataclass(frozen=True)
class Batch:
    """Rows with one output. Every weight is positive."""

    # One for each feature.
    columns: list[Vector]
    y: Vector
    weights: Vector
    offset: Vector | None
    # Each row's fold.
    parts: Indices


# One pass: gives each shard's batches to a function that pickles, wherever the shard is read, and lists the outcomes.
# It is told how many bytes an outcome takes.
Sweep = Callable[[Callable[[Iterator[Batch]], Any], int], list[Any]]


@kernel
def deviations(values: FrozenVector, reference: float) -> tuple[float, float]:
    """The sum of the values less `reference`, and of the squares of those."""
    total = squares = 0.0
    for row in range(len(values)):
        deviation = values[row] - reference
        total += deviation
        squares += deviation * deviation
    return total, squares
