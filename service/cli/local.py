"""The service's own functions, called in this process."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Self

import orjson

from service.cli.environment import read_settings
from service.cli.failure import CommandError
from service.cli.options import Json
from service.datasets.ingest import ingest
from service.errors import explain
from service.schemas.datasets import UploadOptions
from service.schemas.problem import Problem
from service.work.context import Context
from solvers.monitor import Monitor


class _Monitor(Monitor):
    def __init__(self, cores: int) -> None:
        self.stopped = False
        self.on_progress: Callable[[float], None] = lambda _: None
        self._cores = cores

    def checkpoint(self) -> None:
        # Ctrl-C reaches the main thread alone.
        if self.stopped:
            raise KeyboardInterrupt

    def progress(self, fraction: float) -> None:
        self.on_progress(fraction)

    def cores(self) -> int:
        return self._cores


class Local:
    """Each method imports its own part, as loading kernels or the plotting library takes a while."""

    def __init__(self, datasets: Path) -> None:
        settings = read_settings()
        self._datasets, self._monitor = datasets, _Monitor(settings.cores)
        self._context = Context(settings.limits, self._monitor, datasets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._monitor.stopped = True

    def upload(self, path: Path, options: dict[str, str]) -> Json:
        folder = self._datasets / uuid.uuid4().hex
        folder.mkdir()
        with _explained():
            description = ingest(path, UploadOptions.model_validate(options), folder, self._context)
        return description.model_dump(include={"warnings"}) | {"id": folder.name}

    def fit(self, request: Json, on_progress: Callable[[float], None]) -> Json:
        from service.report.collect import run_with_figures

        self._monitor.on_progress = on_progress
        with _explained():
            result, self._figures = run_with_figures(dumps(request).encode(), self._context)
        return dict(orjson.loads(result))

    def report(self) -> bytes:
        from service.report.page import draw

        return draw(self._figures, self._monitor)

    def predict(self, request: Json) -> Json:
        from service.work import predict

        with _explained():
            return dict(orjson.loads(predict.run(dumps(request).encode(), self._context)))


@contextmanager
def _explained() -> Iterator[None]:
    """A refusal reads as the service's would. Anything else is a bug, and keeps its traceback."""
    try:
        yield
    except OSError:
        raise
    except Exception as raised:
        if (error := explain(raised)).trace:
            raise
        raise CommandError.of(Problem.of(error).model_dump(exclude_none=True)) from None
