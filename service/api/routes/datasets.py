"""Uploading, listing and deleting datasets."""

from typing import Annotated

from fastapi import FastAPI, Path, Query, Request

from service.api.guard import tenant_of
from service.api.hang_ups import unless_hung_up
from service.api.openapi import WORK_PROBLEMS, file_body, problems
from service.api.parts import Parts
from service.api.routes.paging import DEFAULT_LIMIT, Cursor, Limit
from service.engines.tasks import Ingest
from service.schemas.datasets import UploadOptions, format_of
from service.schemas.stored_datasets import Dataset, DatasetPage
from service.store.datasets import dataset_id

DatasetId = Annotated[str, Path(description="The dataset's id.")]


def add_to(app: FastAPI, parts: Parts) -> None:
    @app.post(
        "/v1/datasets",
        tags=["datasets"],
        status_code=201,
        response_model_exclude_none=True,
        responses=WORK_PROBLEMS,
        openapi_extra=file_body(),
    )
    async def upload_dataset(request: Request, options: Annotated[UploadOptions, Query()]) -> Dataset:
        """Stores the file that is the request's body. Check `columns` and `warnings` to see how it was read."""
        tenant = tenant_of(request)
        options.format = options.format or format_of(request.headers.get("content-type"))
        async with parts.spool.receive(request, "max_upload_bytes", to_keep=True) as received:
            id = dataset_id(tenant, options, received.digest)
            if stored := await parts.datasets.renew(tenant, id):
                return stored
            async with parts.folder.staging() as staged:
                task = Ingest(parts.folder.datasets(tenant), received.path, options, staged)
                description = await unless_hung_up(request, parts.engine.run(task, tenant))
                return await parts.datasets.add(tenant, id, received.size, description, staged)

    @app.get("/v1/datasets", tags=["datasets"], response_model_exclude_none=True, responses=problems(422, 503))
    async def list_datasets(request: Request, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> DatasetPage:
        """The caller's datasets, newest first."""
        return await parts.datasets.page(tenant_of(request), limit, cursor)

    @app.get(
        "/v1/datasets/{id}", tags=["datasets"], response_model_exclude_none=True, responses=problems(404, 422, 503)
    )
    async def get_dataset(request: Request, id: DatasetId) -> Dataset:
        """Describes a dataset, as its upload did."""
        return await parts.datasets.get(tenant_of(request), id)

    @app.delete("/v1/datasets/{id}", tags=["datasets"], status_code=204, responses=problems(404, 409, 422, 503, 507))
    async def delete_dataset(request: Request, id: DatasetId) -> None:
        """Deletes a dataset, unless a job that has not finished needs it."""
        await parts.datasets.delete(tenant_of(request), id)
