"""Deciding what one column of cells holds."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.datasets.checks import OUT_OF_RANGE, quoted
from service.datasets.dates import are_dates
from service.datasets.encoding import LARGEST_NUMBER
from service.datasets.levels import sort_levels
from service.datasets.spelling import GAPS, GAPS_AMONG_NUMBERS, clean, read_number
from service.datasets.table import Column
from service.schemas.datasets import DecimalMark
from solvers.errors import ProblemError

_PROBE_ROWS = 32
_EXACT_INTEGERS = 2**53
_THOUSANDS_WITH_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_LIST_AS_CATEGORICAL = "If these are codes, list the column in `categorical`."


@dataclass(frozen=True)
class Style:
    """What is known about how a table's cells are written."""

    # The decimal marks that the table may be using. With both, a column of numbers such as 1,234 is ambiguous.
    marks: tuple[DecimalMark, ...] = tuple(DecimalMark)
    # Whether 1.234 can be taken at face value.
    trusts_point: bool = True
    day_first: bool | None = None
    # Whether the format has a type for numbers, so that text was meant as text.
    is_typed: bool = False
    field: str = "body"


def type_columns(names: list[str], columns: list[pa.ChunkedArray], style: Style) -> list[Column]:
    """Short columns are tried as one, since each call into Arrow costs as much as a thousand cells."""
    if len(columns) > 1 and not style.is_typed and all(pa.types.is_string(cells.type) for cells in columns):
        joined = pa.chunked_array([pa.concat_arrays([chunk for cells in columns for chunk in cells.chunks])])
        numbers = _plain_numbers(joined, style)
        if numbers is not None and not _has_leading_zeros(joined, numbers) and not _has_lost_digits(numbers):
            return list(map(_number_column, names, numbers.reshape(len(names), -1)))
    return [type_column(name, cells, style) for name, cells in zip(names, columns, strict=True)]


def type_column(name: str, cells: pa.ChunkedArray, style: Style) -> Column:
    kind = cells.type
    if pa.types.is_boolean(kind):
        return replace(_number_column(name, _doubles(cells)), type="boolean")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        column = _number_column(name, doubles := _doubles(cells))
        is_rounded = pa.types.is_integer(kind) and _has_lost_digits(doubles)
        return _with_spelling(column, cells.cast(pa.string())) if is_rounded else column
    if pa.types.is_string(kind) and (numbers := _plain_numbers(cells, style)) is not None:
        column = _number_column(name, numbers)
        if _has_leading_zeros(cells, numbers):
            note = f"Column {quoted(name)} has leading zeros, and was read as numbers. {_LIST_AS_CATEGORICAL}"
            column = replace(_with_spelling(column, cells), note=note)
        elif _has_lost_digits(numbers):
            column = _with_spelling(column, cells)
    else:
        column = _written_column(name, cells, style)
    if style.is_typed and column.type == "number":
        return replace(column, note=f"Column {quoted(name)} is text, but was read as numbers. {_LIST_AS_CATEGORICAL}")
    return column


def text_column(name: str, cells: pa.ChunkedArray) -> Column:
    """Whatever the cells look like."""
    levels, codes = _distinct(cells)
    return Column(name, "text", int(np.count_nonzero(codes < 0)), levels=levels, codes=codes)


def _doubles(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    numbers: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).to_numpy()
    return numbers


def _number_column(name: str, numbers: NDArray[np.float64]) -> Column:
    with np.errstate(over="ignore", invalid="ignore"):
        # One product shows that no number is missing or too large.
        if numbers @ numbers < LARGEST_NUMBER**2:
            return Column(name, "number", 0, numbers)
    missing = int(np.count_nonzero(np.isnan(numbers)))
    fault = None
    if (too_large := np.abs(numbers) > LARGEST_NUMBER).any():
        fault = f"Row {np.argmax(too_large)} of column {quoted(name)} {OUT_OF_RANGE}."
    return Column(name, "empty" if missing == len(numbers) else "number", missing, numbers, fault=fault)


def _has_lost_digits(numbers: NDArray[np.float64]) -> bool:
    return bool(np.fmax.reduce(np.abs(numbers)) >= _EXACT_INTEGERS)


def _has_leading_zeros(cells: pa.ChunkedArray, numbers: NDArray[np.float64]) -> bool:
    is_count = (numbers >= 1) & (numbers == np.floor(numbers))
    return bool(is_count.any() and (is_count & pc.starts_with(cells, "0").fill_null(False).to_numpy()).any())


def _with_spelling(column: Column, cells: pa.ChunkedArray) -> Column:
    levels, codes = _distinct(cells)
    return replace(column, levels=levels, codes=codes)


