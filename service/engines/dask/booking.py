"""Calling one Dask worker, from the service or from another worker, and noticing when it is lost."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from distributed import Client

from service.engines.dask.host import Host, call_host
from service.engines.dask.messages import Report, Terms
from service.errors import ServiceError

T = TypeVar("T")
OnReport = Callable[[Report], Awaitable[None]]

SCHEDULER_SECONDS = 10
_SLOW_SECONDS = 0.5


class LostError(Exception):
    """The worker cannot be reached, because of its own death or the scheduler's."""


class Line:
    """Calls pass through the scheduler, so the service needs no route to the workers."""

    def __init__(self, client: Client, address: str) -> None:
        self.client: Any = client
        self.address = address

    async def call(self, method: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Runs a method of the worker's `Host`."""
        answers = await self.unless_lost(lambda: self.client.run(call_host, method, *arguments, workers=[self.address]))
        answer: T | ServiceError = answers[self.address]
        if isinstance(answer, ServiceError):
            raise answer
        return answer

    async def unless_lost(self, start: Callable[[], Awaitable[Any]]) -> Any:
        """Dask waits long for a worker that has died, so a slow reply prompts a look at the scheduler's list."""
        try:
            # Never cancelled, as that would cost the connection.
            reply = asyncio.ensure_future(start())
            reply.add_done_callback(lambda done: done.cancelled() or done.exception())
            while not (await asyncio.wait([reply], timeout=_SLOW_SECONDS))[0]:
                async with asyncio.timeout(SCHEDULER_SECONDS):
                    if not await self.client.nthreads([self.address]):
                        raise LostError
            if reply.cancelled():
                raise LostError
            return reply.result()
        except Exception as error:
            raise LostError from error


class Booking(Line):
    """The worker stops the work unless it keeps hearing from the booker, so a dead replica leaves none behind."""

    def __init__(self, client: Client, address: str) -> None:
        super().__init__(client, address)
        self.key = uuid.uuid4().hex

    async def make(self, terms: Terms) -> bool:
        """False if the worker is taken."""
        with suppress(LostError):
            return await self.call(Host.book, self.key, terms)
        return False

    async def attend(self, work: Awaitable[T], on_report: OnReport | None = None) -> T:
        """Keeps in touch with the worker until `work` is done."""
        working, listening = asyncio.ensure_future(work), asyncio.create_task(self._listen(on_report))
        try:
            await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
            return working.result() if working.done() else listening.result()
        finally:
            for task in (working, listening):
                task.cancel()
            await asyncio.gather(working, listening, return_exceptions=True)

    async def submit(self, function: Callable[..., T], *arguments: Any) -> T:
        """Runs `function(key, *arguments)` on the worker, as an ordinary Dask task."""
        name = f"regfit_{function.__name__}-{uuid.uuid4().hex}"
        try:
            future = self.client.submit(function, self.key, *arguments, key=name, workers=[self.address])
        except Exception as error:
            raise LostError from error
        try:
            outcome: T = await self.unless_lost(future.result)
        finally:
            future.release()
        return outcome

    async def stop(self) -> None:
        with suppress(LostError):
            await self.call(Host.stop, self.key)

    async def _listen(self, on_report: OnReport | None) -> Any:
        while True:
            report = await self.call(Host.report, self.key)
            if report and on_report:
                await on_report(report)
