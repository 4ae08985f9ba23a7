"""A table's feature columns as a matrix: gaps filled, and one feature for each level."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from service.datasets.arrays import compressed_rows
from service.datasets.budget import reserve_memory
from service.datasets.checks import listed, quoted
from service.datasets.dates import read_days, settle_day_first
from service.datasets.encoding import MISSING_LEVEL, ColumnEncoding
from service.datasets.observations import Categories
from service.datasets.spelling import read_number
from service.datasets.table import Column
from service.datasets.values import Rows, levels_of, numbers_of
from service.schemas.datasets import DecimalMark
from service.work.context import Context
from solvers.errors import Notice, ProblemError
from solvers.runtime import parallel_map

_UNSEEN = -1
# Below this width, or above this share of non-zeros, dense algebra is faster.
_SPARSE_WIDTH = 500
_SPARSE_DENSITY = 0.1
_BYTES_PER_SPARSE_ENTRY = 48
_CELLS_IN_CACHE = 2**16
_FEWEST_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Feature:
    """One column's part of the matrix."""

    encoding: ColumnEncoding
    # Numbers with their gaps filled, or positions in the encoding's levels.
    values: NDArray[Any]
    gaps: int = 0
    unseen: int = 0


def learn_feature(column: Column, rows: Rows, field: str, *, as_text: bool, drop_first_level: bool) -> Feature:
    if as_text or column.type == "text":
        levels, gaps = _levels_with_gaps(column, rows)
        counts = np.bincount(levels.codes).tolist()
        encoding = ColumnEncoding(name=column.name, levels=levels.names, counts=counts, drops_first=drop_first_level)
        return Feature(encoding, levels.codes, gaps)
    is_date = column.type == "date"
    day_first = settle_day_first(column) if is_date else None
    numbers = _numbers(column, rows, field, is_date, day_first)
    present = numbers[~np.isnan(numbers)] if column.missing else numbers
    # A column with no values in these rows is constant, whatever fills it.
    mean = _mean(present) if len(present) else 0.0
    return _filled(ColumnEncoding(name=column.name, mean=mean, is_date=is_date, day_first=day_first), numbers, column)


def match_feature(column: Column, encoding: ColumnEncoding, rows: Rows, field: str) -> Feature:
    if encoding.levels is None:
        day_first = settle_day_first(column) if encoding.is_date else None
        is_date = encoding.is_date and column.type != "empty"
        numbers = _numbers(column, rows, field, is_date, encoding.day_first if day_first is None else day_first)
        return _filled(encoding, numbers, column)
    levels, gaps = _levels_with_gaps(column, rows)
    exact = {level: position for position, level in enumerate(encoding.levels)}
    positions = [exact.get(level, _UNSEEN) for level in levels.names]
    if _UNSEEN in positions:
        alike = {_meaning(level): position for level, position in exact.items()}
        positions = [exact.get(level, alike.get(_meaning(level), _UNSEEN)) for level in levels.names]
    codes = np.array(positions)[levels.codes]
    return Feature(encoding, codes, gaps if MISSING_LEVEL in exact else 0, int(np.count_nonzero(codes == _UNSEEN)))


def _meaning(level: str) -> str | float:
    """The same for 020 and 20, and for TRUE and true, which one file may spell and another not."""
    if (number := read_number(level, DecimalMark.POINT)) and abs(number.value) < 2**53:
        return number.value
    return level.lower() if level.lower() in ("true", "false") else level


def _levels_with_gaps(column: Column, rows: Rows) -> tuple[Categories, int]:
    levels = levels_of(column, rows)
    if gaps := int(np.count_nonzero(levels.codes < 0)):
        levels = Categories([*levels.names, MISSING_LEVEL], np.where(levels.codes < 0, len(levels.names), levels.codes))
    return levels, gaps


def _numbers(column: Column, rows: Rows, field: str, is_date: bool, day_first: bool | None) -> NDArray[np.float64]:
    if not is_date:
        return numbers_of(column, rows, field)
    days = read_days(column, day_first, field)
    return days if rows is None else days[rows]


def _mean(numbers: NDArray[np.float64]) -> float:
    """About the first value, so that a constant column stays exactly constant when its gaps are filled."""
    return float(numbers[0] + (numbers - numbers[0]).sum() / len(numbers))


def _filled(encoding: ColumnEncoding, numbers: NDArray[np.float64], column: Column) -> Feature:
    if not column.missing:
        return Feature(encoding, numbers)
    gaps = np.isnan(numbers)
    return Feature(encoding, np.where(gaps, encoding.mean or 0.0, numbers), int(np.count_nonzero(gaps)))


