"""Predictions from a fitted model."""

from collections.abc import Callable

import numpy as np

from service.datasets.load import load_matching
from service.fitting.model import read_model, require_finite
from service.schemas.predict import Prediction, PredictRequest
from service.work.body import parse_body
from service.work.context import Context
from solvers.errors import ProblemError
from solvers.runtime import supervised


def run(body: bytes, context: Context, job_model: Callable[[str], str] | None = None) -> bytes:
    """`job_model` gives the `model` of a job's result."""
    request = parse_body(body, PredictRequest, context.limits)
    if request.model is not None and request.job_id is None:
        model = read_model(request.model)
    elif request.model is None and request.job_id is not None and job_model:
        model = read_model(job_model(request.job_id))
    else:
        raise ProblemError("model", "Give exactly one of `model` and `job_id`.")
    observations = load_matching(request.data, model.encoding, context, field="data", with_target=False)
    with supervised(context.monitor, None), np.errstate(over="ignore", invalid="ignore"):
        fields = model.predictions(require_finite(model.predictors(observations)))
    warnings = [vars(notice) for notice in observations.notices]
    reply = Prediction.model_validate(fields | {"ids": observations.ids, "warnings": warnings})
    return reply.model_dump_json(exclude_none=True).encode()
