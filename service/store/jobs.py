"""Stored jobs. The table is the only queue, and a job's files are in place before its row says so."""

import asyncio
import shutil
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, func, insert, select, update

from service.errors import ServiceError, refusal
from service.schemas.jobs import UNFINISHED, JobPage, JobStatus, JobSummary
from service.schemas.problem import Problem
from service.store.database import Database, read_page
from service.store.files import flush_tree
from service.store.folder import RESULT_FILE, DataFolder, is_id
from service.store.leases import finish
from service.store.tables import FORMAT_VERSION, datasets, jobs, needs


@dataclass(frozen=True)
class Submission:
    tenant: str
    idempotency_key: str | None
    spec_digest: str


class JobStore:
    def __init__(self, database: Database, folder: DataFolder, max_queued: int) -> None:
        self._database = database
        self._folder = folder
        self._max_queued = max_queued

    async def recover(self) -> None:
        def recover(db: Connection) -> None:
            rows = db.execute(select(jobs.c.tenant, jobs.c.id)).all()
            self._folder.remove_all_but("jobs", (self._place(row.tenant, row.id) for row in rows))

        await self._database.run(recover)

    async def screen(self, submission: Submission) -> JobSummary | None:
        """Returns the job that this submission repeats. Raises if it could not be added."""
        return await self._database.read(lambda db: self._screen(db, submission))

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
        return await self._database.read(lambda db: _read(db, tenant, id))

    def open_result(self, tenant: str, id: str, name: str = RESULT_FILE) -> BinaryIO:
        try:
            return (self._place(tenant, id) / name).open("rb")
        except FileNotFoundError:
            raise _not_found() from None

    async def page(self, tenant: str, limit: int, cursor: str | None) -> JobPage:
        query = select(jobs).where(jobs.c.tenant == tenant)
        rows, following = await self._database.read(lambda db: read_page(db, jobs, query, limit, cursor))
        return JobPage(items=[_summary(row) for row in rows], next_cursor=following)

    async def counts(self) -> dict[JobStatus, int]:
        query = select(jobs.c.status, func.count()).group_by(jobs.c.status)
        found = dict(await self._database.read(lambda db: db.execute(query).all()))
        return {status: found.get(status, 0) for status in JobStatus}

    async def cancel(self, tenant: str, id: str) -> JobSummary:
        """A queued job ends here. One that is running is marked, for whichever replica has it to stop."""

        def cancel(db: Connection) -> JobSummary:
            status = _read(db, tenant, id).status
            if status == JobStatus.QUEUED:
                finish(db, id, self._place(tenant, id), JobStatus.CANCELLED, 0)
            elif status == JobStatus.RUNNING:
                db.execute(update(jobs).where(jobs.c.id == id, ~jobs.c.cancel_requested).values(cancel_requested=True))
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

    async def _remove(self, condition: ColumnElement[bool]) -> int:
        query = delete(jobs).where(condition, jobs.c.status.not_in(UNFINISHED)).returning(jobs.c.tenant, jobs.c.id)
        rows = await self._database.run(lambda db: db.execute(query).all())
        for row in rows:
            await asyncio.to_thread(shutil.rmtree, self._place(row.tenant, row.id), ignore_errors=True)
        return len(rows)


def _not_found() -> ServiceError:
    return ServiceError("job_not_found", "There is no such job.")


def _read(db: Connection, tenant: str, id: str) -> JobSummary:
    query = select(jobs).where(jobs.c.tenant == tenant, jobs.c.id == id)
    # PostgreSQL refuses some text outright, such as a NUL.
    row = db.execute(query).mappings().first() if is_id(id) else None
    if row is None:
        raise _not_found()
    return _summary(row)


def _summary(row: RowMapping) -> JobSummary:
    return JobSummary.model_validate({**row, "error": row["error"] and Problem.model_validate_json(row["error"])})
