"""A folder as one table: which columns a request uses, their levels and means, and passes over its rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.datasets.budget import reserve_memory
from service.datasets.checks import listed
from service.datasets.encoding import MISSING_LEVEL, ColumnEncoding, Encoding
from service.datasets.features import Feature, feature_notices, learn_feature
from service.datasets.folders.decoding import Decoder, Source, Tally, check_level_count, located
from service.datasets.folders.root import FIELD, Root
from service.datasets.folders.shards import MOST_SHARDS, Piece, Place, Shard, deal, on_threads, open_parquet, row_groups
from service.datasets.levels import sort_levels
from service.datasets.load import check_source
from service.datasets.readers.columnar import cells_of
from service.datasets.selection import choose_features, find_roles
from service.datasets.spelling import clean
from service.datasets.table import Column, Table
from service.datasets.tables import table_encoding
from service.datasets.tabulate import tabulate
from service.limits import MEBIBYTE
from service.schemas.data import Data
from service.schemas.datasets import UploadOptions
from service.work.context import Context
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.runtime import report_progress
from solvers.streaming.stream import Batch

_PROBE_ROWS, _PROBE_CELLS = 10_000, 2**19
_FEWEST_SHARD_CELLS = 2**23
# What all the shards of a pass may hand back, and what one reader holds beside that.
OUTCOME_BYTES, _READER_BYTES = 256 * MEBIBYTE, 160 * MEBIBYTE
# Of the work that is left, which is the best guess where the number of passes is not known.
_SHARE_OF_A_PASS = 0.15


class FolderTable:
    """Opening it lists the files and reads the first rows, which settle the columns' types."""

    def __init__(self, data: Data, context: Context) -> None:
        check_source(data, "data")
        if context.limits.parquet_root is None:
            raise ProblemError(FIELD, "This service has no root for Parquet folders (REGFIT_PARQUET_ROOT).")
        self._context, self._root = context, Root(context.limits.parquet_root)
        self._paths = self._root.files(data.parquet_folder or "", context.limits.max_parquet_files)
        self.notices: list[Notice] = []
        self._done = 0.0
        probe, stored = self._probe()
        self.roles = find_roles(probe, data, [])
        self._features, self._categorical = choose_features(probe, data, self.roles, [], self.notices, wanted=True)
        if not self._features:
            reasons = [notice.message for notice in self.notices]
            raise ProblemError("data.features", " ".join(["No column is left as a feature.", *reasons]))
        read = {role: column for role, column in self.roles.items() if role != "id_column"}
        used = [*read.values(), *self._features]
        self.source = Source(
            self._root,
            {column.name: stored[column.name] for column in used},
            frozenset(column.name for column in used if self._is_text(column)),
            {role: column.name for role, column in read.items()},
        )
        self.has_labels = self._is_text(self.roles["target"]) or self.roles["target"].type == "boolean"
        keys = {name.partition("=")[0] for path in self._paths for name in _partitions(path, data)}
        if absent := sorted(keys - probe.columns.keys()):
            message = f"Not features: {listed(absent)}, as they are in the names of folders and not in the files."
            self.notices.append(Notice("columns_left_out", message))

    def count_levels(self, roles: list[str]) -> dict[str, Counter[str]]:
        """Of the text features and the columns with these roles. It reads those columns alone, if there are any."""
        names = [column.name for column in self._features if self._is_text(column)]
        names = list(dict.fromkeys(names + [self.roles[role].name for role in roles]))
        totals: dict[str, Counter[str]] = {name: Counter() for name in names}
        if names:
            for counts in self._spread(partial(self.source.count_levels, names), 2 * MEBIBYTE // 8, 0.05):
                for name in names:
                    totals[name] += counts[name]
                    check_level_count(name, len(totals[name]))
            if not all(totals.values()):
                raise ProblemError("data.target", "No row is left: the target has no values.")
        return totals

    def first_encodings(self, levels: dict[str, Counter[str]], drop_first_level: bool) -> list[ColumnEncoding]:
        """The means are those of the first rows, until `with_means` has the whole folder's."""
        encodings = []
        for column in self._features:
            if self._is_text(column):
                counts = levels[column.name]
                names = sort_levels(counts.keys() - {MISSING_LEVEL}) + [MISSING_LEVEL] * (MISSING_LEVEL in counts)
                tallies = [counts[name] for name in names]
                encoding = ColumnEncoding(name=column.name, levels=names, counts=tallies, drops_first=drop_first_level)
            else:
                with located(self._probed):
                    encoding = learn_feature(column, None, FIELD, as_text=False, drop_first_level=False).encoding
            encodings.append(encoding)
        return encodings

    def typical(self, role: str) -> float:
        """The median of a role's first values that are not zero. Zero if there are none."""
        numbers = self.roles[role].numbers if role in self.roles else None
        usable: NDArray[np.float64] = np.empty(0) if numbers is None else numbers[np.isfinite(numbers) & (numbers != 0)]
        return float(np.median(usable)) if len(usable) else 0.0

    def with_means(self, decoder: Decoder, tallies: list[Tally]) -> tuple[Decoder, bool]:
        """Takes in what the first pass counted. Also says whether it filled any gap, which it did with a guess."""
        rows = sum(tally.rows for tally in tallies)
        gaps = sum((tally.gaps for tally in tallies), Counter[str]())
        features = []
        for encoding in decoder.features:
            if encoding.mean is not None:
                excess = sum(tally.sums[encoding.name] for tally in tallies)
                mean = encoding.mean + excess / max(rows - gaps[encoding.name], 1)
                encoding = encoding.model_copy(update={"mean": mean})
            features.append(encoding)
        if dropped := sum(tally.dropped for tally in tallies):
            target = listed([self.roles["target"].name])
            self.notices.append(Notice("rows_dropped", f"{dropped} row(s) with no {target} were left out."))
        self.notices += feature_notices([Feature(each, np.empty(0), gaps[each.name]) for each in features])
        return replace(decoder, features=features), any(gaps[each.name] for each in features if each.levels is None)

    def encoding(self, features: list[ColumnEncoding]) -> Encoding:
        return table_encoding(features, self.roles, [], self.has_labels)

    def sweep(
        self,
        decoder: Decoder,
        work: Callable[[Iterator[Batch]], Any],
        outcome_bytes: int,
        share: float = _SHARE_OF_A_PASS,
    ) -> tuple[list[Any], list[Tally]]:
        """One pass. `outcome_bytes` bounds what `work` returns for a shard."""
        outcomes = self._spread(partial(decoder.run, work), outcome_bytes, share)
        return [outcome for outcome, _ in outcomes], [tally for _, tally in outcomes]

    @cached_property
    def _row_groups(self) -> list[Piece]:
        return row_groups(self._root, self._paths, list(self.source.stored.values()), self._context.monitor)

    def _spread(self, function: Callable[[Shard], Any], outcome_bytes: int, share: float) -> list[Any]:
        most = int(np.clip(OUTCOME_BYTES // outcome_bytes, 2, MOST_SHARDS))
        shards = deal(self._row_groups, _FEWEST_SHARD_CELLS // len(self.source.stored), most)
        readers = min(self._context.monitor.cores(), len(shards))
        size = (len(shards) + 2 * readers) * outcome_bytes + readers * _READER_BYTES
        reserve_memory(size, "A pass over the folder", FIELD, self._context)
        start, span, finished = self._done, share * (1 - self._done), count(1)
        self._done += span

        def arrived() -> None:
            report_progress(start + span * min(next(finished) / len(shards), 1))

        def here(function: Callable[[Any], Any], items: Any) -> list[Any]:
            def counted(item: Any) -> Any:
                outcome = function(item)
                arrived()
                return outcome

            return on_threads(counted, items)

        return self._context.monitor.spread(partial(_then_release, function), shards, here, arrived)

    def _is_text(self, column: Column) -> bool:
        return column.type == "text" or column.name in self._categorical

    def _probe(self) -> tuple[Table, dict[str, str]]:
        """The first rows, and each column's name in the files."""
        for path in self._paths:
            with open_parquet(self._root, path) as (file, _):
                size = min(_PROBE_ROWS, _PROBE_CELLS // max(file.metadata.num_columns, 1) + 10)
                if not file.metadata.num_rows:
                    continue
                cells = cells_of(pa.table(next(file.iter_batches(size, use_threads=False))), self.notices)
            self._probed, names = Place(path, 0, 0), cells.names or []
            stored = {clean(name): name for name in names}
            with located(self._probed):
                if len(stored) < len(names) or "" in stored:
                    raise ProblemError(FIELD, "Every column needs a name of its own.")
                table = tabulate(cells, UploadOptions(), FIELD, self._context, self.notices)
            kinds = {name: column.type for name, column in zip(stored, cells.columns, strict=True)}
            columns = {name: _unless_empty(column, kinds[name]) for name, column in table.columns.items()}
            return Table(table.rows, columns), stored
        raise ProblemError(FIELD, "The files have no rows of data.")


def _then_release(function: Callable[[Shard], Any], shard: Shard) -> Any:
    """Arrow's allocator would keep its memory, and Dask pauses a worker that holds too much until it lets go."""
    try:
        return function(shard)
    finally:
        pa.default_memory_pool().release_unused()


def _unless_empty(column: Column, kind: pa.DataType) -> Column:
    """A column with no values at first may have some later, so its declared type decides."""
    if column.type != "empty" or pa.types.is_null(kind):
        return column
    if pa.types.is_string(kind) or pa.types.is_dictionary(kind):
        return replace(column, type="text")
    return replace(column, type="boolean" if pa.types.is_boolean(kind) else "number")


def _partitions(path: str, data: Data) -> list[str]:
    """The folders named like `year=2024` between the request's folder and a file."""
    return [name for name in path.removeprefix(data.parquet_folder or "").split("/")[:-1] if "=" in name]
