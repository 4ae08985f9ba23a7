"""Performs an engine's tasks inside a worker."""

from functools import partial
from pathlib import Path

import orjson

from service.datasets import warm as reader_warmth
from service.datasets.ingest import ingest
from service.engines.tasks import Body, Check, Fit, Ingest, Predict, Report, Task
from service.report.collect import run_with_figures
from service.store.folder import RESULT_FILE, is_id
from service.work import fit, predict, warm
from service.work.context import Context
from solvers.errors import ProblemError

# The text, the parser's index of it, and the values.
_MEMORY_PER_JSON_BYTE = 8


def warm_up() -> None:
    warm.warm_up()
    reader_warmth.warm_up()


def perform(task: Task, context: Context) -> bytes:
    match task:
        case Fit(with_figures=True):
            return b"\n".join(run_with_figures(_read(task.body, context), context))
        case Fit():
            return fit.run(_read(task.body, context), context)
        case Report():
            # The plotting library is large, and most workers never need it.
            from service.report.page import draw

            return draw(_read(task.figures, context), context.monitor)
        case Check():
            return orjson.dumps(fit.check(_read(task.body, context), context))
        case Predict():
            return predict.run(_read(task.body, context), context, partial(_job_model, task.jobs, context))
        case Ingest():
            description = ingest(task.upload, task.options, task.folder, context)
            return description.model_dump_json(exclude_none=True).encode()
    raise TypeError(type(task))


def _read(body: Body, context: Context) -> bytes:
    if isinstance(body, bytes):
        return body
    context.wait_for_memory(_MEMORY_PER_JSON_BYTE * body.stat().st_size)
    return body.read_bytes()


def _job_model(jobs: Path, context: Context, job_id: str) -> str:
    not_found = ProblemError("job_id", "There is no such job.", "job_not_found")
    if not is_id(job_id):
        raise not_found
    context.fetch(jobs / job_id)
    if not (jobs / job_id).is_dir():
        raise not_found
    try:
        model: str = orjson.loads(_read(jobs / job_id / RESULT_FILE, context))["model"]
    except FileNotFoundError:
        raise ProblemError("job_id", "The job has not succeeded, so it has no model.", "job_has_no_result") from None
    return model
