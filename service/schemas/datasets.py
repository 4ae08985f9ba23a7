"""How to read an upload, and what was found in it."""

from enum import StrEnum

from pydantic import Field

from service.schemas.base import Notice, Reply, Request

MAX_DESCRIBED_COLUMNS = 10_000
MAX_DESCRIBED_LEVELS = 50


class DatasetFormat(StrEnum):
    """`csv` is any delimited text. It and `svmlight` may be gzipped."""

    CSV = "csv"
    PARQUET = "parquet"
    ARROW = "arrow"
    NPZ = "npz"
    SVMLIGHT = "svmlight"
    XLSX = "xlsx"


class Delimiter(StrEnum):
    """What separates cells. `whitespace` is any run of spaces and tabs."""

    COMMA = "comma"
    SEMICOLON = "semicolon"
    TAB = "tab"
    PIPE = "pipe"
    WHITESPACE = "whitespace"


class DecimalMark(StrEnum):
    """`point` reads 1,234.5 and `comma` reads 1.234,5."""

    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    """How to read a date such as 01/02/2024."""

    DAY_FIRST = "day_first"
    MONTH_FIRST = "month_first"


MEDIA_TYPES = {
    "text/csv": DatasetFormat.CSV,
    "text/tab-separated-values": DatasetFormat.CSV,
    "application/csv": DatasetFormat.CSV,
    "application/gzip": DatasetFormat.CSV,
    "application/x-gzip": DatasetFormat.CSV,
    "application/vnd.apache.parquet": DatasetFormat.PARQUET,
    "application/x-parquet": DatasetFormat.PARQUET,
    "application/vnd.apache.arrow.file": DatasetFormat.ARROW,
    "application/vnd.apache.arrow.stream": DatasetFormat.ARROW,
    "application/x-npz": DatasetFormat.NPZ,
    "text/x-svmlight": DatasetFormat.SVMLIGHT,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": DatasetFormat.XLSX,
}


def format_of(content_type: str | None) -> DatasetFormat | None:
    """None where the type says nothing, as with application/octet-stream."""
    return MEDIA_TYPES.get((content_type or "").partition(";")[0].strip().lower())


class UploadOptions(Request):
    """The query parameters of an upload. Each is worked out from the file when absent."""

    format: DatasetFormat | None = None
    """The kind of file. By default the Content-Type decides, and failing that the file's first bytes."""
    delimiter: Delimiter | None = None
    """csv: what separates cells."""
    encoding: str | None = Field(None, max_length=40)
    """csv: the character encoding, such as `cp1251`. UTF-8, UTF-16 and Windows-1252 need not be named."""
    header: bool | None = None
    """csv, xlsx: whether the first row names the columns. If not, they are column_0, column_1 and so on."""
    skip_rows: int | None = Field(None, ge=0, le=1000)
    """csv, xlsx: how many lines stand above the table, empty ones included."""
    sheet: str | None = None
    """xlsx: the sheet's name. Needed when several sheets hold a table."""
    decimal: DecimalMark | None = None
    """Tables: the decimal mark of numbers that are written as text."""
    date_order: DateOrder | None = None
    """Tables: whether the day or the month comes first in dates."""


class ColumnDescription(Reply):
    """How a column was read."""

    name: str
    """The name to use in a request."""
    type: str
    """`number`, `boolean`, `text`, `date`, `mixed` (numbers with stray words), `row_number` or `empty`."""
    missing: int
    """How many rows have no value."""
    minimum: float | None = None
    """A table's numbers: the smallest."""
    maximum: float | None = None
    """A table's numbers: the largest."""
    level_count: int | None = None
    """Text: the number of distinct values."""
    levels: list[str] | None = None
    """Text: the first 50 distinct values, sorted."""


class DatasetDescription(Reply):
    """What an upload holds."""

    format: DatasetFormat
    """The format that it was read as."""
    rows: int
    """The number of rows, not counting the header."""
    column_count: int
    """The number of columns."""
    columns: list[ColumnDescription]
    """The first 10,000 columns, in order."""
    warnings: list[Notice]
    """What was skipped or assumed in reading the file."""
