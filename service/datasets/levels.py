"""The spelling and order of text values."""

import re
from collections.abc import Iterable

import numpy as np

from service.datasets.observations import Categories

PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


def spell_number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def spell(value: object) -> str:
    return spell_number(value) if isinstance(value, float) else str(value)


def sort_levels(levels: Iterable[str]) -> list[str]:
    """By code point, or by value where all are numbers."""
    ordered = sorted(levels)
    return sorted(ordered, key=float) if all(map(PLAIN_NUMBER.fullmatch, ordered)) else ordered


def categorise(texts: list[str]) -> Categories:
    names = sort_levels(set(texts))
    positions = {name: position for position, name in enumerate(names)}
    return Categories(names, np.fromiter(map(positions.__getitem__, texts), np.int64, len(texts)))
