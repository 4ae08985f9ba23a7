"""One JSON object per line on standard error. Callers' data and keys are never logged."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from service.errors import trace_of

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_logger = logging.getLogger("regfit")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "request_id": request_id.get(),
            "trace": error and trace_of(error),
            **getattr(record, "fields", {}),
        }
        return orjson.dumps({name: value for name, value in entry.items() if value is not None}, default=str).decode()


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    _logger.setLevel(level.upper())
