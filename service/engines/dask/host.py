"""What regfit keeps in a Dask worker: its warmth, its datasets, and who has booked it.

A worker runs one task at a time, whichever replica sends it, so a forced stop costs no other task.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from distributed import Client, Worker, get_worker

from service.engines.dask.messages import Report, Terms
from service.engines.dask.mirror import DatasetCache, Mirror
from service.engines.dask.stay import Stay
from service.errors import ServiceError, explain
from service.machine import usable_memory

# A restart takes seconds, so a task first gets this long to stop by itself.
_GRACE_SECONDS = 2
_TICK_SECONDS = 0.5
# Counted in ticks, so that a stall of this worker is not taken for the death of its booker.
_MOST_SILENT_TICKS = 20

_logger = logging.getLogger("distributed.worker")


class Host:
    """Its coroutines are what a booker can call. They run on the worker's event loop, as does every change."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.loop = asyncio.get_running_loop()
        self._folder = Path(worker.local_directory) / "regfit"
        self.datasets = DatasetCache(self._folder / "datasets")
        # Dask pauses a worker at four fifths of its limit.
        self.memory_budget = int(worker.memory_manager.memory_limit or usable_memory()) * 3 // 4
        self.stays: dict[str, Stay] = {}
        self._warm_ups: dict[str, asyncio.Future[None]] = {}
        self._clock = asyncio.create_task(self._stop_the_abandoned())
        # Dask logs each call, and there are ten a second.
        _logger.addFilter(lambda record: record.args != (call_host.__name__,))

    @property
    def has_own_task(self) -> bool:
        return any(not stay.terms.guest for stay in list(self.stays.values()))

    async def client(self) -> Client:
        """The worker's own, which has its TLS settings."""
        client: Client = await self._worker.client
        return client

    async def warm_up(self, performer: str) -> None:
        if performer not in self._warm_ups:
            self._warm_ups[performer] = asyncio.create_task(asyncio.to_thread(_warm_up, performer))
        await asyncio.shield(self._warm_ups[performer])

    async def swap_datasets(self, deleted: list[Path]) -> list[Path]:
        """Drops those that the service has deleted, and lists the rest."""
        for dataset in deleted:
            await asyncio.to_thread(self.datasets.drop, dataset)
        return self.datasets.held()

    async def book(self, key: str, terms: Terms) -> bool:
        warm_up = self._warm_ups.get(terms.performer)
        if not (warm_up and warm_up.done()) or warm_up.exception() or self.has_own_task:
            return False
        if terms.guest and (self.stays or terms.memory_bytes > self.memory_budget):
            return False
        self.stays[key] = Stay(terms, self._worker.state.nthreads, Mirror(self._folder / key))
        return True

    async def report(self, key: str) -> Report | None:
        if stay := self.stays.get(key):
            stay.silence = 0
            return await stay.report()
        await asyncio.sleep(_TICK_SECONDS)
        return None

    async def answer(self, key: str, answer: bool) -> None:
        self.stays[key].answers.put(answer)

    async def write(self, key: str, path: Path, piece: bytes) -> None:
        self.stays[key].silence = 0
        await asyncio.to_thread(self.stays[key].files.write, path, piece)

    async def read(self, key: str, path: Path, offset: int, size: int) -> bytes:
        self.stays[key].silence = 0
        return await asyncio.to_thread(self.stays[key].files.read, path, offset, size)

    async def stop(self, key: str) -> None:
        """Returns once the computation has stopped. If it will not, the worker exits, and its nanny starts another."""
        if stay := self.stays.get(key):
            self._ask_to_stop(key)
            await stay.ended.wait()

    def begin(self, key: str) -> Stay | None:
        """None if the booking is over, as when Dask runs a task again after its worker has restarted."""
        stay = self.stays.get(key)
        if not stay or stay.stopping or (stay.terms.guest and self.has_own_task):
            return None
        stay.running = True
        return stay

    def end(self, key: str) -> None:
        """A guest stays for its next item."""
        stay = self.stays[key]
        stay.running = False
        if stay.stopping or not stay.terms.guest:
            self._leave(key)

    def _ask_to_stop(self, key: str) -> None:
        stay = self.stays[key]
        stay.stopping = True
        if not stay.running:
            self._leave(key)
        # A guest is never forced out, as it may share the process with another caller's task.
        elif not stay.terms.guest:
            self.loop.call_later(_GRACE_SECONDS, self._exit_unless_left, key)

    def _leave(self, key: str) -> None:
        stay = self.stays.pop(key)
        stay.ended.set()
        self.loop.run_in_executor(None, stay.files.remove)

    def _exit_unless_left(self, key: str) -> None:
        if key in self.stays:
            _logger.warning("A regfit task did not stop when it was asked to, so this worker is exiting.")
            os._exit(1)

    async def _stop_the_abandoned(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for key, stay in list(self.stays.items()):
                stay.silence += 1
                if stay.silence > _MOST_SILENT_TICKS:
                    self._ask_to_stop(key)


@cache
def _host_of(worker: Worker) -> Host:
    """Only for the worker's event loop."""
    return Host(worker)


@contextmanager
def staying(key: str) -> Iterator[tuple[Host, Stay | None]]:
    """Wraps the body of a Dask task."""
    worker: Any = get_worker()

    async def begin() -> tuple[Host, Stay | None]:
        return _host_of(worker), _host_of(worker).begin(key)

    host, stay = asyncio.run_coroutine_threadsafe(begin(), worker.loop.asyncio_loop).result()
    try:
        yield host, stay
    finally:
        # Queued ahead of the task's result, so the worker is free by the time that is seen.
        if stay:
            host.loop.call_soon_threadsafe(host.end, key)


async def call_host(method: Callable[..., Awaitable[Any]], *arguments: Any, dask_worker: Worker) -> Any | ServiceError:
    """Returns a failure, because Dask would log the arguments, which may be a caller's data, if it were raised."""
    try:
        return await method(_host_of(dask_worker), *arguments)
    except Exception as error:
        return explain(error)


def _warm_up(performer: str) -> None:
    try:
        import_module(performer).warm_up()
    except Exception:
        _logger.exception("regfit could not warm up")
        raise
