"""A shard's rows as the solvers' batches, by the rules of any other table. This runs wherever the shard is read."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.datasets.checks import quoted
from service.datasets.columns import Style, text_column, type_column
from service.datasets.encoding import LARGEST_NUMBER, MISSING_LEVEL, ColumnEncoding
from service.datasets.features import match_feature
from service.datasets.folders.root import FIELD, Root
from service.datasets.folders.shards import Place, Shard, read
from service.datasets.readers.columnar import plain_cells
from service.datasets.table import Column
from service.datasets.values import Rows, gaps_of, levels_of, numbers_of, require_complete
from solvers.arrays import Vector
from solvers.errors import ProblemError
from solvers.methods.base import LARGEST_SQUARE
from solvers.streaming.stream import Batch, deviations

_BATCH_CELLS = 2**20
_NUMBERS = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32())}
_STYLE = Style(is_typed=True, field=FIELD)


@dataclass
class Tally:
    """What a shard's reader counted on the way."""

    dropped: int = 0
    rows: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    # Of each number feature's values, less the number that filled its gaps.
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass(frozen=True)
class Source:
    """The columns that a fit uses."""

    root: Root
    # Each one's name in the files, by its name in requests.
    stored: dict[str, str]
    # Those that are read as text, whatever a batch of them may look like.
    texts: frozenset[str]
    # Each role's column.
    roles: dict[str, str]

    def batches(self, shard: Shard, names: list[str], width: int) -> Iterator[tuple[Place, pa.RecordBatch]]:
        return read(self.root, shard, [self.stored[name] for name in names], _BATCH_CELLS // width + 1)

    def column(self, name: str, batch: pa.RecordBatch) -> Column:
        cells = plain_cells(pa.chunked_array([batch[self.stored[name]]]))
        if cells is None:
            raise ProblemError(FIELD, f"Column {quoted(name)} holds lists, structures or bytes.")
        is_text = name in self.texts and (pa.types.is_string(cells.type) or pa.types.is_dictionary(cells.type))
        return text_column(name, cells) if is_text else type_column(name, cells, _STYLE)

    def count_levels(self, names: list[str], shard: Shard) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = {name: Counter() for name in names}
        needed = list(dict.fromkeys([self.roles["target"], *names]))
        for place, batch in self.batches(shard, needed, 4 * len(needed)):
            with located(place):
                columns = {name: self.column(name, batch) for name in needed}
            rows = _rows_with(columns[needed[0]])
            for name in names if rows is None or len(rows) else ():
                levels = levels_of(columns[name], rows)
                tallies = np.bincount(levels.codes + 1, minlength=len(levels.names) + 1).tolist()
                counts[name] += Counter(dict(zip([MISSING_LEVEL, *levels.names], tallies, strict=True)))
                check_level_count(name, len(counts[name]))
        return counts


@dataclass(frozen=True)
class Decoder:
    source: Source
    features: list[ColumnEncoding]
    # The class that is coded +1, where the target is classes.
    positive_class: str | None
    counts_only: bool
    # Weights are divided by it, which keeps their sums in range.
    unit_weight: float
    fold_count: int
    seed: int
    # The fold of each level of the fold column.
    fold_of_level: dict[str, int] | None
    # The folds that the first pass found rows in, which later passes number from 0.
    used_folds: tuple[int, ...] | None = None

    def run(self, work: Callable[[Iterator[Batch]], Any], shard: Shard) -> tuple[Any, Tally]:
        tally = Tally()
        return work(self._batches(shard, tally)), tally

    def _batches(self, shard: Shard, tally: Tally) -> Iterator[Batch]:
        names = list(self.source.stored)
        width = max(len(names), sum(feature.width for feature in self.features))
        for place, cells in self.source.batches(shard, names, width):
            with located(place):
                batch = self._batch(place, cells, tally)
            if batch:
                yield batch

    def _batch(self, place: Place, cells: pa.RecordBatch, tally: Tally) -> Batch | None:
        roles = {role: self.source.column(name, cells) for role, name in self.source.roles.items()}
        rows, count = _rows_with(roles["target"]), cells.num_rows - roles["target"].missing
        tally.rows, tally.dropped = tally.rows + count, tally.dropped + roles["target"].missing
        if not count:
            return None
        columns = [column for encoding in self.features for column in self._feature(encoding, cells, rows, tally)]
        for role in roles.keys() - {"target"}:
            require_complete(roles[role], rows, f"data.{role}")
        weights, offset = np.ones(count), None
        if "weight_column" in roles:
            weights = _not_negative(roles["weight_column"], rows, "data.weight_column", "weight") / self.unit_weight
        if "offset_column" in roles:
            offset = numbers_of(roles["offset_column"], rows, "data.offset_column")
        y, parts = self._target(roles["target"], rows), self._folds(roles, rows, place.row_in_folder, cells.num_rows)
        if self.used_folds:
            parts = np.searchsorted(self.used_folds, parts)
        if weights.all():
            return Batch(columns, y, weights, offset, parts)
        kept = np.flatnonzero(weights)
        columns, offset = [column[kept] for column in columns], None if offset is None else offset[kept]
        return Batch(columns, y[kept], weights[kept], offset, parts[kept]) if len(kept) else None

    def _feature(self, encoding: ColumnEncoding, cells: pa.RecordBatch, rows: Rows, tally: Tally) -> list[Vector]:
        """One column's features."""
        name, array = encoding.name, cells.column(self.source.stored[encoding.name])
        if encoding.mean is not None and not encoding.is_date and not array.null_count and array.type.id in _NUMBERS:
            values = np.asarray(array.to_numpy(), np.float64)
            values = values if rows is None else values[rows]
            total, squares = deviations(values, encoding.mean)
            # Otherwise some value is missing or too large.
            if squares**0.5 + abs(encoding.mean) < LARGEST_NUMBER:
                tally.sums[name] += total
                return [values]
        feature = match_feature(self.source.column(name, cells), encoding, rows, FIELD)
        tally.gaps[name] += feature.gaps
        if encoding.mean is None:
            return [(feature.values == level) * 1.0 for level in range(encoding.drops_first, len(encoding.counts))]
        tally.sums[name] += deviations(feature.values, encoding.mean)[0]
        return [feature.values]

    def _target(self, column: Column, rows: Rows) -> NDArray[np.float64]:
        if self.positive_class is not None:
            levels = levels_of(column, rows)
            return np.array([1.0 if name == self.positive_class else -1.0 for name in levels.names])[levels.codes]
        if self.counts_only:
            return _not_negative(column, rows, "data.target", "count")
        return numbers_of(column, rows, "data.target")

    def _folds(self, roles: dict[str, Column], rows: Rows, first: int, count: int) -> NDArray[np.int64]:
        """A row's fold follows from the row alone, so that every pass finds the same."""
        if self.fold_of_level is not None:
            levels = levels_of(roles["fold_column"], rows)
            return np.array([self.fold_of_level[name] for name in levels.names])[levels.codes]
        if "group_column" in roles:
            levels = levels_of(roles["group_column"], rows)
            return np.array([_hash(self.seed, name) % self.fold_count for name in levels.names])[levels.codes]
        # Each run of as many rows as folds gives one to each, starting from a fold that is as good as random.
        size = self.fold_count
        runs = np.arange(first // size, (first + count) // size + 1, dtype=np.uint64)
        starts = (_scramble(runs + np.uint64(_hash(self.seed, ""))) >> np.uint64(33)).astype(np.int64) % size
        rotations = np.add.outer(np.arange(size), np.arange(size)) % size
        parts = rotations.take(starts, axis=0).ravel()[first % size :][:count]
        return np.asarray(parts if rows is None else parts[rows])


@contextmanager
def located(place: Place) -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        start = f", counting from its row {place.row_in_file:,}" if place.row_in_file else ""
        raise ProblemError(error.field, f"In {quoted(place.path)}{start}: {error.message}", error.code) from None


def check_level_count(name: str, count: int) -> None:
    if count > LARGEST_SQUARE:
        message = f"Column {quoted(name)} has more than {LARGEST_SQUARE:,} distinct values, the most a folder takes."
        raise ProblemError(FIELD, message, "limit_exceeded")


def _rows_with(target: Column) -> Rows:
    return np.flatnonzero(~gaps_of(target)) if target.missing else None


def _not_negative(column: Column, rows: Rows, field: str, noun: str) -> NDArray[np.float64]:
    numbers = numbers_of(column, rows, field)
    if numbers.min() < 0:
        row = int(np.argmax(numbers < 0))
        raise ProblemError(field, f"Row {row if rows is None else rows[row]} has a negative {noun}.")
    return numbers


def _hash(seed: int, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest())


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The mixing function of SplitMix64."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiple in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(multiple)
    return values
