"""Names for array types. Those with a `Layout` can be the arguments of a compiled kernel."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    """A C-ordered array with one of these element types."""

    dimensions: int
    dtypes: tuple[str, ...] = ("float64",)
    readonly: bool = False


Floats = NDArray[Any]
Mask = NDArray[np.bool_]
Vector = Annotated[Floats, Layout(1)]
Matrix = Annotated[Floats, Layout(2)]
FrozenMatrix = Annotated[Floats, Layout(2, readonly=True)]
SingleOrDoubleMatrix = Annotated[Floats, Layout(2, ("float32", "float64"))]
Indices = Annotated[NDArray[np.int64], Layout(1, ("int64",))]
SmallIndices = Annotated[NDArray[np.uint32], Layout(1, ("uint32",))]

EPSILON = float(np.finfo(np.float64).eps)


def blocks(count: int, size: int) -> list[slice]:
    """Cuts `count` items into the fewest even runs of at most `size`."""
    pieces = max(1, -(-count // max(size, 1)))
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]
