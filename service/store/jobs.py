"""Stored jobs. The table is the only queue, and a job's files are in place before its row says so."""

import asyncio
import shutil
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, func, insert, select, update

from service.errors import ServiceError, refusal
from service.schemas.jobs import UNFINISHED, JobPage, JobStatus, JobSummary
from service.schemas.problem import Problem
from service.store.database import Database, read_page
from service.store.files import flush_tree, write_durably
from service.store.folder import FIGURES_FILE, RESULT_FILE, DataFolder
from service.store.tables import FORMAT_VERSION, datasets, jobs, needs

_QUEUED_AGAIN = {"status": JobStatus.QUEUED, "started_at": None}


@dataclass(frozen=True)
class Submission:
    tenant: str
    idempotency_key: str | None
    spec_digest: str


@dataclass(frozen=True)
class Claim:
    """A job that is now running."""

    id: str
    tenant: str
    worker_deaths: int
    folder: Path


class JobStore:
    def __init__(self, database: Database, folder: DataFolder, max_queued: int) -> None:
        self._database = database
        self._folder = folder
        self._max_queued = max_queued

    async def recover(self) -> None:
        """Queues again what was running when the service last stopped."""

        def recover(db: Connection) -> None:
            db.execute(update(jobs).where(jobs.c.status == JobStatus.RUNNING).values(_QUEUED_AGAIN))
            rows = db.execute(select(jobs.c.tenant, jobs.c.id)).all()
            self._folder.remove_all_but("jobs", (self._place(row.tenant, row.id) for row in rows))

        await self._database.run(recover)

    async def screen(self, submission: Submission) -> JobSummary | None:
        """Returns the job that this submission repeats. Raises if it could not be added."""
        return await self._database.run(lambda db: self._screen(db, submission))

    async def add(self, submission: Submission, dataset_ids: set[str], staged: Path) -> JobSummary:
        tenant, id = submission.tenant, uuid.uuid4().hex

        def store(db: Connection) -> JobSummary:
            if earlier := self._screen(db, submission):
                return earlier
            stored = select(datasets.c.id).where(datasets.c.tenant == tenant, datasets.c.id.in_(dataset_ids))
            if set(db.scalars(stored)) != dataset_ids:
                raise refusal("dataset_not_found", "data.dataset_id", "There is no such dataset.")
            db.execute(
                insert(jobs).values(
                    id=id,
                    tenant=tenant,
                    format_version=FORMAT_VERSION,
                    idempotency_key=submission.idempotency_key,
                    spec_digest=submission.spec_digest,
                    status=JobStatus.QUEUED,
                    progress=0,
                    worker_deaths=0,
                    created_at=time.time(),
                )
            )
            for dataset_id in dataset_ids:
                db.execute(insert(needs).values(job_id=id, dataset_id=dataset_id))
            self._folder.commit_with_files(db.commit, staged, self._place(tenant, id))
            return _read(db, tenant, id)

        await asyncio.to_thread(flush_tree, staged)
        return await self._database.run(store)

    async def get(self, tenant: str, id: str) -> JobSummary:
        return await self._database.run(lambda db: _read(db, tenant, id))

    def open_result(self, tenant: str, id: str, name: str = RESULT_FILE) -> BinaryIO:
        try:
            return (self._place(tenant, id) / name).open("rb")
        except FileNotFoundError:
            raise _not_found() from None

    async def page(self, tenant: str, limit: int, cursor: str | None) -> JobPage:
        query = select(jobs).where(jobs.c.tenant == tenant)
        rows, following = await self._database.run(lambda db: read_page(db, jobs, query, limit, cursor))
        return JobPage(items=[_summary(row) for row in rows], next_cursor=following)

    async def counts(self) -> dict[JobStatus, int]:
        query = select(jobs.c.status, func.count()).group_by(jobs.c.status)
        found = dict(await self._database.run(lambda db: db.execute(query).all()))
        return {status: found.get(status, 0) for status in JobStatus}

    async def claim(self, choose_tenant: Callable[[list[str]], str | None]) -> Claim | None:
        """Starts the oldest job of the tenant chosen from those that have one queued, longest waiting first."""

        def claim(db: Connection) -> Claim | None:
            oldest = func.min(jobs.c.position)
            query = select(jobs.c.tenant, oldest).where(jobs.c.status == JobStatus.QUEUED).group_by(jobs.c.tenant)
            first_in_line = dict(db.execute(query.order_by(oldest)).all())
            tenant = choose_tenant(list(first_in_line))
            if tenant is None:
                return None
            start = update(jobs).where(jobs.c.position == first_in_line[tenant])
            start = start.values(status=JobStatus.RUNNING, started_at=time.time())
            row = db.execute(start.returning(jobs.c.id, jobs.c.worker_deaths)).one()
            return Claim(row.id, tenant, row.worker_deaths, self._place(tenant, row.id))

        return await self._database.run(claim)

    async def requeue(self, claim: Claim, worker_deaths: int) -> None:
        query = update(jobs).where(jobs.c.id == claim.id).values(**_QUEUED_AGAIN, worker_deaths=worker_deaths)
        await self._database.run(lambda db: db.execute(query).close())

    async def write_result(self, claim: Claim, answer: bytes) -> None:
        result, _, figures = answer.partition(b"\n")
        for name, content in {FIGURES_FILE: figures, RESULT_FILE: result}.items():
            await asyncio.to_thread(write_durably, claim.folder / name, content)

    async def finish(self, claim: Claim, status: JobStatus, progress: float, error: ServiceError | None = None) -> None:
        await self._database.run(lambda db: self._finish(db, claim.tenant, claim.id, status, progress, error))

    async def cancel_if_queued(self, tenant: str, id: str) -> JobSummary:
        def cancel(db: Connection) -> JobSummary:
            if _read(db, tenant, id).status == JobStatus.QUEUED:
                self._finish(db, tenant, id, JobStatus.CANCELLED, 0, None)
            return _read(db, tenant, id)

        return await self._database.run(cancel)

    async def delete_finished(self, tenant: str, id: str) -> None:
        await self._remove((jobs.c.tenant == tenant) & (jobs.c.id == id))

    async def expire(self, before: float) -> int:
        return await self._remove(jobs.c.finished_at < before)

    def _place(self, tenant: str, id: str) -> Path:
        return self._folder.jobs(tenant) / id

    def _screen(self, db: Connection, submission: Submission) -> JobSummary | None:
        mine = jobs.c.tenant == submission.tenant
        if submission.idempotency_key is not None:
            query = select(jobs).where(mine, jobs.c.idempotency_key == submission.idempotency_key)
            if earlier := db.execute(query).mappings().first():
                if earlier["spec_digest"] != submission.spec_digest:
                    raise ServiceError("idempotency_conflict", "This Idempotency-Key was used with another body.")
                return _summary(earlier)
        queued = db.execute(select(func.count()).where(mine, jobs.c.status == JobStatus.QUEUED)).scalar_one()
        if queued >= self._max_queued:
            raise ServiceError("queue_full", f"You have {queued} jobs queued, which is REGFIT_MAX_QUEUED_JOBS.")
        return None

    def _finish(
        self, db: Connection, tenant: str, id: str, status: JobStatus, progress: float, error: ServiceError | None
    ) -> None:
        problem = error and Problem.of(error).model_dump_json(exclude_none=True)
        values = {"status": status, "progress": progress, "finished_at": time.time(), "error": problem}
        db.execute(update(jobs).where(jobs.c.id == id).values(values))
        db.execute(delete(needs).where(needs.c.job_id == id))
        if status != JobStatus.SUCCEEDED:
            # An attempt that a crash cut short may have got as far as writing one.
            for name in (RESULT_FILE, FIGURES_FILE):
                (self._place(tenant, id) / name).unlink(missing_ok=True)

    async def _remove(self, condition: ColumnElement[bool]) -> int:
        query = delete(jobs).where(condition, jobs.c.status.not_in(UNFINISHED)).returning(jobs.c.tenant, jobs.c.id)
        rows = await self._database.run(lambda db: db.execute(query).all())
        for row in rows:
            await asyncio.to_thread(shutil.rmtree, self._place(row.tenant, row.id), ignore_errors=True)
        return len(rows)


def _not_found() -> ServiceError:
    return ServiceError("job_not_found", "There is no such job.")


def _read(db: Connection, tenant: str, id: str) -> JobSummary:
    row = db.execute(select(jobs).where(jobs.c.tenant == tenant, jobs.c.id == id)).mappings().first()
    if row is None:
        raise _not_found()
    return _summary(row)


def _summary(row: RowMapping) -> JobSummary:
    return JobSummary.model_validate({**row, "error": row["error"] and Problem.model_validate_json(row["error"])})
