"""One JSON object per line on standard error. Callers' data and keys are never logged."""

import logging
import os
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from service.errors import trace_of

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_STANDARD_ERROR = 2
_logger = logging.getLogger("regfit")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Writes the line itself: a LogRecord and a handler are a noticeable part of a small request."""
    if not _logger.isEnabledFor(level):
        return
    name = logging.getLevelName(level).lower()
    entry = {"time": datetime.now(UTC), "level": name, "event": event, "request_id": request_id.get(), **fields}
    present = {key: value for key, value in entry.items() if value is not None}
    # A log that cannot be written must not fail the request.
    with suppress(OSError):
        os.write(_STANDARD_ERROR, orjson.dumps(present, default=str, option=orjson.OPT_APPEND_NEWLINE))


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # Only the first line: asyncio follows it with the text of the objects involved.
        log(record.getMessage().partition("\n")[0], record.levelno, trace=error and trace_of(error))


def configure_logs(level: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()])
    _logger.setLevel(level.upper())
