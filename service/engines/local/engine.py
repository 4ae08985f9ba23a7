"""Runs tasks on supervised worker processes."""

import asyncio
import os
import time
from logging import WARNING
from typing import Self

from service.engines.base import OnProgress
from service.engines.failures import out_of_time, worker_died
from service.engines.local.board import Board
from service.engines.local.memory import MemoryBudget
from service.engines.local.messages import Setup
from service.engines.local.worker import Answer, Worker
from service.engines.shares import Shares
from service.engines.tasks import Task
from service.engines.turns import Turns
from service.logs import log
from service.metrics import Metrics
from service.settings import Settings

# A replacement takes seconds to warm up, so a task first gets this long to stop by itself.
_GRACE_SECONDS = 0.5
# A task that needs longer than this leaves the spare worker, and begins again on an ordinary one.
_BRIEF_SECONDS = 0.5
_PROGRESS_SECONDS = 0.05
_RESPAWN_PAUSE_SECONDS = 1


class _NotBriefError(Exception):
    """A task has used up its time on the spare worker."""


class LocalEngine:
    def __init__(self, settings: Settings, tenants: int, metrics: Metrics, performer: str) -> None:
        self._settings = settings
        self.shares = shares = Shares.of(settings.workers or settings.cores, tenants)
        self._spare_seat = shares.workers
        self._size = shares.workers + 1
        self._metrics = metrics
        self._performer = performer
        self._turns = Turns[Worker](shares.workers_per_tenant, settings.max_waiting_calls, settings.max_wait_seconds)
        self._warm: set[Worker] = set()
        self._started = False
        self._compiling = asyncio.Lock()
        self._compiled = False

    async def __aenter__(self) -> Self:
        self._board = Board.create(self._size)
        self._memory = MemoryBudget(self._board, self._settings.memory_budget_bytes)
        self._metrics.waiting_calls.set_function(lambda: self._turns.waiting)
        self._metrics.busy_workers.set_function(lambda: self._turns.busy)
        self._metrics.warm_workers.set_function(lambda: self._ordinary_count)
        self._metrics.reserved_memory.set_function(lambda: self._memory.reserved)
        self._supervisors = [asyncio.create_task(self._keep_filled(seat)) for seat in range(self._size)]
        # Lets the processes start, so that they import while the rest of the service sets itself up.
        await asyncio.sleep(0)
        return self

    async def __aexit__(self, *_: object) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.wait(self._supervisors)
        os.close(self._board.descriptor)

    @property
    def why_not_ready(self) -> str | None:
        return None if self._started and self._ordinary_count else "The workers are warming up."

    @property
    def _ordinary_count(self) -> int:
        return sum(worker.seat != self._spare_seat for worker in self._warm)

    async def run(self, task: Task, tenant: str, on_progress: OnProgress | None = None) -> bytes:
        may_be_brief = task.may_be_brief
        while True:
            worker = await self._turns.take(tenant, may_be_brief)
            self._board.cores[worker.seat] = 1.0
            try:
                answer = await self._answer(worker, task, on_progress)
                begun = self._board.begun[worker.seat]
            except _NotBriefError:
                may_be_brief = False
                continue
            finally:
                self._memory.release(worker.seat)
                self._board.clear(worker.seat)
                self._turns.give_back(tenant, worker)
            if isinstance(answer, bytes):
                return answer
            # A worker that died before it began was no fault of this task's, so another takes it.
            if answer or begun:
                raise answer or worker_died()

    async def _answer(self, worker: Worker, task: Task, on_progress: OnProgress | None) -> Answer:
        most = self._settings.max_run_seconds
        limit = min(most, _BRIEF_SECONDS) if worker.seat == self._spare_seat else most
        started = time.monotonic()
        answer = worker.ask(task)
        try:
            while not answer.done():
                left = started + limit - time.monotonic()
                if left <= 0:
                    raise _NotBriefError if limit < most else out_of_time(limit)
                await asyncio.wait([answer], timeout=min(left, _PROGRESS_SECONDS) if on_progress else left)
                if on_progress:
                    on_progress(self._board.progress[worker.seat])
            return answer.result()
        finally:
            if not answer.done():
                await self._stop(worker, answer)
            self._metrics.task_seconds.labels(type(task).__name__.lower()).observe(time.monotonic() - started)

    async def _stop(self, worker: Worker, answer: asyncio.Future[Answer]) -> None:
        self._board.stop[worker.seat] = 1.0
        try:
            await asyncio.wait([answer], timeout=_GRACE_SECONDS)
        finally:
            if not answer.done():
                worker.kill()
                await worker.wait()

    async def _keep_filled(self, seat: int) -> None:
        while True:
            try:
                worker = await Worker.spawn(seat, self._performer, self._board, self._memory.request)
            except OSError as error:
                log("worker could not be started", WARNING, reason=error.strerror)
                await asyncio.sleep(_RESPAWN_PAUSE_SECONDS)
                continue
            try:
                warmed = await self._warm_up(worker)
                if warmed:
                    self._admit(worker)
                    await worker.wait()
            finally:
                self._warm.discard(worker)
                self._turns.discard(worker)
                status = await worker.close()
            log("worker ended", WARNING, pid=worker.pid, exit_status=status)
            self._metrics.worker_restarts.inc()
            if not warmed:
                await asyncio.sleep(_RESPAWN_PAUSE_SECONDS)

    async def _warm_up(self, worker: Worker) -> bool:
        """One worker compiles the kernels, and the others then load them from its cache."""
        settings = self._settings
        setup = Setup(
            worker.seat, settings.limits, settings.cores, settings.memory_budget_bytes, settings.max_memory_wait_seconds
        )
        async with self._compiling:
            if not self._compiled:
                self._compiled = await worker.ask(setup) is not None
                return self._compiled
        return await worker.ask(setup) is not None

    def _admit(self, worker: Worker) -> None:
        self._warm.add(worker)
        if worker.seat == self._spare_seat:
            self._turns.add_spare(worker)
        else:
            self._turns.add(worker)
        if not self._started and len(self._warm) == self._size:
            self._started = True
            log("ready")
