"""One booking of a Dask worker, as its computation sees it."""

import asyncio
from contextlib import suppress
from queue import Empty, SimpleQueue

from service.engines.dask.messages import Collect, Fetch, Report, Terms
from service.engines.dask.mirror import Mirror
from service.engines.failures import Stopped
from solvers.monitor import Monitor

_REPORT_SECONDS = 0.1


class Stay(Monitor):
    """Made on the worker's event loop. The computation's threads call `ask` and the monitor's methods."""

    def __init__(self, terms: Terms, cores: int, files: Mirror) -> None:
        self.terms = terms
        self.files = files
        self._loop = asyncio.get_running_loop()
        self.running = False
        self.stopping = False
        self.ended = asyncio.Event()
        # Ticks of the worker's clock since the booker was last heard from.
        self.silence = 0
        self.answers: SimpleQueue[bool] = SimpleQueue()
        self._cores = cores
        self._progress = 0.0
        self._requests: asyncio.Queue[Fetch | Collect] = asyncio.Queue()

    def checkpoint(self) -> None:
        if self.stopping:
            raise Stopped

    def progress(self, fraction: float) -> None:
        self._progress = float(fraction)

    def cores(self) -> int:
        return self._cores

    def ask(self, request: Fetch | Collect) -> bool:
        self._loop.call_soon_threadsafe(self._requests.put_nowait, request)
        while True:
            self.checkpoint()
            with suppress(Empty):
                return self.answers.get(timeout=_REPORT_SECONDS)

    async def report(self) -> Report:
        """At once if the computation asks for something, and otherwise after a moment."""
        request = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_SECONDS):
                request = await self._requests.get()
        return Report(self._progress, request)