def feature_notices(features: list[Feature]) -> list[Notice]:
    numbers = {feature.encoding.name: feature.gaps for feature in features if feature.encoding.levels is None}
    texts = {feature.encoding.name: feature.gaps for feature in features if feature.encoding.levels is not None}
    unseen = {feature.encoding.name: feature.unseen for feature in features}
    notices = []
    for code, counts, outcome in (
        ("values_imputed", numbers, "missing number(s) took their column's mean"),
        ("values_imputed", texts, f"missing text value(s) took the level {MISSING_LEVEL}"),
        ("unseen_level", unseen, "value(s) that the model never saw took their column's average contribution"),
    ):
        if names := [name for name, count in counts.items() if count]:
            notices.append(Notice(code, f"{sum(counts.values())} {outcome}, in {listed(names)}."))
    return notices


def build_matrix(
    features: list[Feature], field: str, context: Context, *, allow_sparse: bool
) -> NDArray[np.float64] | csr_array:
    rows = len(features[0].values)
    starts = np.cumsum([0, *(feature.encoding.width for feature in features)]).tolist()
    width = starts.pop()
    entries = sum(rows + feature.unseen * feature.encoding.width for feature in features)
    is_sparse = allow_sparse and width >= _SPARSE_WIDTH and entries <= _SPARSE_DENSITY * rows * width
    widest = max((feature.encoding for feature in features), key=lambda encoding: encoding.width)
    cause = f", of which column {quoted(widest.name)} gives {widest.width:,}," if widest.width > 1 else ""
    size = 8 * rows * len(features) + (_BYTES_PER_SPARSE_ENTRY * entries if is_sparse else 8 * rows * width)
    reserve_memory(size, f"A matrix of {rows:,} rows and {width:,} features{cause}", field, context)
    context.monitor.checkpoint()
    if not width:
        raise ProblemError(field, "The table has no features: each text column has just one level.")
    placed = list(zip(starts, features, strict=True))
    return _sparse(placed, rows, width) if is_sparse else _dense(placed, rows, width)


def _level_shares(encoding: ColumnEncoding) -> NDArray[np.float64]:
    return np.array(encoding.counts[encoding.drops_first :], np.float64) / float(sum(encoding.counts))


def _dense(placed: list[tuple[int, Feature]], rows: int, width: int) -> NDArray[np.float64]:
    x = np.zeros((rows, width))
    if numbers := {start: feature.values for start, feature in placed if feature.encoding.levels is None}:
        # Columns become rows a block at a time, which stays in the cache.
        step = max(_FEWEST_BLOCK_ROWS, _CELLS_IN_CACHE // len(numbers))
        columns = slice(None) if len(numbers) == width else np.array(list(numbers))

        def fill(top: int) -> None:
            x[top : top + step, columns] = np.array([values[top : top + step] for values in numbers.values()]).T

        parallel_map(fill, range(0, rows, step), x.size)
    for start, feature in placed:
        if feature.encoding.levels is not None:
            kept = np.flatnonzero(feature.values >= feature.encoding.drops_first)
            x[kept, feature.values[kept] + start - feature.encoding.drops_first] = 1
            x[feature.values == _UNSEEN, start : start + feature.encoding.width] = _level_shares(feature.encoding)
    return x


def _sparse(placed: list[tuple[int, Feature]], rows: int, width: int) -> csr_array:
    parts = []
    for start, feature in placed:
        encoding = feature.encoding
        if encoding.levels is None:
            kept = np.flatnonzero(feature.values)
            parts.append((feature.values[kept], kept, np.full(len(kept), start)))
            continue
        kept = np.flatnonzero(feature.values >= encoding.drops_first)
        parts.append((np.ones(len(kept)), kept, feature.values[kept] + start - encoding.drops_first))
        unseen = np.flatnonzero(feature.values == _UNSEEN)
        shares, columns = _level_shares(encoding), np.arange(start, start + encoding.width)
        parts.append((np.tile(shares, len(unseen)), unseen.repeat(encoding.width), np.tile(columns, len(unseen))))
    values, row_numbers, column_numbers = map(np.concatenate, zip(*parts, strict=True))
    matrix = csr_array((values, (row_numbers, column_numbers)), (rows, width))
    return compressed_rows(matrix.data, matrix.indices, matrix.indptr, width)
