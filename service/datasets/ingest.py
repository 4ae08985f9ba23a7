"""An uploaded file to a stored dataset."""

from pathlib import Path

from service.datasets.encoding import default_names
from service.datasets.readers.npz import read_npz
from service.datasets.storage import save_dataset
from service.schemas.datasets import ColumnDescription, DatasetDescription, DatasetFormat, UploadOptions
from service.work.context import Context
from solvers.errors import ProblemError


def ingest(upload: Path, options: UploadOptions, folder: Path, context: Context) -> DatasetDescription:
    """Fills the empty `folder`."""
    if options.format not in (None, DatasetFormat.NPZ):
        raise ProblemError("format", "The valid choice is npz.")
    arrays = read_npz(upload, context, [])
    save_dataset(arrays, folder)
    rows, width = arrays.x.shape
    columns = [ColumnDescription(name=name, type="number", missing=0) for name in default_names(min(width, 10_000))]
    return DatasetDescription(format=DatasetFormat.NPZ, rows=rows, column_count=width, columns=columns, warnings=[])
