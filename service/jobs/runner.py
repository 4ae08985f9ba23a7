"""Takes jobs from the table, runs them on the engine, and records how they end."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from logging import ERROR
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from service.engines.base import Engine
from service.engines.shares import Shares
from service.engines.tasks import Fit
from service.errors import ServiceError, explain
from service.logs import log
from service.schemas.jobs import UNFINISHED, JobStatus, JobSummary
from service.settings import Settings
from service.store.folder import SPEC_FILE, DataFolder
from service.store.jobs import Claim, JobStore

T = TypeVar("T")

_RETRY_SECONDS = 1


class _Attempt:
    """One run of a job."""

    def __init__(self, claim: Claim, engine: Engine, task: Fit) -> None:
        self.claim = claim
        self.progress = 0.0
        self.cancelled_by_caller = False
        self.computation = asyncio.create_task(self._compute(engine, task))

    def stop(self) -> None:
        # A second cancellation would cut short the worker's grace.
        if not self.computation.cancelling():
            self.computation.cancel()

    async def _compute(self, engine: Engine, task: Fit) -> bytes:
        while True:
            try:
                return await engine.run(task, self.claim.tenant, self._advance)
            except ServiceError as error:
                # A job waits where a call would be told to come back.
                if error.code != "busy":
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    def _advance(self, progress: float) -> None:
        self.progress = min(max(self.progress, progress), 1.0)


class JobRunner:
    def __init__(self, store: JobStore, engine: Engine, folder: DataFolder, shares: Shares, settings: Settings) -> None:
        self._store = store
        self._engine = engine
        self._folder = folder
        self._shares = shares
        self._settings = settings
        self._attempts: dict[str, _Attempt] = {}
        self._recorders: dict[str, asyncio.Task[None]] = {}
        # An entry lasts as long as some caller waits on it.
        self._endings: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._last_turn: Counter[str] = Counter()
        self._clock = itertools.count(1)
        self._work_to_do = asyncio.Event()
        self._draining = False

    async def __aenter__(self) -> Self:
        self._dispatcher = asyncio.create_task(self._dispatch())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Jobs that are still running go back in the queue, here or else at the next start."""
        self._dispatcher.cancel()
        for attempt in self._attempts.values():
            attempt.stop()
        if self._recorders:
            await asyncio.wait(self._recorders.values(), timeout=2 * _RETRY_SECONDS)

    @property
    def has_running_jobs(self) -> bool:
        return bool(self._attempts)

    def drain(self) -> None:
        """Starts no more jobs, and lets go of callers who wait for one."""
        self._draining = True
        for ending in self._endings.values():
            ending.set()

    def wake(self) -> None:
        """Says that a job was queued."""
        self._work_to_do.set()

    def with_progress(self, job: JobSummary) -> JobSummary:
        attempt = self._attempts.get(job.id)
        if attempt and job.status == JobStatus.RUNNING:
            return job.model_copy(update={"progress": attempt.progress})
        return job

    async def wait(self, tenant: str, id: str, seconds: float) -> JobSummary:
        """The job as soon as it has ended, or as it stands after `seconds`."""
        ending = self._endings.setdefault(id, asyncio.Event())
        job = await self._store.get(tenant, id)
        if job.status in UNFINISHED and seconds > 0 and not self._draining:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await ending.wait()
            job = await self._store.get(tenant, id)
        return job

    async def cancel(self, tenant: str, id: str) -> JobSummary:
        """Returns once the computation has stopped. A job that has already ended stays as it is."""
        while (job := await self._store.cancel_if_queued(tenant, id)).status in UNFINISHED:
            if attempt := self._attempts.get(id):
                attempt.cancelled_by_caller = True
                attempt.stop()
                await asyncio.wait([self._recorders[id]])
        self._announce_end(id)
        return job

    async def _dispatch(self) -> None:
        while not self._draining:
            self._work_to_do.clear()
            claim = await _persist(self._claim) if len(self._attempts) < self._shares.jobs else None
            if claim is None:
                await self._work_to_do.wait()
                continue
            self._last_turn[claim.tenant] = next(self._clock)
            task = Fit(self._folder.datasets(claim.tenant), claim.folder / SPEC_FILE, with_figures=True)
            self._attempts[claim.id] = attempt = _Attempt(claim, self._engine, task)
            self._recorders[claim.id] = asyncio.create_task(self._see_through(attempt))

    async def _claim(self) -> Claim | None:
        """The tenant with the fewest running jobs goes first, then the one served longest ago."""
        running = Counter(attempt.claim.tenant for attempt in self._attempts.values())

        def choose(tenants: list[str]) -> str | None:
            eligible = [tenant for tenant in tenants if running[tenant] < self._shares.jobs_per_tenant]
            return min(eligible, key=lambda tenant: (running[tenant], self._last_turn[tenant]), default=None)

        return await self._store.claim(choose)

    async def _see_through(self, attempt: _Attempt) -> None:
        claim = attempt.claim
        await asyncio.wait([attempt.computation])
        status, error = await self._outcome(attempt)
        if status == JobStatus.QUEUED:
            await _persist(partial(self._store.requeue, claim, claim.worker_deaths + (error is not None)))
        else:
            progress = 1.0 if status == JobStatus.SUCCEEDED else attempt.progress
            await _persist(partial(self._store.finish, claim, status, progress, error))
            self._announce_end(claim.id)
        log("job attempt ended", job_id=claim.id, status=status, code=error and error.code, trace=error and error.trace)
        del self._attempts[claim.id], self._recorders[claim.id]
        self.wake()

    async def _outcome(self, attempt: _Attempt) -> tuple[JobStatus, ServiceError | None]:
        if attempt.computation.cancelled():
            return JobStatus.CANCELLED if attempt.cancelled_by_caller else JobStatus.QUEUED, None
        try:
            await self._store.write_result(attempt.claim, attempt.computation.result())
        except Exception as raised:
            error = explain(raised)
        else:
            return JobStatus.SUCCEEDED, None
        if error.code != "worker_died":
            return JobStatus.FAILED, error
        deaths = attempt.claim.worker_deaths + 1
        if deaths < self._settings.max_job_attempts:
            return JobStatus.QUEUED, error
        detail = (
            f"The job's worker died on all {deaths} attempts (REGFIT_MAX_JOB_ATTEMPTS), perhaps for lack of memory."
        )
        return JobStatus.FAILED, ServiceError(error.code, detail)

    def _announce_end(self, id: str) -> None:
        if ending := self._endings.get(id):
            ending.set()


async def _persist(change: Callable[[], Awaitable[T]]) -> T:
    """Tries until the database takes the change: a full disk delays jobs, and loses none."""
    while True:
        try:
            return await change()
        except Exception as error:
            failure = explain(error)
            log("job table could not be written", ERROR, code=failure.code, trace=failure.trace)
            await asyncio.sleep(_RETRY_SECONDS)
