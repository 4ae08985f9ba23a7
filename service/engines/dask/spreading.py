"""Sharing a task's items with idle Dask workers. Whatever they fail to do is done at home."""

import asyncio
import io
import logging
import time
from _thread import LockType
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event, Lock
from typing import Any, Generic
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np
from distributed import Client, secede

from service.engines.dask.booking import Booking, LostError
from service.engines.dask.host import Host, staying
from service.engines.dask.messages import Terms
from service.errors import trace_of
from solvers.monitor import Item, LocalMap, Outcome
from solvers.runtime import checkpoint, supervised

_LOOK_SECONDS = 0.1
_STOP_SECONDS = 1
# Data is sent only once the work has taken as long as sending it would.
_BYTES_PER_SECOND = 100e6
_RESEND_PATIENCE = 10

_logger = logging.getLogger("distributed.worker")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Locks, and caches that are keyed by this process's objects, start afresh in another."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LockType):
            return Lock, ()
        if isinstance(value, WeakKeyDictionary):
            return WeakKeyDictionary, ()
        return super().reducer_override(value)


class Parcel:
    """A pickled function, whose arrays travel without a copy being made."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        buffers: list[Any] = []
        file = io.BytesIO()
        _Pickler(file, 5, buffers.append).dump(function)
        self._pickle = file.getvalue()
        self._arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        self._function: Callable[[Any], Any] | None = None
        self.size = len(self._pickle) + sum(array.size for array in self._arrays)

    def open(self) -> Callable[[Any], Any]:
        if self._function is None:
            # Kernels are compiled for aligned arrays alone.
            self._arrays = [array.copy() if array.ctypes.data % 8 else array for array in self._arrays]
            self._function = cloudpickle.loads(self._pickle, buffers=self._arrays)
        return self._function


def help_with(key: str, parcel: Parcel, pickled_item: bytes) -> bytes | None:
    """A guest's Dask task. It returns None for any failure, which the owner then meets, or not, for itself."""
    # Gives up the worker's thread, so that no call has to wait for this.
    secede()  # type: ignore[no-untyped-call]
    with staying(key) as (_, stay), suppress(BaseException):
        if stay:
            with supervised(stay, None):
                outcome: bytes = cloudpickle.dumps(parcel.open()(cloudpickle.loads(pickled_item)))
            return outcome
    return None


class Spread(Generic[Item, Outcome]):
    """The task's own threads and its helpers all take from one line of items."""

    def __init__(
        self,
        host: Host,
        terms: Terms,
        function: Callable[[Item], Outcome],
        items: Sequence[Item],
        arrived: Callable[[], None],
    ) -> None:
        self._host, self._terms = host, terms
        self._function, self._items, self._arrived = function, items, arrived
        self._waiting = deque(range(len(items)))
        # Never sent out again, as one of these may be what killed its helper.
        self._returned: deque[int] = deque()
        self._outcomes: dict[int, Outcome] = {}
        self._changed, self._dismissed = Event(), Event()

    def run(self, local_map: LocalMap, alone_until: float) -> list[Outcome]:
        parcel = self._pack() if len(self._items) > 1 else None
        if parcel is None:
            return list(local_map(self._function, self._items))
        delay = max(alone_until - time.monotonic(), parcel.size / _BYTES_PER_SECOND)
        recruiting = asyncio.run_coroutine_threadsafe(self._recruit(parcel, delay), self._host.loop)
        try:
            list(local_map(lambda _: self._do_one_here(), self._items))
            while len(self._outcomes) < len(self._items):
                checkpoint()
                if not self._do_one_here() and self._changed.wait(_LOOK_SECONDS):
                    self._changed.clear()
        finally:
            recruiting.cancel()
            if len(self._outcomes) < len(self._items):
                self._dismissed.wait(_STOP_SECONDS)
        return [self._outcomes[position] for position in range(len(self._items))]

    def _pack(self) -> Parcel | None:
        try:
            return Parcel(self._function)
        except Exception as error:
            _report_unshared(error)
            return None

    def _do_one_here(self) -> bool:
        position = _take(self._returned, self._waiting)
        if position is not None:
            self._outcomes[position] = self._function(self._items[position])
        return position is not None

    async def _recruit(self, parcel: Parcel, delay: float) -> None:
        helpers: dict[str, asyncio.Task[None]] = {}
        try:
            await asyncio.sleep(delay)
            client: Any = await self._host.client()
            while self._waiting:
                helpers = {address: helper for address, helper in helpers.items() if not helper.done()}
                tasks_of = await client.processing()
                idle = [address for address, tasks in tasks_of.items() if not tasks and address not in helpers]
                for address in idle[: len(self._waiting)]:
                    helpers[address] = asyncio.create_task(self._employ(client, address, parcel))
                await asyncio.sleep(_LOOK_SECONDS)
            await asyncio.gather(*helpers.values(), return_exceptions=True)
        except Exception as error:
            _report_unshared(error)
        finally:
            for helper in helpers.values():
                if not helper.cancelling():
                    helper.cancel()
            await asyncio.gather(*helpers.values(), return_exceptions=True)
            self._dismissed.set()

    async def _employ(self, client: Client, address: str, parcel: Parcel) -> None:
        booking = Booking(client, address)
        try:
            with suppress(LostError):
                if await booking.make(self._terms):
                    await booking.attend(self._hand_out(booking, parcel))
        finally:
            await asyncio.shield(booking.stop())
        if self._waiting:
            # A helper that keeps being called away is not sent the data over and over.
            await asyncio.sleep(_RESEND_PATIENCE * parcel.size / _BYTES_PER_SECOND)

    async def _hand_out(self, booking: Booking, parcel: Parcel) -> None:
        sent = await booking.unless_lost(lambda: booking.client.scatter(parcel, [booking.address], hash=False))
        while (position := _take(self._waiting)) is not None:
            try:
                outcome = await booking.submit(help_with, sent, cloudpickle.dumps(self._items[position]))
                if outcome is None:
                    return
                self._outcomes[position] = cloudpickle.loads(outcome)
                self._arrived()
            finally:
                if position not in self._outcomes:
                    self._returned.append(position)
                self._changed.set()


def _report_unshared(error: Exception) -> None:
    _logger.warning("regfit cannot share this work with other workers:\n%s", trace_of(error))


def _take(*lines: deque[int]) -> int | None:
    for line in lines:
        with suppress(IndexError):
            return line.popleft()
    return None
