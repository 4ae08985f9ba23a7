"""CSV and its kin: a look at the top of the file chooses the options, and PyArrow parses it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from service.datasets.budget import reserve_memory
from service.datasets.levels import PLAIN_NUMBER
from service.datasets.readers.layout import SAMPLE_ROWS, find_layout, footer_notice, trim_rows
from service.datasets.spelling import is_number, is_word
from service.datasets.tabulate import BYTES_PER_COLUMN, Cells
from service.schemas.datasets import DecimalMark, Delimiter, UploadOptions
from service.work.context import Context
from solvers.errors import Notice, ProblemError

# In the order that breaks ties: a file with semicolons may well have as many commas in each row.
_CHARACTERS = {
    Delimiter.TAB: "\t",
    Delimiter.SEMICOLON: ";",
    Delimiter.PIPE: "|",
    Delimiter.COMMA: ",",
    Delimiter.WHITESPACE: " ",
}
_SAMPLE_BYTES = 2**18
_FEWEST_SAMPLE_ROWS = 12
_BLOCK_BYTES = 2**20
_BLOCK_ROWS = 2**14
_MAX_TYPED_WIDTH = 1000
# Not 1.234, which may be above a thousand.
_FRACTION = re.compile(r"-?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)([eE][+-]?\d+)?")
_ALIGNED_NUMBERS = re.compile(r"\d\.?  +-?[\d.?]")
_PADDED_QUOTE = re.compile(r'(?:^|[,;|\t]) +"', re.MULTILINE)
# Text with a NUL was refused, so no file has this line.
_END = "\0"


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    content: memoryview
    first_line: int
    delimiter: Delimiter
    width: int
    # Cells past these have no name, and may be left off.
    named: int


def read_delimited(content: bytes, options: UploadOptions, context: Context, notices: list[Notice]) -> Cells:
    """`content` is UTF-8. Cells are read as text, or as doubles, so that the parser guesses no type."""
    lines = _top_lines(content, options.skip_rows or 0)
    delimiter = options.delimiter or _find_delimiter(lines[options.skip_rows or 0 :])
    sample = list(_split(lines, delimiter))
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    layout = find_layout(rows, options, notices)
    below = [row for row in rows[layout.start :] if any(row)]
    if not below:
        raise ProblemError("body", "The table has no rows of data.")
    names = layout.names and _with_row_names(layout.names, below, delimiter)
    width = len(names or below[0])
    skipped = sample[layout.start - 1][0] if layout.start else 0
    offset = len("".join(lines[:skipped]).encode())
    named = max(position for position, name in enumerate(names or below[0]) if name) + 1
    body = _Body(memoryview(content)[offset:], skipped, delimiter, width, named)
    cell_count = width * len(lines) * len(content) // sum(map(len, lines))
    reserve_memory(2 * len(content) + 4 * cell_count + width * BYTES_PER_COLUMN, "Parsing the file", "body", context)
    context.monitor.checkpoint()

    has_quotes = content.find(b'"', offset) >= 0
    # PyArrow would misread these, and let a quote that is never closed swallow the rest of the file.
    is_odd = has_quotes and (content.count(b'"', offset) % 2 or _PADDED_QUOTE.search("".join(lines)))
    columns = None
    if delimiter != Delimiter.WHITESPACE and not is_odd:
        block_size = max(_BLOCK_BYTES, 64 * max(map(len, lines)))
        if options.decimal != DecimalMark.COMMA and (doubles := _columns_of_fractions(below, width)):
            columns = _parse_regular(body, has_quotes, block_size, doubles)
        columns = columns or _parse_regular(body, has_quotes, block_size, set())
    if columns is None:
        columns = _parse_irregular(body, context, notices)
    return Cells(names, trim_rows(columns, notices), is_typed=False, has_semicolons=delimiter == Delimiter.SEMICOLON)


def _lines(content: bytes | memoryview) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _top_lines(content: bytes, skipped: int) -> list[str]:
    lines, size, used = [], 0, -skipped
    for line in _lines(content):
        lines.append(line)
        size += len(line)
        used += len(lines) <= skipped or not line.isspace()
        if used >= SAMPLE_ROWS or (size > _SAMPLE_BYTES and max(used, len(lines) // 1000) >= _FEWEST_SAMPLE_ROWS):
            break
    return lines


def _split(lines: Iterable[str], delimiter: Delimiter, first_line: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, after the number of the line that it ends on."""
    if delimiter == Delimiter.WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=_CHARACTERS[delimiter], skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            line = first_line + reader.line_num
            yield line, cells
    except csv.Error:
        message = f"Line {line + 1} has a quote that is never closed, or a cell too long for this `delimiter`."
        raise ProblemError("body", message) from None


