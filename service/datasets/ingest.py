"""An uploaded file to a stored dataset and its description."""

from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from service.datasets.arrays import Arrays
from service.datasets.encoding import default_names
from service.datasets.readers.formats import read_upload
from service.datasets.selection import column_notes, left_out_notices
from service.datasets.storage import save_dataset
from service.datasets.table import Column
from service.schemas import base
from service.schemas.datasets import (
    MAX_DESCRIBED_COLUMNS,
    MAX_DESCRIBED_LEVELS,
    ColumnDescription,
    DatasetDescription,
    UploadOptions,
)
from service.work.context import Context
from solvers.errors import Notice

_MAX_FAULTS = 20
_MAX_LEVEL_LENGTH = 100


def ingest(upload: Path, options: UploadOptions, folder: Path, context: Context) -> DatasetDescription:
    """Fills the empty `folder`."""
    try:
        return _store(upload, options, folder, context)
    finally:
        # Arrow's allocator would keep the memory, which the next fit counts on having.
        pa.default_memory_pool().release_unused()


def _store(upload: Path, options: UploadOptions, folder: Path, context: Context) -> DatasetDescription:
    notices: list[Notice] = []
    file_format, dataset = read_upload(upload, options, context, notices)
    context.monitor.checkpoint()
    save_dataset(dataset, folder)
    if isinstance(dataset, Arrays):
        rows, column_count = dataset.x.shape[0], dataset.x.shape[1] + len(target := _describe_target(dataset))
        names = dataset.feature_names or default_names(min(dataset.x.shape[1], MAX_DESCRIBED_COLUMNS))
        described = [ColumnDescription(name=name, type="number", missing=0) for name in names] + target
    else:
        columns = list(dataset.columns.values())
        rows, column_count = dataset.rows, len(columns)
        described = [_describe(column) for column in columns[:MAX_DESCRIBED_COLUMNS]]
        faults = (column.fault for column in columns if column.fault and column.type in ("mixed", "number"))
        notices += [Notice("bad_cell", fault) for fault in islice(faults, _MAX_FAULTS)]
        notices += column_notes(columns, rows) + left_out_notices(columns, rows)
    return DatasetDescription(
        format=file_format,
        rows=rows,
        column_count=column_count,
        columns=described[:MAX_DESCRIBED_COLUMNS],
        warnings=[base.Notice(code=notice.code, message=notice.message) for notice in notices],
    )


def _describe_target(arrays: Arrays) -> list[ColumnDescription]:
    if arrays.labels is not None:
        return [_describe(Column("y", "text", 0, levels=arrays.labels.names))]
    if arrays.y_matrix is not None:
        return [_describe(Column(f"y{task}", "number", 0, y)) for task, y in enumerate(arrays.y_matrix.T)]
    return [] if arrays.y is None else [_describe(Column("y", "number", 0, arrays.y))]


def _describe(column: Column) -> ColumnDescription:
    description = ColumnDescription(name=column.name, type=column.type, missing=column.missing)
    if column.numbers is not None and column.type == "number" and not column.fault:
        present = column.numbers[~np.isnan(column.numbers)] if column.missing else column.numbers
        description.minimum, description.maximum = float(present.min()), float(present.max())
    elif column.levels is not None and column.type in ("text", "mixed"):
        description.level_count = len(column.levels)
        description.levels = [level[:_MAX_LEVEL_LENGTH] for level in column.levels[:MAX_DESCRIBED_LEVELS]]
    return description
