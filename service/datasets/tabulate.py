"""Named columns of raw cells to a typed table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.datasets.budget import reserve_memory
from service.datasets.checks import listed, quoted
from service.datasets.columns import Style, type_columns
from service.datasets.levels import spell
from service.datasets.spelling import GAPS, clean
from service.datasets.table import Column, Table
from service.schemas.datasets import DateOrder, DecimalMark, UploadOptions
from service.work.context import Context
from solvers.errors import Notice, ProblemError

BYTES_PER_COLUMN = 4096
_NO_NAME = ("", "Unnamed: 0", "__index_level_0__")
_SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 200
_ROWS_WORTH_THREADS = 10_000
_COLUMNS_AT_ONCE = 128
_CELLS_AT_ONCE = 2**15
_NUMBER_TYPES = {int, float, type(None)}


@dataclass(frozen=True)
class Cells:
    """What a reader found. Columns hold numbers, booleans or text."""

    # None where there is no header.
    names: list[str] | None
    columns: list[pa.ChunkedArray]
    # Whether the format has a type for numbers.
    is_typed: bool = True
    # Semicolons suggest a country where 1.234 is above a thousand.
    has_semicolons: bool = False


def tabulate(cells: Cells, options: UploadOptions, field: str, context: Context, notices: list[Notice]) -> Table:
    if not cells.columns or not len(cells.columns[0]):
        raise ProblemError(field, "The table has no rows of data.")
    rows, width = len(cells.columns[0]), len(cells.columns)
    held = sum(column.get_total_buffer_size() for column in cells.columns)
    reserve_memory(held + width * (12 * rows + BYTES_PER_COLUMN), "Reading the table", field, context)
    written = [""] * width if cells.names is None else [clean(name) for name in cells.names]
    names = _distinct_names(written, notices)
    style = _find_style(cells, options, field)

    step = max(1, min(_COLUMNS_AT_ONCE, _CELLS_AT_ONCE // rows))

    def read(start: int) -> list[Column]:
        context.monitor.checkpoint()
        return type_columns(names[start : start + step], cells.columns[start : start + step], style)

    with ThreadPoolExecutor(context.monitor.cores()) as pool:
        groups = (pool.map if rows >= _ROWS_WORTH_THREADS else map)(read, range(0, width, step))
        columns = [column for group in groups for column in group]
    columns = [
        replace(column, type="row_number") if name in _NO_NAME and _numbers_rows(column, position, cells) else column
        for position, (name, column) in enumerate(zip(written, columns, strict=True))
        if name or column.type != "empty"
    ]
    if not columns:
        raise ProblemError(field, "The table has no rows of data.")
    return Table(rows, {column.name: column for column in columns})


def tabulate_records(records: list[dict[str, Any]], field: str, context: Context) -> Table:
    """A key that a record lacks is a gap."""
    names = list(dict.fromkeys(name for record in records for name in record))
    reserve_memory(len(names) * (20 * len(records) + BYTES_PER_COLUMN), "Reading the table", field, context)
    columns = []
    for name in names:
        context.monitor.checkpoint()
        values = [record.get(name) for record in records]
        if not {dict, list}.isdisjoint(map(type, values)):
            row = next(row for row, value in enumerate(values) if isinstance(value, dict | list))
            raise ProblemError(field, f"Row {row} of column {quoted(name)} must be a number, text, a boolean or null.")
        columns.append(column_of_values(values))
    if len(set(map(clean, names))) < len(names):
        raise ProblemError(field, "Two keys differ only in their padding or in how an accent is encoded.")
    return tabulate(Cells(names, columns), UploadOptions(), field, context, [])


def column_of_values(values: Sequence[object]) -> pa.ChunkedArray:
    """Numbers where all values are numbers or gaps, and otherwise their text."""
    types = set(map(type, values))
    if str in types:
        values = [None if isinstance(value, str) and value in GAPS else value for value in values]
        types = set(map(type, values))
    if types <= _NUMBER_TYPES:
        try:
            return pa.chunked_array([pa.array(values, pa.float64() if float in types else pa.int64())])
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers that neither type holds exactly keep their digits as text.
    return pa.chunked_array([pa.array([None if value is None else spell(value) for value in values], pa.string())])


def _distinct_names(written: list[str], notices: list[Notice]) -> list[str]:
    taken, copies, names, renamed = set(written), dict[str, int](), [], []
    for position, original in enumerate(written):
        name = stem = original or f"column_{position}"
        copies.setdefault(stem, 0 if original or stem not in taken else 1)
        copies[stem] += 1
        if copies[stem] > 1:
            while (name := f"{stem}_{copies[stem]}") in taken:
                copies[stem] += 1
            renamed.append(name)
        taken.add(name)
        names.append(name)
    if renamed:
        notices.append(Notice("columns_renamed", f"Columns that repeat an earlier name are now {listed(renamed)}."))
    return names


def _numbers_rows(column: Column, position: int, cells: Cells) -> bool:
    """Whether an unnamed column is an index, which pandas and R leave out of order when rows were picked."""
    numbers = column.numbers
    if numbers is None or column.type != "number" or column.missing or column.fault:
        return False
    if cells.names is None:
        return position == 0 and len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    is_index = position == 0 or bool(cells.names[position].strip())
    return is_index and bool((numbers % 1 == 0).all())


def _find_style(cells: Cells, options: UploadOptions, field: str) -> Style:
    marks = (options.decimal,) if options.decimal else _marks_in_use(cells)
    return Style(
        marks=marks or tuple(DecimalMark),
        trusts_point=marks == (DecimalMark.POINT,) or not (marks or cells.has_semicolons),
        day_first=None if options.date_order is None else options.date_order == DateOrder.DAY_FIRST,
        is_typed=cells.is_typed,
        field=field,
    )


def _marks_in_use(cells: Cells) -> tuple[DecimalMark, ...]:
    """The marks that some cell near the top can only be using for decimals."""
    marks = set()
    if not cells.is_typed and any(pa.types.is_floating(column.type) for column in cells.columns):
        marks.add(DecimalMark.POINT)
    if texts := [column for column in cells.columns[:_SAMPLE_COLUMNS] if pa.types.is_string(column.type)]:
        sample = pa.concat_arrays([chunk for column in texts for chunk in column.slice(0, _SAMPLE_ROWS).chunks])
        patterns = {DecimalMark.POINT: _decimals_pattern(".", ","), DecimalMark.COMMA: _decimals_pattern(",", ".")}
        marks |= {mark for mark in DecimalMark if pc.any(pc.match_substring_regex(sample, patterns[mark])).as_py()}
    return tuple(mark for mark in DecimalMark if mark in marks)


def _decimals_pattern(mark: str, separator: str) -> str:
    unlike_thousands = rf"\d+[{mark}](\d{{1,2}}|\d{{4,}})|(0|\d{{4,}}|\d+([{separator}]\d{{3}})+)[{mark}]\d+"
    return rf"^[^\pL\d.,]*({unlike_thousands})([eE][+-]?\d+)?[^\pL\d.,]*$"
