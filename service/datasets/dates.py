"""Recognising dates, and turning them into days when a request needs their order."""

import re
from datetime import UTC, datetime

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from service.datasets.checks import quoted
from service.datasets.table import Column
from solvers.errors import ProblemError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_WORD = r"[^\W\d_]{3,10}\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?(?: ?(?:[a-z]{1,4}|[+-]\d\d(?::?\d\d)?))?"
_SHAPES = (
    rf"{_YEAR}[-/.] ?[01]?\d[-/.] ?{_DAY}\.?",
    rf"{_DAY}(?P<mark>[-/.]) ?{_DAY}(?P=mark) ?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}[-/][01]?\d|[01]?\d[-/]{_YEAR}",
    rf"{_DAY}\.?[-/ ]?(?:of )?{_MONTH}(?:,?[-/ ]?(?:{_YEAR}|\d\d))?",
    rf"{_MONTH}[-/ ](?:{_DAY},?[-/ ])?(?:{_YEAR}|\d\d?)",
    rf"{_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
    rf"{_DAY}\.?[- ](?:de )?{_WORD}[- ](?:de )?{_YEAR}",
    rf"{_YEAR}[年년] ?\d\d?[月월] ?(?:\d\d?[日일])?",
    rf"{_YEAR}[- ]?q[1-4]|q[1-4][- /]{_YEAR}|{_YEAR}-w\d\d(?:-\d)?|{_YEAR}\d{{4}}t\d{{4,6}}z?",
    rf"{_MONTH} +{_DAY} {_TIME} {_YEAR}",
    _TIME,
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DATE = re.compile(rf"(?:{_WEEKDAY})?(?:{'|'.join(_SHAPES)})(?:(?:t|,? +|, | at ){_TIME})?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(?<![\d/.-])(\d\d?)([-/.]) ?(\d\d?)\2 ?\d{2,4}")
_QUARTER = re.compile(r"(\d{4})?[- ]?q([1-4])[- /]?(\d{4})?", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A leap year, for dates that leave the year out.
_DEFAULT = datetime(2000, 1, 1)
_SAMPLE = 200
_SECONDS_PER_DAY = 86_400


def are_dates(texts: list[str]) -> bool:
    """Whether most of these distinct texts have the shape of a date or a time."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    return 2 * sum(_DATE.fullmatch(text) is not None for text in sample) > len(sample)


def settle_day_first(column: Column) -> bool | None:
    """The order that the upload named or the dates themselves show."""
    if column.day_first is not None:
        return column.day_first
    pairs = [match for text in column.levels or [] if (match := _DAY_AND_MONTH.search(text))]
    if any(int(match[1]) > 12 for match in pairs):
        return True
    if any(int(match[3]) > 12 for match in pairs):
        return False
    # Nobody who writes dots puts the month first.
    return True if pairs and all(match[2] == "." for match in pairs) else None


def read_days(column: Column, day_first: bool | None, field: str) -> NDArray[np.float64]:
    """Days since 1970 began, with NaN for gaps. A time with no zone counts as UTC."""
    if column.levels is None or column.codes is None:
        raise ProblemError(field, f"Column {quoted(column.name)} must hold dates.")
    days = np.full(len(column.levels) + 1, np.nan)
    for level, text in enumerate(column.levels):
        try:
            moment = _read_date(text, day_first)
            days[level] = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / _SECONDS_PER_DAY
        except (ValueError, OverflowError) as error:
            reason = error if isinstance(error, _OrderError) else "is not a date that can be read. Write YYYY-MM-DD."
            row = np.argmax(column.codes == level)
            raise ProblemError(field, f"Row {row} of column {quoted(column.name)} {reason}") from None
    return days[column.codes]


class _OrderError(ValueError):
    """The day cannot be told from the month."""


def _read_date(text: str, day_first: bool | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if not _DATE.fullmatch(text):
            raise
    if quarter := _QUARTER.fullmatch(text):
        return datetime(int(quarter[1] or quarter[3]), 3 * int(quarter[2]) - 2, 1)
    pair = _DAY_AND_MONTH.search(text)
    if pair and day_first is None and int(pair[1]) != int(pair[3]):
        raise _OrderError(
            "may have its day or its month first. Upload with `date_order=day_first` or `month_first`, "
            "or write YYYY-MM-DD."
        )
    if pair and int(pair[3 if day_first else 1]) > 12:
        raise _OrderError("has its day and month the other way round from the rest, or from `date_order`.")
    return parser.parse(text, default=_DEFAULT, dayfirst=bool(pair and day_first), tzinfos=_known_zone)


def _known_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("a zone's abbreviation does not give its offset")
    return offset
