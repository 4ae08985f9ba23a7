"""A typed column as the numbers or levels that its part in a request needs."""

import numpy as np
from numpy.typing import NDArray

from service.datasets.checks import quoted
from service.datasets.levels import spell_number
from service.datasets.observations import Categories
from service.datasets.table import Column
from solvers.errors import ProblemError

# The rows that have a target, or None for all of them.
Rows = NDArray[np.int64] | None


def numbers_of(column: Column, rows: Rows, field: str) -> NDArray[np.float64]:
    """NaN where missing."""
    if column.fault or column.numbers is None:
        raise ProblemError(field, column.fault or f"Column {quoted(column.name)} must hold numbers.")
    return column.numbers if rows is None else column.numbers[rows]


def levels_of(column: Column, rows: Rows) -> Categories:
    """The levels that these rows have. A gap's code is -1."""
    codes: NDArray[np.signedinteger]
    if column.levels is not None and column.codes is not None:
        names, codes = column.levels, column.codes
    else:
        distinct, codes = np.unique(np.asarray(column.numbers), return_inverse=True)
        numbers = distinct[~np.isnan(distinct)].tolist()
        codes = np.where(codes < len(numbers), codes, -1)
        names = [str(bool(value)).lower() if column.type == "boolean" else spell_number(value) for value in numbers]
    if rows is None:
        return Categories(names, codes.astype(np.int64))
    codes = codes[rows]
    used = np.unique(codes[codes >= 0])
    return Categories([names[code] for code in used], np.where(codes < 0, -1, np.searchsorted(used, codes)))


def gaps_of(column: Column) -> NDArray[np.bool_]:
    return np.asarray(column.codes) < 0 if column.numbers is None else np.isnan(column.numbers)


def require_complete(column: Column, rows: Rows, field: str) -> None:
    if not column.missing:
        return
    gaps = np.flatnonzero(gaps_of(column))
    if len(gaps := gaps if rows is None else np.intersect1d(gaps, rows)):
        raise ProblemError(field, f"Row {gaps[0]} of column {quoted(column.name)} is missing.")
