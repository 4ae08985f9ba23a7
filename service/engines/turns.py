"""Who gets the next free worker."""

import asyncio
import itertools
from collections import Counter, defaultdict, deque
from typing import Generic, Protocol, TypeVar

from service.errors import ServiceError


class _Mortal(Protocol):
    alive: bool


Worker = TypeVar("Worker", bound=_Mortal)


def waited_too_long() -> ServiceError:
    return ServiceError("busy", "No worker came free in time (REGFIT_MAX_WAIT_SECONDS).")


class Turns(Generic[Worker]):
    """The tenant with the fewest workers goes first, then the one served longest ago.

    A spare worker, if there is one, belongs to no share and is lent only for tasks that may be brief.
    """

    def __init__(self, workers_per_tenant: int, max_waiting: int, max_wait_seconds: float) -> None:
        self.workers_per_tenant = workers_per_tenant
        self._max_waiting = max_waiting
        self._max_wait_seconds = max_wait_seconds
        # A stack: the worker used last has the warmest caches.
        self._idle: list[Worker] = []
        self._lines: defaultdict[str, deque[asyncio.Future[Worker]]] = defaultdict(deque)
        # Those in the lines that would also take the spare.
        self._brief: set[asyncio.Future[Worker]] = set()
        self._idle_spare: Worker | None = None
        self._lent_spares: set[Worker] = set()
        self._held: Counter[str] = Counter()
        self._last_turn: Counter[str] = Counter()
        self._clock = itertools.count(1)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._lines.values()))

    @property
    def busy(self) -> int:
        return self._held.total() + len(self._lent_spares)

    async def take(self, tenant: str, may_be_brief: bool = False) -> Worker:
        if self._idle and self._held[tenant] < self.workers_per_tenant:
            return self._lend(tenant)
        if may_be_brief and self._idle_spare:
            return self._lend_spare(tenant, self._idle_spare)
        line = self._lines[tenant]
        if len(line) >= self._max_waiting:
            raise ServiceError("busy", "Too many calls are waiting for a worker (REGFIT_MAX_WAITING_CALLS).")
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        line.append(turn)
        if may_be_brief:
            self._brief.add(turn)
        try:
            await asyncio.wait([turn], timeout=self._max_wait_seconds)
        except asyncio.CancelledError:
            if turn.done():
                self.give_back(tenant, turn.result())
            else:
                line.remove(turn)
            raise
        finally:
            self._brief.discard(turn)
        if not turn.done():
            line.remove(turn)
            raise waited_too_long()
        return turn.result()

    def give_back(self, tenant: str, worker: Worker, after: float = 0) -> None:
        """The worker is lent again only `after` that many seconds."""
        if worker in self._lent_spares:
            self._lent_spares.remove(worker)
            self.add_spare(worker)
            return
        self._held[tenant] -= 1
        if after:
            asyncio.get_running_loop().call_later(after, self.add, worker)
        elif worker.alive and worker not in self._idle:
            self._idle.append(worker)
        self._serve()

    def add(self, worker: Worker) -> None:
        if worker.alive and worker not in self._idle:
            self._idle.insert(0, worker)
        self._serve()

    def add_spare(self, worker: Worker) -> None:
        if not worker.alive:
            return
        self._idle_spare = worker
        for tenant in sorted(self._lines, key=self._last_turn.__getitem__):
            if turn := next((turn for turn in self._lines[tenant] if turn in self._brief), None):
                self._lines[tenant].remove(turn)
                turn.set_result(self._lend_spare(tenant, worker))
                return

    def discard(self, worker: Worker) -> None:
        if worker is self._idle_spare:
            self._idle_spare = None
        if worker in self._idle:
            self._idle.remove(worker)

    def _serve(self) -> None:
        while self._idle:
            eligible = [
                name for name, line in self._lines.items() if line and self._held[name] < self.workers_per_tenant
            ]
            if not eligible:
                return
            tenant = min(eligible, key=lambda name: (self._held[name], self._last_turn[name]))
            self._lines[tenant].popleft().set_result(self._lend(tenant))

    def _lend(self, tenant: str) -> Worker:
        self._held[tenant] += 1
        self._last_turn[tenant] = next(self._clock)
        return self._idle.pop()

    def _lend_spare(self, tenant: str, spare: Worker) -> Worker:
        self._idle_spare = None
        self._lent_spares.add(spare)
        self._last_turn[tenant] = next(self._clock)
        return spare
