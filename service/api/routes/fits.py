"""Calls that wait for their answer and store nothing."""

from fastapi import FastAPI, Request, Response

from service.api.guard import tenant_of
from service.api.hang_ups import unless_hung_up
from service.api.openapi import WORK_PROBLEMS, json_body, problems
from service.api.parts import Parts
from service.engines.tasks import Fit, Predict, Task
from service.schemas.examples import FIT_EXAMPLES, PREDICT_EXAMPLES
from service.schemas.fit import FitSpec
from service.schemas.methods import MethodList, list_methods
from service.schemas.predict import Prediction, PredictRequest
from service.schemas.result import FitResult


def add_to(app: FastAPI, parts: Parts) -> None:
    async def answer(request: Request, task: Task) -> Response:
        content = await unless_hung_up(request, parts.engine.run(task, tenant_of(request)))
        return Response(content, media_type="application/json")

    @app.post(
        "/v1/fit",
        tags=["fits"],
        response_model=FitResult,
        responses=WORK_PROBLEMS | problems(404),
        openapi_extra=json_body(FitSpec, FIT_EXAMPLES),
    )
    async def fit(request: Request) -> Response:
        """Fits a model and waits for it. Hanging up stops the work. Send long fits to `/v1/jobs` instead."""
        async with parts.spool.receive(request, "max_body_bytes") as received:
            return await answer(request, Fit(parts.folder.datasets(tenant_of(request)), received.body))

    @app.post(
        "/v1/predict",
        tags=["fits"],
        response_model=Prediction,
        responses=WORK_PROBLEMS | problems(404, 409),
        openapi_extra=json_body(PredictRequest, PREDICT_EXAMPLES),
    )
    async def predict(request: Request) -> Response:
        """Predicts from a result's `model`, or from a job that has succeeded."""
        tenant = tenant_of(request)
        async with parts.spool.receive(request, "max_body_bytes") as received:
            task = Predict(parts.folder.datasets(tenant), received.body, parts.folder.jobs(tenant))
            return await answer(request, task)

    @app.get("/v1/methods", tags=["fits"], name="list_methods", response_model_exclude_none=True)
    async def methods() -> MethodList:
        """Every penalty, with its formula, the prior it stands for, its options and the losses it takes."""
        return list_methods()
