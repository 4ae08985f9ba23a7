"""Deleting what is older than the operator's retention time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from logging import ERROR

from service.errors import explain
from service.logs import log
from service.store.datasets import DatasetStore
from service.store.jobs import JobStore

_LONGEST_PAUSE_SECONDS = 60


@asynccontextmanager
async def expiring(jobs: JobStore, datasets: DatasetStore, retention_seconds: float | None) -> AsyncIterator[None]:
    if retention_seconds is None:
        yield
        return
    sweeper = asyncio.create_task(_sweep(jobs, datasets, retention_seconds))
    try:
        yield
    finally:
        sweeper.cancel()


async def _sweep(jobs: JobStore, datasets: DatasetStore, retention_seconds: float) -> None:
    while True:
        before = time.time() - retention_seconds
        try:
            expired = {"jobs": await jobs.expire(before), "datasets": await datasets.expire(before)}
        except Exception as error:
            failure = explain(error)
            log("expiry failed", ERROR, code=failure.code, trace=failure.trace)
        else:
            if any(expired.values()):
                log("expired", **expired)
        await asyncio.sleep(min(retention_seconds / 4, _LONGEST_PAUSE_SECONDS))
