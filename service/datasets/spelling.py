"""How people write numbers and gaps in a cell."""

import re
import unicodedata
from typing import NamedTuple

from service.datasets.encoding import MISSING_LEVEL
from service.schemas.datasets import DecimalMark

GAPS = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NULL", "null", "\\N", MISSING_LEVEL])
# In a text column these are levels.
GAPS_AMONG_NUMBERS = frozenset(["-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "na", "n.a.", "N.A.", "NAN", "Null"])

_CURRENCY = r"[$€£¥₹]|R\$|US\$|USD|EUR|GBP|CHF"
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_PLAIN_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", **_FULL_WIDTH}
)


def _number_pattern(mark: str, separator: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{separator} '])(?:\d{{2,3}}(?P=gap))*\d{{3}}"
    return re.compile(
        rf"(?P<sign>[+-])?(?:(?P<before>{_CURRENCY}) ?(?P<inner_sign>-)?)?(?=[{mark}]?\d)"
        rf"(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?(?:[eE](?P<exponent>[+-]?\d{{1,4}}))?"
        rf"(?: ?(?P<after>%|{_CURRENCY}))?",
        re.ASCII,
    )


_MARKS = {DecimalMark.POINT: ".", DecimalMark.COMMA: ","}
_NUMBERS = {DecimalMark.POINT: _number_pattern(".", ","), DecimalMark.COMMA: _number_pattern(",", ".")}


class Quantity(NamedTuple):
    value: float
    # A currency, a per cent sign or nothing.
    unit: str


def clean(text: str) -> str:
    """Without padding, and with one spelling for a space and for each accented letter."""
    return unicodedata.normalize("NFC", text.strip().strip("\ufeff\u200b").replace("\N{NO-BREAK SPACE}", " "))


def read_number(text: str, mark: DecimalMark) -> Quantity | None:
    """Takes thousands separators, a currency, per cent, and an accountant's (1.50) or 1.50- for a loss."""
    if not text.isascii():
        text = " ".join(text.translate(_PLAIN_SIGNS).split())
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-") and _MARKS[mark] in text:
        text = f"-{text[:-1]}"
    match = _NUMBERS[mark].fullmatch(text)
    if match is None:
        return None
    unit = (match["before"] or "") + (match["after"] or "")
    sign = "-" if "-" in (match["sign"], match["inner_sign"]) else ""
    whole = match["whole"].replace(match["gap"], "") if match["gap"] else match["whole"]
    exponent = int(match["exponent"] or 0) - 2 * (unit == "%")
    return Quantity(float(f"{sign}{whole}.{match['fraction'] or 0}e{exponent}"), unit)


def is_number(text: str) -> bool:
    return any(read_number(text, mark) for mark in DecimalMark)


def is_word(text: str) -> bool:
    return text not in GAPS and text not in GAPS_AMONG_NUMBERS and not is_number(text)
