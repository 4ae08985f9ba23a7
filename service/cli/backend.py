"""Where a command's work is done: in this process, or by a service."""

import os
import re
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from service.cli.failure import CommandError
from service.cli.options import Json
from service.machine import ONE_THREAD

# These are of every column. A fit repeats them for those that it uses.
_COLUMN_WARNINGS = {"bad_cell", "columns_left_out", "read_as_numbers", "similar_levels"}


class Backend(Protocol):
    """Each method raises CommandError where it is refused."""

    def upload(self, path: Path, options: dict[str, str]) -> Json:
        """The dataset's `id` and `warnings`."""

    def fit(self, request: Json, on_progress: Callable[[float], None]) -> Json: ...

    def report(self) -> bytes:
        """Of the last fit."""

    def predict(self, request: Json) -> Json: ...


@contextmanager
def open_backend(url: str | None, key: str | None) -> Iterator[Backend]:
    with ExitStack() as stack:
        # SIGTERM acts as Ctrl-C, so that it too cancels the job and removes temporary files.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        if url is not None:
            from service.cli.remote import connect

            yield stack.enter_context(connect(url, key))
        else:
            # Before numpy is imported.
            os.environ.update(ONE_THREAD)
            from service.cli.local import Local

            folder = stack.enter_context(TemporaryDirectory(prefix="regfit-"))
            yield stack.enter_context(Local(Path(folder)))


def add_file(backend: Backend, path: Path, options: dict[str, str]) -> tuple[str, list[Json]]:
    """The dataset's id, and the warnings about how it was read."""
    try:
        with _seekable(path) as file:
            dataset = backend.upload(file, options)
    except CommandError as error:
        raise CommandError(error.code, *(_about(path, line) for line in error.lines)) from None
    return dataset["id"], [warning for warning in dataset["warnings"] if warning["code"] not in _COLUMN_WARNINGS]


@contextmanager
def _seekable(path: Path) -> Iterator[Path]:
    """The readers go over a file more than once, which a pipe does not allow."""
    if path.is_file():
        yield path
        return
    with TemporaryDirectory(prefix="regfit-") as folder:
        with path.open("rb") as pipe, (copy := Path(folder, "piped")).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


def _about(path: Path, line: str) -> str:
    """The service speaks of a request's body and its query parameters."""
    from service.schemas.datasets import UploadOptions

    hints = (
        f" (--read {name}=...)" for name in UploadOptions.model_fields if re.search(rf"^{name}:|`{name}[=`]", line)
    )
    return f"{path}: {line.removeprefix('body: ')}{next(hints, '')}"
