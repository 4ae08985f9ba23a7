"""Parquet and Arrow files, whose columns have types already."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from service.datasets.budget import check_decompressed, reserve_memory
from service.datasets.checks import listed
from service.datasets.tabulate import Cells
from service.work.context import Context
from solvers.errors import Notice

ARROW_FILE_MAGIC = b"ARROW1"
# How Zstandard and LZ4 frames start.
_FRAME_MAGICS = (0xFD2FB528, 0x184D2204)
_LARGEST_BUFFER = 2**40


def read_parquet(upload: Path, context: Context, notices: list[Notice]) -> Cells:
    metadata = pyarrow.parquet.read_metadata(upload)
    groups = [metadata.row_group(position) for position in range(metadata.num_row_groups)]
    chunks = [group.column(position) for group in groups for position in range(group.num_columns)]
    # A run of equal values takes no room even before compression, so count the values too.
    size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    check_decompressed(size, context)
    reserve_memory(2 * size, "Reading the file", "body", context)
    # As dictionaries, a long text that many rows share is held once.
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    with pyarrow.parquet.ParquetFile(upload, metadata=metadata, read_dictionary=texts) as file:
        return cells_of(file.read(), notices)


def read_arrow(upload: Path, context: Context, notices: list[Notice]) -> Cells:
    declared = _declared_size(upload)
    check_decompressed(declared, context)
    with pa.OSFile(str(upload)) as file:
        is_file = file.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
        file.seek(0)
        reserve_memory(file.size() + declared, "Reading the file", "body", context)
        reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        batches, size = [], 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            size += max(batch.get_total_buffer_size(), 8 * batch.num_rows * batch.num_columns)
            check_decompressed(size, context)
            reserve_memory(2 * size, "Reading the file", "body", context)
            context.monitor.checkpoint()
            batches.append(batch)
        return cells_of(pa.Table.from_batches(batches, reader.schema), notices)


def _declared_size(upload: Path) -> int:
    """What the compressed buffers expand to, by the length before each frame. PyArrow would expand them to tell."""
    count = upload.stat().st_size // 8
    if count < 2:
        return 0
    words = np.memmap(upload, [("low", "<u4"), ("high", "<u4")], "r", shape=count)
    frames = np.flatnonzero(np.logical_or(*(words["low"][1:] == magic for magic in _FRAME_MAGICS)))
    lengths = words.view("<u8")[frames]
    return int(lengths[lengths < _LARGEST_BUFFER].sum(dtype=np.float64))


def cells_of(table: pa.Table, notices: list[Notice]) -> Cells:
    # Arrow trusts a file's offsets until it is told to check them.
    table.validate(full=True)
    pairs = [(name, plain_cells(column)) for name, column in zip(table.column_names, table.columns, strict=True)]
    if unread := [name for name, column in pairs if column is None]:
        message = f"Columns of lists, structures or bytes were left out: {listed(unread)}."
        notices.append(Notice("columns_left_out", message))
    pairs = [(name, column) for name, column in pairs if column is not None]
    return Cells([name for name, _ in pairs], [column for _, column in pairs])


def plain_cells(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """As numbers, booleans or text, or None for a type that is none of these."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        if _is_text(kind.value_type):
            return column.cast(pa.dictionary(pa.int32(), pa.string()))
        return plain_cells(column.cast(kind.value_type)) if types.is_primitive(kind.value_type) else None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_null(kind):
        return column
    if types.is_decimal(kind):
        # By way of its digits, which rounds correctly.
        return column.cast(pa.string()).cast(pa.float64())
    if types.is_duration(kind):
        return column.cast(pa.int64())
    if types.is_timestamp(kind):
        # In UTC, which needs no table of zones.
        return column.cast(pa.timestamp(kind.unit)).cast(pa.string())
    return column.cast(pa.string()) if _is_text(kind) or types.is_date(kind) or types.is_time(kind) else None


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))
