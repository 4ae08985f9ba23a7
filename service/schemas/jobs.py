"""Fits that run in the background."""

from datetime import datetime
from enum import StrEnum

from service.schemas.base import Reply
from service.schemas.problem import Problem
from service.schemas.result import FitResult


class JobStatus(StrEnum):
    """`succeeded`, `failed` and `cancelled` are final."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)


class JobSummary(Reply):
    """A job without its result."""

    id: str
    """The job's id."""
    status: JobStatus
    """Where the job stands."""
    progress: float
    """The share of the work that is done, from 0 to 1."""
    created_at: datetime
    """When the job was accepted."""
    started_at: datetime | None = None
    """When its latest attempt began."""
    finished_at: datetime | None = None
    """When it reached a final status."""
    error: Problem | None = None
    """Why it failed."""


class Job(JobSummary):
    """A fit that runs in the background."""

    result: FitResult | None = None
    """The fit, once the job has succeeded."""


class JobPage(Reply):
    """Some of the caller's jobs, newest first."""

    items: list[JobSummary]
    """The jobs on this page."""
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Absent on the last."""
