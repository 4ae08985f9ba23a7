"""Handing an upload to the reader of its format."""

import errno
import re
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from service.datasets.arrays import Arrays
from service.datasets.readers.columnar import ARROW_FILE_MAGIC, read_arrow, read_parquet
from service.datasets.readers.delimited import read_delimited
from service.datasets.readers.excel import read_excel
from service.datasets.readers.npz import read_npz
from service.datasets.readers.svmlight import read_svmlight
from service.datasets.readers.text import read_text
from service.datasets.table import Table
from service.datasets.tabulate import Cells, tabulate
from service.schemas.datasets import DatasetFormat, UploadOptions
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_CELL_OPTIONS = {"decimal", "date_order"}
_PAGE_OPTIONS = {"header", "skip_rows", *_CELL_OPTIONS}
_OPTIONS = {
    DatasetFormat.CSV: {"delimiter", "encoding", *_PAGE_OPTIONS},
    DatasetFormat.XLSX: {"sheet", *_PAGE_OPTIONS},
    DatasetFormat.PARQUET: _CELL_OPTIONS,
    DatasetFormat.ARROW: _CELL_OPTIONS,
}
_SVMLIGHT = re.compile(rb"(#.*\n)*[+-]?[\d.]+( qid:\d+)?( \d+:[\d.eE+-]+)+")
_ZIP_ENCRYPTED = 0x1
# What the libraries raise for a file that is cut short or is not what it claims to be.
_DAMAGE = (pa.ArrowException, CalamineError, zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, OSError)


def read_upload(
    upload: Path, options: UploadOptions, context: Context, notices: list[Notice]
) -> tuple[DatasetFormat, Arrays | Table]:
    pa.set_cpu_count(context.monitor.cores())
    file_format = options.format
    try:
        file_format = file_format or _recognise(upload)
        for option in options.model_dump(exclude_none=True, exclude={"format"}):
            if option not in _OPTIONS.get(file_format, ()):
                raise ProblemError(option, f"`{option}` would be ignored: it does not apply to {file_format}.")
        found = _read(upload, file_format, options, context, notices)
        return file_format, found if isinstance(found, Arrays) else tabulate(found, options, "body", context, notices)
    except (*_DAMAGE, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        message = f"The file cannot be read as {file_format or 'a zip'}: it is damaged, or in another `format`."
        raise ProblemError("body", message) from error


def _recognise(upload: Path) -> DatasetFormat:
    with upload.open("rb") as file:
        top = file.read(1024)
    if top.startswith(b"PAR1"):
        return DatasetFormat.PARQUET
    if top.startswith((ARROW_FILE_MAGIC, b"\xff\xff\xff\xff")):
        return DatasetFormat.ARROW
    if top.startswith(b"PK\x03\x04"):
        return DatasetFormat.XLSX if "[Content_Types].xml" in _zip_names(upload) else DatasetFormat.NPZ
    return DatasetFormat.SVMLIGHT if _SVMLIGHT.match(top) else DatasetFormat.CSV


def _zip_names(upload: Path) -> list[str]:
    with zipfile.ZipFile(upload) as archive:
        if any(member.flag_bits & _ZIP_ENCRYPTED for member in archive.infolist()):
            raise ProblemError("body", "The file is protected by a password.")
        return archive.namelist()


def _read(
    upload: Path, file_format: DatasetFormat, options: UploadOptions, context: Context, notices: list[Notice]
) -> Arrays | Cells:
    if file_format in (DatasetFormat.NPZ, DatasetFormat.XLSX) and not _zip_names(upload):
        raise ProblemError("body", "The file is an empty zip.")
    match file_format:
        case DatasetFormat.CSV:
            return read_delimited(read_text(upload, options.encoding, context, notices), options, context, notices)
        case DatasetFormat.SVMLIGHT:
            return read_svmlight(read_text(upload, None, context, notices), context, notices)
        case DatasetFormat.NPZ:
            return read_npz(upload, context, notices)
        case DatasetFormat.XLSX:
            return read_excel(upload, options, context, notices)
        case DatasetFormat.PARQUET:
            return read_parquet(upload, context, notices)
        case DatasetFormat.ARROW:
            return read_arrow(upload, context, notices)
