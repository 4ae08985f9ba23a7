"""Predictions from a fitted model."""

from collections.abc import Callable

import numpy as np

from service.datasets.load import load_matching
from service.fitting.model import read_model
from service.schemas.predict import Prediction, PredictRequest
from service.work.body import parse_body
from service.work.context import Context
from solvers.design.matrix import design_of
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
    with supervised(context.monitor, None):
        design = design_of(observations.x)
        eta = model.linear().predict(design, observations.offset, np.arange(design.row_count))[0]
    if not (finite := np.isfinite(eta).all(axis=0)).all():
        raise ProblemError("data", f"The prediction for row {finite.argmin()} is too large for a double.")
    reply = Prediction.model_validate(
        {"predictions": eta[0].tolist(), "ids": observations.ids, "warnings": list(map(vars, observations.notices))}
    )
    return reply.model_dump_json(exclude_none=True).encode()
