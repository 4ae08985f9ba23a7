"""Runs tasks on the workers of a Dask cluster."""

import asyncio
import pickle
import time
from contextlib import suppress
from dataclasses import replace
from typing import Self

from service.engines.base import OnProgress
from service.engines.dask.booking import Booking, LostError
from service.engines.dask.cluster import UNREACHABLE, Cluster, Member
from service.engines.dask.courier import Courier
from service.engines.dask.messages import Report, Terms
from service.engines.dask.performance import perform
from service.engines.failures import out_of_time, worker_died
from service.engines.shares import Shares
from service.engines.tasks import Task
from service.engines.turns import Turns, waited_too_long
from service.errors import ServiceError
from service.logs import log
from service.metrics import Metrics
from service.settings import Settings

# How long a worker that was found taken, or lost, is left alone.
_ASIDE_SECONDS = 0.1
# A worker that is stuck too fast to exit by itself is restarted after this.
_STOP_SECONDS = 3
# Its nanny waits about four seconds before killing it.
_RESTART_SECONDS = 6


class DaskEngine:
    def __init__(self, settings: Settings, tenants: int, metrics: Metrics, performer: str) -> None:
        self._settings = settings
        self._tenants = tenants
        self._metrics = metrics
        self._terms = Terms(performer, settings.limits, settings.dask_cache_bytes)
        self._turns = Turns[Member](1, settings.max_waiting_calls, settings.max_wait_seconds)
        self._cluster = Cluster(settings, performer, self._member_changed)
        self._warm: set[Member] = set()
        self._started = False

    async def __aenter__(self) -> Self:
        self._metrics.waiting_calls.set_function(lambda: self._turns.waiting)
        self._metrics.busy_workers.set_function(lambda: self._turns.busy)
        self._metrics.warm_workers.set_function(lambda: len(self._warm))
        self._connection = asyncio.create_task(self._cluster.stay_connected())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connection.cancel()
        await asyncio.wait([self._connection])

    @property
    def why_not_ready(self) -> str | None:
        if self._cluster.fault or self._warm:
            return self._cluster.fault
        return "The workers are warming up." if self._cluster.members else "No Dask worker has been found yet."

    @property
    def shares(self) -> Shares:
        shares = replace(Shares.of(len(self._warm), self._tenants), between_replicas=True)
        return replace(shares, jobs=0) if self.why_not_ready else shares

    async def run(self, task: Task, tenant: str, on_progress: OnProgress | None = None) -> bytes:
        deadline = time.monotonic() + self._settings.max_wait_seconds
        while time.monotonic() < deadline:
            if fault := self._cluster.fault:
                raise ServiceError("not_ready", fault)
            member = await self._turns.take(tenant)
            booking = Booking(member.client, member.address)
            answer = None
            try:
                answer = await self._answer(booking, task, on_progress)
            except LostError:
                if await self._cluster.scheduler_is_running(member.client):
                    raise worker_died() from None
                raise ServiceError("not_ready", UNREACHABLE) from None
            finally:
                self._turns.give_back(tenant, member, after=_ASIDE_SECONDS if answer is None else 0)
            if isinstance(answer, ServiceError):
                raise answer
            if answer is not None:
                return answer
        raise waited_too_long()

    async def _answer(
        self, booking: Booking, task: Task, on_progress: OnProgress | None
    ) -> bytes | ServiceError | None:
        """None if another replica has the worker."""

        async def on_report(report: Report) -> None:
            if on_progress:
                on_progress(report.progress)
            if report.request:
                await Courier(booking, task).serve(report.request)

        started = time.monotonic()
        # Shielded, so that a stop cannot overtake the booking that it is meant for.
        making = asyncio.create_task(booking.make(self._terms))
        answer: bytes | ServiceError | None = None
        try:
            if not await asyncio.shield(making):
                return None
            async with asyncio.timeout(self._settings.max_run_seconds):
                answer = await booking.attend(booking.submit(perform, pickle.dumps(task)), on_report)
        except TimeoutError:
            raise out_of_time(self._settings.max_run_seconds) from None
        finally:
            if await making:
                if answer is None:
                    await _stop(booking)
                self._metrics.task_seconds.labels(type(task).__name__.lower()).observe(time.monotonic() - started)
        return answer

    def _member_changed(self, member: Member) -> None:
        if member.alive:
            self._warm.add(member)
        else:
            self._warm.discard(member)
            self._turns.discard(member)
            self._metrics.worker_restarts.inc()
        self._turns.workers_per_tenant = self.shares.workers_per_tenant
        self._turns.add(member)
        if not self._started and member.alive and len(self._warm) == len(self._cluster.members):
            self._started = True
            log("ready")


async def _stop(booking: Booking) -> None:
    try:
        async with asyncio.timeout(_STOP_SECONDS):
            await booking.stop()
    except TimeoutError:
        with suppress(Exception):
            await booking.client.restart_workers([booking.address], timeout=_RESTART_SECONDS)
