"""A table of typed columns, whichever way it arrived."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ColumnType = Literal["number", "boolean", "text", "date", "mixed", "row_number", "empty"]


@dataclass(frozen=True)
class Column:
    """Has `numbers`, or `levels` with `codes`, or both where a number would lose its spelling, as 007 does."""

    name: str
    type: ColumnType
    missing: int
    # NaN where missing.
    numbers: NDArray[np.float64] | None = None
    # Distinct and sorted.
    levels: list[str] | None = None
    # Positions in `levels`; -1 where missing.
    codes: NDArray[np.int32] | None = None
    # Why the column cannot serve as numbers. It is an error only for a request that needs them.
    fault: str | None = None
    # What to tell a caller who uses the column as numbers.
    note: str | None = None
    # Dates: the order that the upload named.
    day_first: bool | None = None


@dataclass(frozen=True)
class Table:
    """Columns by name, in their order."""

    rows: int
    columns: dict[str, Column]
