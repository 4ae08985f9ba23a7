"""Threads, cancellation and the time limit of the fit in progress."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from threading import Event
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from solvers.arrays import blocks
from solvers.errors import ProblemError
from solvers.monitor import Monitor

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# In multiplications. Below this, threads spend longer passing the GIL around than they save.
_WORTH_THREADS = 2e6


class _AbandonedError(Exception):
    """Another thread of the same stage has failed."""


@dataclass(frozen=True)
class _Supervision:
    monitor: Monitor
    deadline: float = float("inf")
    # Set on the threads of a parallel stage, which start no threads of their own.
    stage_failed: Event | None = None
    # The most that has been reported, in a cell that every thread shares.
    progress: list[float] = field(default_factory=lambda: [0.0])


_current = ContextVar("supervision", default=_Supervision(Monitor()))  # noqa: B039
# Started when first needed, and kept: starting one costs as much as a small stage.
_threads = ThreadPoolExecutor(256)


@contextmanager
def supervised(monitor: Monitor, time_limit: float | None) -> Iterator[None]:
    token = _current.set(_Supervision(monitor, time.monotonic() + (time_limit or float("inf"))))
    try:
        yield
    finally:
        _current.reset(token)


def checkpoint() -> None:
    """Every loop that can run long calls this, and stops here if it should."""
    current = _current.get()
    current.monitor.checkpoint()
    if current.stage_failed and current.stage_failed.is_set():
        raise _AbandonedError
    if time.monotonic() > current.deadline:
        message = "The fit did not finish in time. Raise the limit, or ask for fewer lambdas or folds."
        raise ProblemError("solver.time_limit", message, "time_limit_exceeded")


def report_progress(fraction: float) -> None:
    """Progress never runs backwards, though an algorithm may count it more finely than the path does."""
    current = _current.get()
    current.progress[0] = max(current.progress[0], fraction)
    current.monitor.progress(current.progress[0])


def current_monitor() -> Monitor:
    return _current.get().monitor


def threads_for(work: float) -> int:
    current = _current.get()
    return 1 if work < _WORTH_THREADS or current.stage_failed else current.monitor.cores()


def parallel_map(function: Callable[[Item], Outcome], items: Sequence[Item], work: float) -> list[Outcome]:
    """`work` is the number of multiplications, roughly, between two returns to the interpreter."""
    threads = min(threads_for(work), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    failed = Event()
    inherited = replace(_current.get(), stage_failed=failed)
    waiting, outcomes = iter(enumerate(items)), {}

    def work_through() -> None:
        token = _current.set(inherited)
        try:
            for position, item in waiting:
                checkpoint()
                outcomes[position] = function(item)
        except _AbandonedError:
            pass
        except BaseException:
            failed.set()
            raise
        finally:
            _current.reset(token)

    others = [_threads.submit(work_through) for _ in range(threads - 1)]
    try:
        work_through()
    finally:
        wait(others)
    for other in others:
        other.result()
    return [outcomes[position] for position in range(len(items))]


def share_out(function: Callable[[slice], Outcome], count: int, work: float) -> list[Outcome]:
    """Gives each thread one run of `count` items."""
    threads = threads_for(work)
    return parallel_map(function, blocks(count, -(-count // threads)), work)


def blas_threads(work: float) -> AbstractContextManager[Any]:
    """For one large factorisation. Elsewhere BLAS keeps to one thread, as its idle threads spin."""
    threads = threads_for(work / 100)
    return _blas().limit(limits=threads) if threads > 1 else nullcontext()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
