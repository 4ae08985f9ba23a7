"""Takes jobs from the table, runs them on the engine, and records how they end."""

import asyncio
import errno
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from logging import ERROR, WARNING
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from service.engines.base import Engine
from service.engines.tasks import Fit
from service.errors import ServiceError, explain
from service.logs import log
from service.schemas.jobs import UNFINISHED, JobStatus, JobSummary
from service.settings import Settings
from service.store.folder import SPEC_FILE, DataFolder
from service.store.jobs import JobStore
from service.store.leases import Claim, Leases

T = TypeVar("T")

_RETRY_SECONDS = 1
_EXIT_SECONDS = 3
# How often to look for what other replicas, or a cluster, have changed. Leases are renewed as often.
_LOOK_SECONDS = 0.2


class _Attempt:
    """One run of a job."""

    recorder: asyncio.Task[None]

    def __init__(self, claim: Claim, engine: Engine, task: Fit) -> None:
        self.claim = claim
        self.progress = 0.0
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
    def __init__(self, store: JobStore, leases: Leases, engine: Engine, folder: DataFolder, settings: Settings) -> None:
        self._store = store
        self._engine = engine
        self._folder = folder
        self._leases = leases
        self._settings = settings
        self._attempts: dict[Claim, _Attempt] = {}
        # An entry lasts as long as some caller waits on it.
        self._endings: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._last_turn: Counter[str] = Counter()
        self._clock = itertools.count(1)
        self._work_to_do = asyncio.Event()
        self._draining = False
        # Set while a shared database is not answering.
        self.why_not_ready: str | None = None

    async def __aenter__(self) -> Self:
        self._chores = [asyncio.create_task(self._dispatch())]
        if self._leases.shared or self._engine.shares.between_replicas:
            self._chores.append(asyncio.create_task(self._keep_looking()))
        return self

    async def __aexit__(self, *_: object) -> None:
        """Jobs that are still running go back in the queue: here, or else at the next start or their lease's end."""
        for chore in self._chores:
            chore.cancel()
        for attempt in self._attempts.values():
            attempt.stop()
        if self._attempts:
            await asyncio.wait([attempt.recorder for attempt in self._attempts.values()], timeout=_EXIT_SECONDS)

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
        attempt = self._attempt_at(job.id)
        if attempt and job.status == JobStatus.RUNNING:
            return job.model_copy(update={"progress": attempt.progress})
        return job

    async def wait(self, tenant: str, id: str, seconds: float) -> JobSummary:
        """The job as soon as it has ended, or as it stands after `seconds`."""
        deadline = time.monotonic() + seconds
        while True:
            ending = self._endings.setdefault(id, asyncio.Event())
            job = await self._store.get(tenant, id)
            left = deadline - time.monotonic()
            if job.status not in UNFINISHED or left <= 0 or self._draining:
                return job
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _LOOK_SECONDS) if self._leases.shared else left):
                    await ending.wait()

    async def cancel(self, tenant: str, id: str) -> JobSummary:
        """Returns once the computation has stopped. A job that has already ended stays as it is."""
        while (job := await self._store.cancel(tenant, id)).status in UNFINISHED:
            if attempt := self._attempt_at(id):
                attempt.stop()
                await asyncio.wait([attempt.recorder])
            else:
                await asyncio.sleep(_LOOK_SECONDS / 4)
        self._announce_end(id)
        return job

    def _attempt_at(self, id: str) -> _Attempt | None:
        """The latest: one that has lost its lease may still be stopping."""
        return next((attempt for claim, attempt in reversed(self._attempts.items()) if claim.id == id), None)

    async def _dispatch(self) -> None:
        while not self._draining:
            self._work_to_do.clear()
            claim = await _persist(self._claim) if len(self._attempts) < self._engine.shares.jobs else None
            if claim is None:
                await self._work_to_do.wait()
                continue
            self._last_turn[claim.tenant] = next(self._clock)
            task = Fit(self._folder.datasets(claim.tenant), claim.folder / SPEC_FILE, with_figures=True)
            self._attempts[claim] = attempt = _Attempt(claim, self._engine, task)
            attempt.recorder = asyncio.create_task(self._see_through(attempt))

    async def _claim(self) -> Claim | None:
        """The tenant with the fewest running jobs goes first, then the one served longest ago."""
        shares = self._engine.shares
        here = Counter(claim.tenant for claim in self._attempts)

        def choose(tenants: list[str], everywhere: Counter[str]) -> str | None:
            running = everywhere if shares.between_replicas else here
            if running.total() >= shares.jobs:
                return None
            eligible = [tenant for tenant in tenants if running[tenant] < shares.jobs_per_tenant]
            return min(eligible, key=lambda tenant: (everywhere[tenant], self._last_turn[tenant]), default=None)

        return await self._leases.claim(choose)

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._leases.shared:
                await _persist(self._renew)
            self.wake()

    async def _renew(self) -> None:
        attempts = dict(self._attempts)
        try:
            unwanted = await self._leases.renew({claim: attempt.progress for claim, attempt in attempts.items()})
        except ServiceError as error:
            self.why_not_ready = error.detail
            raise
        self.why_not_ready = None
        for claim in unwanted:
            attempts[claim].stop()

    async def _see_through(self, attempt: _Attempt) -> None:
        claim = attempt.claim
        await asyncio.wait([attempt.computation])
        status, error = await self._outcome(attempt)
        progress = 1.0 if status == JobStatus.SUCCEEDED else attempt.progress
        if await _persist(partial(self._leases.end, claim, status, progress, error)):
            code, trace = (error.code, error.trace) if error else (None, None)
            outcome = "stopped" if attempt.computation.cancelled() else status
            log("job attempt ended", job_id=claim.id, status=outcome, code=code, trace=trace)
        else:
            log("job was taken over", WARNING, job_id=claim.id)
        self._announce_end(claim.id)
        del self._attempts[claim]
        self.wake()

    async def _outcome(self, attempt: _Attempt) -> tuple[JobStatus, ServiceError | None]:
        """The table knows whether a job that is to be queued again has been cancelled instead."""
        if attempt.computation.cancelled():
            return JobStatus.QUEUED, None
        try:
            await self._draft(attempt.claim, attempt.computation.result())
        except Exception as raised:
            error = explain(raised)
        else:
            return JobStatus.SUCCEEDED, None
        # The loss of a cluster is no fault of the job's.
        if error.code == "not_ready":
            return JobStatus.QUEUED, None
        if error.code != "worker_died":
            return JobStatus.FAILED, error
        deaths = attempt.claim.worker_deaths + 1
        if deaths < self._settings.max_job_attempts:
            return JobStatus.QUEUED, error
        detail = (
            f"The job's worker died on all {deaths} attempts (REGFIT_MAX_JOB_ATTEMPTS), perhaps for lack of memory."
        )
        return JobStatus.FAILED, ServiceError(error.code, detail)

    async def _draft(self, claim: Claim, reply: bytes) -> None:
        """Callers' connections can take every file handle for a while, which must not cost a finished fit."""
        while True:
            try:
                return await self._leases.draft_result(claim, reply)
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
            log("result is waiting for a file handle", WARNING, job_id=claim.id)
            await asyncio.sleep(_RETRY_SECONDS)

    def _announce_end(self, id: str) -> None:
        if ending := self._endings.pop(id, None):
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
