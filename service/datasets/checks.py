"""Checks and wording that arrays and tables share."""

import difflib
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from service.datasets.encoding import LARGEST_NUMBER
from service.schemas.data import Data
from solvers.errors import ProblemError

OUT_OF_RANGE = f"is NaN, infinite or beyond ±{LARGEST_NUMBER:g}, where squares overflow"
NO_TASKS = "This method fits one task. /v1/methods lists those that fit several."
_MAX_LISTED = 20
_MAX_NAME_LENGTH = 80


def first_out_of_range(values: NDArray[np.float64]) -> int | None:
    """The position, counted row by row, of the first number that the solvers cannot take."""
    if not values.size or (values.min() >= -LARGEST_NUMBER and values.max() <= LARGEST_NUMBER):
        return None
    return int(np.argmin((values >= -LARGEST_NUMBER) & (values <= LARGEST_NUMBER)))


def check_weights(weights: NDArray[np.float64], field: str, source_rows: NDArray[np.int64] | None = None) -> None:
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ProblemError(field, f"Row {row if source_rows is None else source_rows[row]} has a negative weight.")
    if not weights.any():
        raise ProblemError(field, "The weights are all zero.")


def refuse_options(data: Data, options: Iterable[str], field: str, reason: str) -> None:
    for option in options:
        if getattr(data, option) is not None:
            raise ProblemError(f"{field}.{option}", f"`{option}` would be ignored: {reason}.")


def quoted(name: str) -> str:
    return f"'{name}'" if len(name) <= _MAX_NAME_LENGTH else f"'{name[:_MAX_NAME_LENGTH]}…'"


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quoted, names[:_MAX_LISTED])) + rest


def unknown_name(name: str, choices: Collection[str], noun: str, field: str) -> ProblemError:
    names = list(choices)
    close = difflib.get_close_matches(name[:_MAX_NAME_LENGTH], names[:10_000], n=1)
    hint = f" Did you mean {quoted(close[0])}?" if close else ""
    return ProblemError(field, f"There is no {noun} {quoted(name)}.{hint} The choices are {listed(names)}.")