def _plain_numbers(cells: pa.ChunkedArray, style: Style) -> NDArray[np.float64] | None:
    """The fast way, for columns that have nothing but bare numbers, padding and gaps."""
    if not style.trusts_point and pc.any(pc.match_substring_regex(cells, _THOUSANDS_WITH_POINT)).as_py():
        return None
    if (numbers := _cast(cells)) is not None:
        return numbers
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(GAPS, pa.string())), None, cells)
    if style.marks == (DecimalMark.COMMA,):
        cells = pc.replace_substring(cells, ",", ".")
    return _cast(cells)


def _cast(cells: pa.ChunkedArray) -> NDArray[np.float64] | None:
    try:
        # A cast does not stop at its first failure, so a text column should fail on a few rows.
        if len(cells) > 8 * _PROBE_ROWS:
            _doubles(cells.slice(0, _PROBE_ROWS))
        return _doubles(cells)
    except pa.ArrowInvalid:
        return None


def _distinct(cells: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    encoded = cells.dictionary_encode().unify_dictionaries()
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks]).cast(pa.int32()).fill_null(-1).to_numpy()
    written = [clean(text or "") for text in encoded.chunk(0).dictionary.to_pylist()]
    is_used = np.bincount(indices + 1, minlength=len(written) + 1)[1:] > 0
    levels = sort_levels({text for text, used in zip(written, is_used.tolist(), strict=True) if used} - GAPS)
    positions = {level: position for position, level in enumerate(levels)}
    return levels, np.array([*(positions.get(text, -1) for text in written), -1], np.int32)[indices]


def _written_column(name: str, cells: pa.ChunkedArray, style: Style) -> Column:
    """The thorough way, which looks at each distinct text once."""
    levels, codes = _distinct(cells)
    if {level.lower() for level in levels} <= {"true", "false"}:
        column = _number_column(name, np.array([*(level.lower() == "true" for level in levels), np.nan])[codes])
        return replace(column, type="boolean") if levels else column
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)
    text = Column(name, "text", int(counts[0]), levels=levels, codes=codes)
    if are_dates(levels):
        fault = f"Row {np.argmax(codes >= 0)} of column {quoted(name)} is not a number."
        return replace(text, type="date", fault=fault, day_first=style.day_first)
    values, unit = _read_levels(name, levels, codes, style)
    is_number = ~np.isnan(values)
    is_stray = ~is_number & (np.array([level not in GAPS_AMONG_NUMBERS for level in levels]) | ~is_number.any())
    if not is_stray.any():
        column = _number_column(name, np.append(values, np.nan)[codes])
        note = f"Column {quoted(name)} holds percentages, which were read as fractions: 5% is 0.05."
        return replace(column, note=note) if unit == "%" else column
    fault = f"Row {np.argmax(np.append(is_stray, False)[codes])} of column {quoted(name)} is not a number"
    if counts[1:][is_number].sum() < counts[1:][is_stray].sum() and is_number.sum() <= is_stray.sum():
        return replace(text, fault=f"{fault}.")
    advice = "Correct it, or list the column in `categorical` or `exclude`."
    return replace(text, type="mixed", fault=f"{fault} like the others. {advice}")


def _read_levels(
    name: str, levels: list[str], codes: NDArray[np.int32], style: Style
) -> tuple[NDArray[np.float64], str]:
    """Each level's number or NaN, under the decimal mark that reads more of them."""
    readings = {mark: _read_with(levels, mark) for mark in DecimalMark}
    unread = {mark: np.count_nonzero(np.isnan(values)) for mark, (values, _) in readings.items()}
    best = [mark for mark in DecimalMark if unread[mark] == min(unread.values())]
    if len(best) == 1 or len(style.marks) == 1:
        return readings[best[0] if len(best) == 1 else style.marks[0]]
    by_point, by_comma = (readings[mark][0] for mark in DecimalMark)
    differs = (by_point < by_comma) | (by_point > by_comma)
    if differs.any() and unread[DecimalMark.POINT] == len(GAPS_AMONG_NUMBERS.intersection(levels)):
        message = (
            f"Row {np.argmax(np.append(differs, False)[codes])} of column {quoted(name)} is ambiguous: its mark may "
            "set off decimals or thousands. Upload with `decimal=point` or `decimal=comma`, or write plain numbers."
        )
        raise ProblemError(style.field, message, "ambiguous_input")
    return readings[DecimalMark.POINT]


def _read_with(levels: list[str], mark: DecimalMark) -> tuple[NDArray[np.float64], str]:
    """A number in another unit than most is not read."""
    quantities = [read_number(level, mark) for level in levels]
    units = Counter(quantity.unit for quantity in quantities if quantity)
    unit = max(units, key=units.__getitem__, default="")
    values = [found.value if found and (found.unit == unit or found.value == 0) else np.nan for found in quantities]
    return np.array(values), unit
