"""How the CPU time and the memory of one path grow with ten times the rows, and with ten times the columns."""

import tracemalloc
from collections.abc import Iterator

from benchmarks.report import Row, duration
from benchmarks.sweep.callers import InProcess, OutOfTimeError, RefusedError
from benchmarks.sweep.inputs import correlated
from benchmarks.sweep.requests import Pair, fit_request

_ROWS, _COLUMNS = 1000, 10
_SHAPES = ((_ROWS, _COLUMNS), (10 * _ROWS, _COLUMNS), (_ROWS, 10 * _COLUMNS))
COLUMNS = ("Method", f"{_ROWS:,} x {_COLUMNS}", "Ten times the rows", "Ten times the columns")
# Tracing allocations slows the interpreter by up to this much.
_TRACING_COST = 10


def rows(pairs: list[Pair], time_limit: float) -> Iterator[Row]:
    for pair in pairs:
        cells, base = [" ".join(pair.words)], None
        for shape in _SHAPES:
            try:
                seconds, peak = _measure(pair, shape, time_limit)
            except (OutOfTimeError, RefusedError) as error:
                cells.append("refused" if isinstance(error, RefusedError) else f"over {duration(time_limit)}")
                continue
            if base:
                cells.append(f"time {seconds / base[0]:.1f}x, memory {peak / base[1]:.1f}x")
            else:
                cells.append(f"{duration(seconds)}, {peak / 1e6:.1f} MB")
                base = (seconds, peak) if shape == _SHAPES[0] else None
        yield Row(tuple(cells))


def _measure(pair: Pair, shape: tuple[int, int], time_limit: float) -> tuple[float, int]:
    request = fit_request(pair, correlated(*shape), one_path=True)
    seconds = InProcess(time_limit).fit(request)[0]
    tracemalloc.start()
    try:
        InProcess(_TRACING_COST * time_limit).fit(request)
        return seconds, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
