"""How often each side is timed."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Outcome:
    """One side's showing on one problem."""

    name: str
    seconds: float
    # The objective at each lambda; None if it was stopped at `seconds`.
    objectives: list[float] | None = None
    # The non-zero features of a solution that is one model.
    features: list[int] | None = None


def selected_features(entries: np.ndarray) -> list[int] | None:
    if entries[:, 0].any():
        return None
    return sorted(int(column) - 1 for _, column, value in entries if column and value)


def median_seconds(run: Callable[[], float], rival_seconds: float = math.inf) -> float:
    """Times three runs, more if they are quick, and fewer if they are long or clearly behind a rival's."""
    start = time.perf_counter()
    times = [run()]
    while min(times) < 1.5 * rival_seconds:
        allowed = 5 if len(times) < 3 else 1
        if time.perf_counter() - start > allowed:
            break
        times.append(run())
    return statistics.median(times)
