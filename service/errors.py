"""The one shape in which any failure reaches a caller."""

import errno
import traceback
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from solvers.errors import ProblemError

_MOST_COMPLAINTS = 20
_LONGEST_FIELD = 200
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class Complaint(NamedTuple):
    field: str
    message: str


class ServiceError(Exception):
    """`code` is stable and `detail` is for people. `trace` is for the log alone."""

    def __init__(self, code: str, detail: str, complaints: Sequence[Complaint] = (), trace: str | None = None) -> None:
        super().__init__(code, detail, complaints, trace)
        self.code = code
        self.detail = detail
        self.complaints = complaints
        self.trace = trace


class StartupError(Exception):
    """The service cannot start, for a reason that its operator can mend."""


def missing_extra(extra: str, setting: str) -> StartupError:
    return StartupError(f"{setting} needs the `{extra}` extra: run pip install '.[{extra}]' in regfit's folder.")


def refusal(code: str, field: str, message: str) -> ServiceError:
    return _from_complaints(code, [Complaint(field, message)])


def invalid_input(errors: Iterable[Mapping[str, Any]]) -> ServiceError:
    """Takes pydantic's errors, and leaves out the input that they quote."""
    return _from_complaints("invalid_input", [_complaint(error) for error in errors])


def disk_full() -> ServiceError:
    return ServiceError(
        "disk_full", "The service's disk is full, so nothing was stored. Delete datasets or jobs, or add space."
    )


def explain(error: BaseException) -> ServiceError:
    match error:
        case ServiceError():
            return error
        case ProblemError():
            return refusal(error.code, error.field, error.message)
        case ValidationError():
            return invalid_input(error.errors(include_url=False, include_input=False))
        case OSError() if error.errno in _NO_ROOM:
            return disk_full()
        case MemoryError():
            message = "The worker ran out of memory before reaching REGFIT_MAX_MEMORY_BYTES."
            return refusal("limit_exceeded", "data", message)
    return ServiceError("internal_error", "The service failed. Its log has the cause.", trace=trace_of(error))


def trace_of(error: BaseException) -> str:
    """Where it was raised, without its message, which may quote a caller's data."""
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def _complaint(error: Mapping[str, Any]) -> Complaint:
    field = ".".join(part for part in error["loc"] if isinstance(part, str))
    positions = [part for part in error["loc"] if isinstance(part, int)]
    message = "Unknown field" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
    if len(positions) == 2 and list(error["loc"][-2:]) == positions:
        message += f" (row {positions[0]}, column {positions[1]})"
    elif positions:
        message += f" (position {', '.join(map(str, positions))})"
    return Complaint(field or "body", message)


def _from_complaints(code: str, complaints: list[Complaint]) -> ServiceError:
    shown = [Complaint(field[:_LONGEST_FIELD], message) for field, message in complaints[:_MOST_COMPLAINTS]]
    return ServiceError(code, f"{shown[0].field}: {shown[0].message}", shown)
