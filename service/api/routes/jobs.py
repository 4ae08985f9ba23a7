"""Submitting, following, cancelling and deleting jobs, and their reports."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, BinaryIO

import orjson
from fastapi import FastAPI, Header, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from service.api.bodies import Received
from service.api.guard import tenant_of
from service.api.hang_ups import unless_hung_up
from service.api.openapi import WORK_PROBLEMS, json_body, problems
from service.api.parts import Parts
from service.api.routes.paging import DEFAULT_LIMIT, Cursor, Limit
from service.engines.tasks import Check, Report
from service.errors import ServiceError
from service.limits import MEBIBYTE
from service.report import CONTENT_POLICY
from service.schemas.examples import FIT_EXAMPLES
from service.schemas.fit import FitSpec
from service.schemas.jobs import Job, JobPage, JobStatus, JobSummary
from service.store.folder import FIGURES_FILE, SPEC_FILE
from service.store.jobs import Submission

JobId = Annotated[str, Path(description="The job's id.")]
Wait = Annotated[float, Query(ge=0, le=3600, description="The most seconds to wait for the job to end.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sending it again with the same body returns the same job; with another body, 409.",
    ),
]

_LOCATION = {"Location": {"description": "The job's path.", "schema": {"type": "string"}}}
# The sandbox keeps the page out of the service's origin.
_REPORT_HEADERS = {"Content-Security-Policy": f"{CONTENT_POLICY}; sandbox", "X-Content-Type-Options": "nosniff"}


def _with_result(summary: bytes, result: BinaryIO) -> Iterator[bytes]:
    """Splices in a result piece by piece, because it may be far too large to parse or to hold for each caller."""
    with result:
        yield summary.removesuffix(b"}") + b',"result":'
        while piece := result.read(MEBIBYTE):
            yield piece
    yield b"}"


def add_to(app: FastAPI, parts: Parts) -> None:
    def reply(tenant: str, job: JobSummary, status: int = 200) -> Response:
        summary = parts.runner.with_progress(job).model_dump_json(exclude_none=True).encode()
        if job.status != JobStatus.SUCCEEDED:
            return Response(summary, status, media_type="application/json")
        pieces = _with_result(summary, parts.jobs.open_result(tenant, job.id))
        return StreamingResponse(pieces, status, media_type="application/json")

    async def check_and_queue(request: Request, submission: Submission, received: Received) -> JobSummary:
        async with parts.folder.staging() as staged:
            spec = received.path.rename(staged / SPEC_FILE)
            task = Check(parts.folder.datasets(submission.tenant), spec)
            dataset_ids = orjson.loads(await unless_hung_up(request, parts.engine.run(task, submission.tenant)))
            job = await parts.jobs.add(submission, set(dataset_ids), staged)
            parts.runner.wake()
            return job

    @app.post(
        "/v1/jobs",
        tags=["jobs"],
        status_code=202,
        response_model=Job,
        responses=WORK_PROBLEMS | problems(404, 409) | {202: {"headers": _LOCATION}},
        openapi_extra=json_body(FitSpec, FIT_EXAMPLES),
    )
    async def submit_job(request: Request, idempotency_key: IdempotencyKey = None) -> Response:
        """Queues a fit. The reply comes once the job is on disk, so it survives a crash."""
        tenant = tenant_of(request)
        async with parts.spool.receive(request, "max_body_bytes", to_keep=True) as received:
            submission = Submission(tenant, idempotency_key, received.digest)
            job = await parts.jobs.screen(submission) or await check_and_queue(request, submission, received)
        response = reply(tenant, job, 202)
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return response

    @app.get("/v1/jobs", tags=["jobs"], response_model_exclude_none=True, responses=problems(422, 503))
    async def list_jobs(request: Request, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> JobPage:
        """The caller's jobs without their results, newest first."""
        page = await parts.jobs.page(tenant_of(request), limit, cursor)
        page.items = [parts.runner.with_progress(job) for job in page.items]
        return page

    @app.get("/v1/jobs/{id}", tags=["jobs"], response_model=Job, responses=problems(404, 422, 503))
    async def get_job(request: Request, id: JobId, wait: Wait = 0) -> Response:
        """The job, with its result or error once it has ended."""
        tenant = tenant_of(request)
        return reply(tenant, await unless_hung_up(request, parts.runner.wait(tenant, id, wait)))

    @app.get(
        "/v1/jobs/{id}/report",
        tags=["jobs"],
        response_class=HTMLResponse,
        responses=problems(404, 409, 422, 429, 500, 503),
    )
    async def get_report(request: Request, id: JobId) -> Response:
        """One HTML page with the plots of a job that has succeeded. It needs no network, nor the job's dataset."""
        tenant = tenant_of(request)
        if (await parts.jobs.get(tenant, id)).status != JobStatus.SUCCEEDED:
            raise ServiceError("job_has_no_result", "The job has not succeeded, so it has no report.")
        with parts.jobs.open_result(tenant, id, FIGURES_FILE) as figures:
            task = Report(parts.folder.datasets(tenant), await asyncio.to_thread(figures.read))
        return HTMLResponse(await unless_hung_up(request, parts.engine.run(task, tenant)), headers=_REPORT_HEADERS)

    @app.post("/v1/jobs/{id}/cancel", tags=["jobs"], response_model=Job, responses=problems(404, 422, 503, 507))
    async def cancel_job(request: Request, id: JobId) -> Response:
        """Replies once the computation has stopped. A job that has already ended stays as it is."""
        tenant = tenant_of(request)
        return reply(tenant, await parts.runner.cancel(tenant, id))

    @app.delete("/v1/jobs/{id}", tags=["jobs"], status_code=204, responses=problems(404, 422, 503, 507))
    async def delete_job(request: Request, id: JobId) -> None:
        """Cancels the job if it has not ended, and deletes it with its result."""
        tenant = tenant_of(request)
        await parts.runner.cancel(tenant, id)
        await parts.jobs.delete_finished(tenant, id)
