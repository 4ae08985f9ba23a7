"""Who runs a job. A claim holds a lease, and only a lease that is still held can record how the job ended."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, extract, func, select, update

from service.errors import ServiceError
from service.schemas.jobs import JobStatus
from service.schemas.problem import Problem
from service.store.database import Database
from service.store.files import flush, write_durably
from service.store.folder import FIGURES_FILE, RESULT_FILE, SPEC_FILE, DataFolder
from service.store.tables import jobs, needs

# From the tenants with a job queued, longest waiting first, and how many jobs each has running on any replica.
ChooseTenant = Callable[[list[str], Counter[str]], str | None]

_RUNNING = jobs.c.status == JobStatus.RUNNING
_NO_LEASE = {"lease": None, "lease_ends_at": None}


@dataclass(frozen=True)
class Claim:
    """A job that is now running."""

    id: str
    tenant: str
    worker_deaths: int
    folder: Path
    lease: str

    def draft(self, name: str) -> Path:
        return self.folder / f"{self.lease}.{name}"


class Leases:
    def __init__(self, database: Database, folder: DataFolder, seconds: float) -> None:
        self._database = database
        self._folder = folder
        self._seconds = seconds
        # With no other replica, a lease lasts as long as the process and needs no renewing.
        self.shared = database.shared
        # Replicas' own clocks may disagree.
        self._now: ColumnElement[float] = (
            extract("epoch", func.clock_timestamp()) if self.shared else func.strftime("%s")  # type: ignore[assignment]
        )

    async def recover(self) -> None:
        """Queues again what was running when the service last stopped, unless another replica may be running it."""
        if not self.shared:
            await self._database.run(lambda db: self._release(db, _RUNNING))

    async def claim(self, choose_tenant: ChooseTenant) -> Claim | None:
        """Starts the oldest job of the chosen tenant."""

        def claim(db: Connection) -> Claim | None:
            oldest = func.min(jobs.c.position)
            query = select(jobs.c.tenant, oldest).where(jobs.c.status == JobStatus.QUEUED).group_by(jobs.c.tenant)
            first_in_line = dict(db.execute(query.order_by(oldest)).all())
            tenant = choose_tenant(list(first_in_line), Counter(db.scalars(select(jobs.c.tenant).where(_RUNNING))))
            if tenant is None:
                return None
            lease = uuid.uuid4().hex
            start = update(jobs).where(jobs.c.position == first_in_line[tenant])
            start = start.values(status=JobStatus.RUNNING, started_at=time.time(), lease=lease)
            start = start.values(lease_ends_at=self._now + self._seconds)
            row = db.execute(start.returning(jobs.c.id, jobs.c.worker_deaths)).one()
            return Claim(row.id, tenant, row.worker_deaths, self._folder.jobs(tenant) / row.id, lease)

        return await self._database.run(claim)

    async def renew(self, progress_of: Mapping[Claim, float]) -> list[Claim]:
        """Also frees the jobs of replicas that have fallen silent. Returns the claims whose work should stop."""

        def renew_one(db: Connection, claim: Claim) -> bool:
            query = update(jobs).where(_held(claim))
            query = query.values(progress=progress_of[claim], lease_ends_at=self._now + self._seconds)
            return db.scalar(query.returning(jobs.c.cancel_requested)) is False

        def renew(db: Connection) -> list[Claim]:
            unwanted = [claim for claim in progress_of if not renew_one(db, claim)]
            self._release(db, _RUNNING & (jobs.c.lease_ends_at < self._now))
            return unwanted

        return await self._database.run(renew)

    async def draft_result(self, claim: Claim, reply: bytes) -> None:
        """A reply is the result's line, and then perhaps that of its figures."""
        for name, content in zip((RESULT_FILE, FIGURES_FILE), reply.split(b"\n", 1), strict=False):
            await asyncio.to_thread(write_durably, claim.draft(name), content)

    async def end(self, claim: Claim, status: JobStatus, progress: float, error: ServiceError | None) -> bool:
        """Whether the lease was still held. If not, nothing is recorded. Queued with an error counts a death."""

        def end(db: Connection) -> bool:
            held = db.scalar(select(jobs.c.id).where(_held(claim))) is not None
            if held and status == JobStatus.QUEUED:
                deaths = claim.worker_deaths + (error is not None)
                db.execute(update(jobs).where(_held(claim)).values(progress=progress, worker_deaths=deaths))
                self._release(db, _held(claim))
            elif held:
                finish(db, claim.id, claim.folder, status, progress, error, claim)
            db.commit()
            for name in (FIGURES_FILE, RESULT_FILE):
                claim.draft(name).unlink(missing_ok=True)
            return held

        return await self._database.run(end)

    def _release(self, db: Connection, condition: ColumnElement[bool]) -> None:
        """A job that a caller has asked to cancel does not start again."""
        for row in db.execute(select(jobs).where(condition)).all():
            if row.cancel_requested:
                finish(db, row.id, self._folder.jobs(row.tenant) / row.id, JobStatus.CANCELLED, row.progress)
            else:
                queue = update(jobs).where(jobs.c.id == row.id)
                db.execute(queue.values(status=JobStatus.QUEUED, started_at=None, progress=0, **_NO_LEASE))


def finish(
    db: Connection,
    id: str,
    folder: Path,
    status: JobStatus,
    progress: float,
    error: ServiceError | None = None,
    claim: Claim | None = None,
) -> None:
    problem = error and Problem.of(error).model_dump_json(exclude_none=True)
    values = {"status": status, "progress": progress, "finished_at": time.time(), "error": problem}
    db.execute(update(jobs).where(jobs.c.id == id).values(**values, **_NO_LEASE))
    db.execute(delete(needs).where(needs.c.job_id == id))
    kept = [SPEC_FILE]
    if claim and status == JobStatus.SUCCEEDED:
        kept += [FIGURES_FILE, RESULT_FILE]
        for name in (FIGURES_FILE, RESULT_FILE):
            # It is in place already if the commit is being tried again.
            if claim.draft(name).exists():
                claim.draft(name).replace(folder / name)
        flush(folder)
    # What attempts that were cut short have left.
    for file in folder.glob("*"):
        if file.name not in kept:
            file.unlink(missing_ok=True)


def _held(claim: Claim) -> ColumnElement[bool]:
    return (jobs.c.id == claim.id) & (jobs.c.lease == claim.lease)
