"""Where the table is on a page that people made: below titles, above totals and notes, around empty rows."""

import re
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.datasets.spelling import GAPS, is_number, is_word
from service.schemas.datasets import UploadOptions
from solvers.errors import Notice, ProblemError

SAMPLE_ROWS = 60
_SAMPLE_COLUMNS = 50
_MAX_FOOTER_ROWS = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_NOTE = re.compile(r"[#*©].*|.*: .*|(\S+ ){3,}.*|\(\d+ rows?.*\)", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """The header, if there is one, and the position of the first row below it."""

    names: list[str] | None
    start: int


def find_layout(rows: list[list[str]], options: UploadOptions, notices: list[Notice]) -> Layout:
    """`rows` are the top of the page, with their cells stripped."""
    used = [position for position in range(options.skip_rows or 0, len(rows)) if any(rows[position])]
    if not used:
        raise ProblemError("body", "The table has no rows of data.")
    numeric = _numeric_columns([rows[position] for position in used[(len(used) + 1) // 2 :]])
    top = used[0] if options.skip_rows is not None else _below_titles(rows, used, numeric)
    if top != used[0]:
        message = f"The table was taken to start on line {top + 1}. If it does not, give `skip_rows`."
        notices.append(Notice("title_skipped", message))
    if options.header or (options.header is None and _is_header(rows[top], numeric)):
        if top + 2 < len(rows) and _holds_units(rows[top + 1], numeric):
            notices.append(Notice("units_skipped", f"Line {top + 2} was taken to hold units, and was left out."))
            return Layout(rows[top], top + 2)
        return Layout(rows[top], top + 1)
    if options.header is None:
        message = "The first row looks like data, so the columns are column_0 and so on. If not, give `header=true`."
        notices.append(Notice("no_header", message))
    return Layout(None, top)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    numeric = []
    for position in range(min(max(map(len, rows), default=0), _SAMPLE_COLUMNS)):
        cells = [row[position] for row in rows[:15] if position < len(row)]
        if sum(map(is_number, cells)) > sum(map(is_word, cells)):
            numeric.append(position)
    return numeric


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _below_titles(rows: list[list[str]], used: list[int], numeric: list[int]) -> int:
    typical = median_high(_filled(rows[position]) for position in used[len(used) // 2 :])

    def is_title(row: list[str]) -> bool:
        if not is_word(next(filter(None, row))):
            return False
        return 2 * _filled(row) < typical or (_filled(row) == 1 < typical and bool(row[0]))

    top = next((position for position in used if not is_title(rows[position])), used[0])
    # A title with a delimiter in it passes for a header, until a better header follows.
    for position in used[used.index(top) + 1 :]:
        above_numbers = [rows[position][column] for column in numeric if column < len(rows[position])]
        if not any(map(is_word, above_numbers)) or any(map(is_number, above_numbers)):
            break
        is_set_off = not any(rows[position - 1]) or rows[top][0].startswith("#")
        if _filled(rows[position]) > _filled(rows[top]) or (is_set_off and _filled(rows[position]) >= typical):
            top = position
    return top


def _is_header(row: list[str], numeric: list[int]) -> bool:
    above_numbers = [row[column] for column in numeric if column < len(row)]
    numbers = [cell for cell in above_numbers if is_number(cell)]
    words = sum(map(is_word, above_numbers))
    if not numbers or words >= len(numbers):
        return True
    # Years and wavelengths as names rise in even steps.
    steps = np.diff([int(cell) for cell in numbers if re.fullmatch(r"[0-9]{1,9}", cell)])
    is_series = 0 < len(steps) == len(numbers) - 1 and steps[0] > 0 and len(set(steps)) == 1
    if words and is_series:
        return True
    if words or (is_series and (len(steps) > 1 or 1900 < int(numbers[0]) < int(numbers[1]) < 2100)):
        message = "The first row could be names or data. Give `header=true` or `header=false`."
        raise ProblemError("header", message, "ambiguous_input")
    return False


def _holds_units(row: list[str], numeric: list[int]) -> bool:
    """No number anywhere, and a mark above most number columns. One word alone may be a stray value."""
    marked = [row[column] for column in numeric if column < len(row) and row[column] not in GAPS]
    is_plain = len(marked) == 1 and not marked[0].startswith(("(", "["))
    return 2 * len(marked) > len(numeric) and not is_plain and not any(map(is_number, row))


def trim_rows(columns: list[pa.ChunkedArray], notices: list[Notice]) -> list[pa.ChunkedArray]:
    """Without empty rows, and without totals or notes at the foot."""
    if not columns:
        return columns
    is_empty = np.ones(len(columns[0]), bool)
    for column in columns:
        if not is_empty.any():
            break
        if pa.types.is_string(column.type):
            is_empty &= pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
        else:
            is_empty &= column.is_null().to_numpy()
    kept = np.flatnonzero(~is_empty)
    end = len(kept)
    while end > max(1, len(kept) - _MAX_FOOTER_ROWS) and _is_footer(
        columns, kept[end - 1], is_empty[kept[end - 1] - 1]
    ):
        end -= 1
    if end < len(kept):
        notices.append(footer_notice(len(kept) - end))
    if not end or kept[end - 1] == end - 1:
        return columns if end == len(is_empty) else [column.slice(0, end) for column in columns]
    return [column.take(kept[:end]) for column in columns]


def footer_notice(count: int) -> Notice:
    return Notice("footer_skipped", f"The last {count} line(s) hold totals or notes, and were left out.")


def _is_footer(columns: list[pa.ChunkedArray], row: int, follows_gap: bool) -> bool:
    first = str(columns[0][row].as_py() or "").strip()
    if _TOTAL.fullmatch(first):
        # A word that labels other rows too is a level.
        return bool(pc.sum(pc.equal(columns[0], columns[0][row])).as_py() == 1)
    if len(columns) == 1 or not is_word(first) or not (follows_gap or _NOTE.fullmatch(first)):
        return False
    return all(column[row].as_py() in (None, "") for column in columns[1:])
