"""A folder's row groups, dealt into shards that workers read on their own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from service.datasets.checks import listed, quoted
from service.datasets.folders.root import FIELD, Root
from solvers.arrays import blocks
from solvers.errors import ProblemError
from solvers.monitor import Monitor
from solvers.runtime import checkpoint, parallel_map

MOST_SHARDS = 512
_FOOTERS_AT_ONCE = 16
# For each column. It serves the pages' headers, as a larger page is read whole.
_BUFFER_BYTES = 2**16
# Reading lets go of the interpreter for long stretches, so it always gains from threads.
on_threads = partial(parallel_map, work=float("inf"))


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file."""

    path: str
    version: str
    groups: range
    rows: int
    # The number of its first row in the file, and in the whole folder.
    row_in_file: int
    row_in_folder: int


@dataclass(frozen=True)
class Place:
    """Where a batch starts."""

    path: str
    row_in_file: int
    row_in_folder: int


Shard = list[Piece]


def row_groups(root: Root, paths: list[str], columns: list[str], monitor: Monitor) -> list[Piece]:
    """From the files' footers. Every file must have these columns."""
    runs = [paths[run] for run in blocks(len(paths), max(_FOOTERS_AT_ONCE, -(-len(paths) // MOST_SHARDS)))]
    footers = monitor.spread(partial(_footers, root, columns), runs, on_threads)
    pieces, row_in_folder = [], 0
    for path, (version, sizes) in zip(paths, (footer for run in footers for footer in run), strict=True):
        row_in_file = 0
        for group, rows in enumerate(sizes):
            pieces.append(Piece(path, version, range(group, group + 1), rows, row_in_file, row_in_folder))
            row_in_file, row_in_folder = row_in_file + rows, row_in_folder + rows
    return pieces


def deal(pieces: list[Piece], fewest_rows: int, most: int) -> list[Shard]:
    """The cut depends on the data alone, so sums are added in the same order whatever workers there are."""
    size = max(fewest_rows, -(-sum(piece.rows for piece in pieces) // most))
    shards: dict[int, Shard] = {}
    for piece in pieces:
        shard = shards.setdefault(piece.row_in_folder // size, [])
        if shard and (last := shard[-1]).path == piece.path:
            shard[-1] = replace(last, groups=range(last.groups.start, piece.groups.stop), rows=last.rows + piece.rows)
        else:
            shard.append(piece)
    return list(shards.values())


def read(root: Root, shard: Shard, columns: list[str], batch_rows: int) -> Iterator[tuple[Place, pa.RecordBatch]]:
    for piece in shard:
        with open_parquet(root, piece.path) as (file, version):
            _check_version(piece, version)
            done = 0
            for batch in file.iter_batches(batch_rows, list(piece.groups), columns, use_threads=False):
                checkpoint()
                yield Place(piece.path, piece.row_in_file + done, piece.row_in_folder + done), batch
                done += batch.num_rows


@contextmanager
def open_parquet(root: Root, path: str) -> Iterator[tuple[Any, str]]:
    """Each column is read through a buffer, so a row group need not fit in memory."""
    try:
        with root.open(path) as (file, version):
            yield pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False), version
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        # Arrow reports damage as an OSError too, but with no error number.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        message = f"{quoted(path)} is not Parquet, or is damaged. Only names that start with . or _ are passed over."
        raise ProblemError(FIELD, message) from None


def _footers(root: Root, columns: list[str], paths: Sequence[str]) -> list[tuple[str, list[int]]]:
    footers = []
    for path in paths:
        checkpoint()
        with open_parquet(root, path) as (file, version):
            names, metadata = file.schema_arrow.names, file.metadata
            if metadata.num_rows and (absent := [name for name in columns if names.count(name) != 1]):
                raise ProblemError(FIELD, f"{quoted(path)} lacks, or repeats, the columns {listed(absent)}.")
            groups = range(metadata.num_row_groups if metadata.num_rows else 0)
            footers.append((version, [metadata.row_group(group).num_rows for group in groups]))
    return footers


def _check_version(piece: Piece, version: str) -> None:
    if version != piece.version:
        raise ProblemError(FIELD, f"{quoted(piece.path)} changed during the fit. Send the request again.")