def _find_delimiter(lines: list[str]) -> Delimiter:
    """The one that cuts the most lines into the same number of cells."""
    text = "".join(lines)
    agreement = {
        delimiter: _agreement(lines, delimiter)
        for delimiter, character in _CHARACTERS.items()
        if character in text and delimiter != Delimiter.WHITESPACE
    }
    best = max(agreement, key=agreement.__getitem__, default=None)
    if best is None or agreement[best] < 1 / 3:
        has_columns = _agreement(lines, Delimiter.WHITESPACE) > 1 / 2 and any(map(is_number, text[-200:].split()))
        # A single column is read with a delimiter that it does not have.
        return Delimiter.WHITESPACE if has_columns else Delimiter.TAB
    is_aligned = best == Delimiter.TAB and _ALIGNED_NUMBERS.search(text)
    if is_aligned and _agreement(lines, Delimiter.WHITESPACE) >= agreement[best]:
        return Delimiter.WHITESPACE
    if (
        best == Delimiter.COMMA
        and "," not in lines[0]
        and all(re.fullmatch(r"-?\d+(,\d+)?\s*|\s*", x) for x in lines[1:])
    ):
        message = "This may be one column with decimal commas (`delimiter=semicolon`) or two (`delimiter=comma`)."
        raise ProblemError("delimiter", message, "ambiguous_input")
    return best


def _agreement(lines: list[str], delimiter: Delimiter) -> float:
    try:
        widths = Counter(len(cells) for _, cells in _split(lines, delimiter) if any(cells))
    except ProblemError:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)


def _with_row_names(names: list[str], below: list[list[str]], delimiter: Delimiter) -> list[str]:
    """R's write.table leaves the first column out of the header."""
    if any(len(row) != len(names) + 1 for row in below) or not any(row[-1] for row in below):
        return names
    firsts = [row[0] for row in below]
    is_counting = firsts == [str(number + 1) for number in range(len(firsts))]
    is_naming = delimiter != Delimiter.COMMA and len(set(firsts)) == len(firsts) and all(map(is_word, firsts))
    return ["", *names] if is_counting or is_naming else names


def _columns_of_fractions(below: list[list[str]], width: int) -> set[int]:
    """Columns that start with plain decimals, whose spelling nobody needs. Parsing those directly saves a pass."""
    if width > _MAX_TYPED_WIDTH:
        return set()
    columns = zip(*(row for row in below[:_FEWEST_SAMPLE_ROWS] if len(row) == width), strict=True)
    return {
        position
        for position, cells in enumerate(columns)
        if any(map(_FRACTION.fullmatch, cells)) and all(map(PLAIN_NUMBER.fullmatch, filter(None, cells)))
    }


def _parse_regular(body: _Body, has_quotes: bool, block_size: int, doubles: set[int]) -> list[pa.ChunkedArray] | None:
    """None where the rows differ in length, or one of `doubles` holds anything else."""
    names = list(map(str, range(body.width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=min(block_size, 2**30)),
            pyarrow.csv.ParseOptions(delimiter=_CHARACTERS[body.delimiter], newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types={name: pa.float64() if int(name) in doubles else pa.string() for name in names},
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _parse_irregular(body: _Body, context: Context, notices: list[Notice]) -> list[pa.ChunkedArray]:
    """With the csv module, which is slower but takes aligned columns and rows of any length, and counts lines."""
    chunks: list[list[pa.Array]] = [[] for _ in range(body.width)]
    block: list[list[str]] = []
    for cells in chain(_regular_rows(body, notices), [None]):
        if cells is not None:
            block.append(cells)
        if block and (cells is None or len(block) == _BLOCK_ROWS):
            context.monitor.checkpoint()
            for column, texts in zip(chunks, zip(*block, strict=True), strict=True):
                column.append(pa.array(texts, pa.string()))
            block = []
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def _regular_rows(body: _Body, notices: list[Notice]) -> Iterator[list[str]]:
    """Rows of the table's width, without comments and the notes below it."""
    notes: list[tuple[int, int]] = []
    comments = 0
    start = body.first_line + 1
    for end, cells in _split(chain(_lines(body.content), [_END]), body.delimiter, body.first_line):
        line, start = start, end + 1
        if cells == [_END]:
            break
        if cells and _END in cells[-1]:
            raise ProblemError("body", f"Line {line} opens a quote that is never closed.")
        if not "".join(cells).strip():
            continue
        if len(cells) >= body.named and not "".join(cells[body.width :]).strip():
            if notes:
                raise _ragged(*notes[0], body)
            yield cells[: body.width] + [""] * (body.width - len(cells))
        elif cells[0].startswith("#"):
            comments += 1
        elif is_word(cells[0].strip()) and not any(is_number(cell.strip()) for cell in cells) and len(notes) < 10:
            notes.append((line, len(cells)))
        else:
            raise _ragged(line, len(cells), body)
    if notes:
        notices.append(footer_notice(len(notes)))
    if comments:
        notices.append(Notice("comments_skipped", f"{comments} line(s) that start with # were left out."))


def _ragged(line: int, length: int, body: _Body) -> ProblemError:
    message = (
        f"Line {line} has {length} cell(s), but the table has {body.width} columns when it is split at each "
        f"{body.delimiter}. Mend or quote that line, or give `delimiter` or `skip_rows`."
    )
    return ProblemError("body", message)
