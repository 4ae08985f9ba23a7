"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Self

from service.errors import ServiceError
from service.schemas.base import Reply

# Every other code names a fault in the input.
_STATUS_OF_CODE = {
    "unauthorized": 401,
    "foreign_host": 403,
    "not_found": 404,
    "dataset_not_found": 404,
    "job_not_found": 404,
    "method_not_allowed": 405,
    "transfer_stalled": 408,
    "dataset_in_use": 409,
    "idempotency_conflict": 409,
    "job_has_no_result": 409,
    "body_too_large": 413,
    "busy": 429,
    "queue_full": 429,
    "internal_error": 500,
    "worker_died": 500,
    "not_ready": 503,
    "shutting_down": 503,
    "disk_full": 507,
}


class FieldError(Reply):
    """One fault in the input."""

    field: str
    """The dotted name of the field or parameter, such as `data.x`."""
    message: str
    """What is wrong, with the row and column or the valid choices."""


class Problem(Reply):
    """An RFC 9457 problem document."""

    type: str
    """Always `about:blank`: `code` tells problems apart."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for the kind of problem."""
    detail: str
    """What went wrong, for people."""
    errors: list[FieldError] | None = None
    """The faults in the input. Every 422 has at least one."""

    @classmethod
    def of(cls, error: ServiceError) -> Self:
        status = HTTPStatus(_STATUS_OF_CODE.get(error.code, 422))
        return cls(
            type="about:blank",
            title=status.phrase,
            status=status.value,
            code=error.code,
            detail=error.detail,
            errors=[FieldError(field=field, message=message) for field, message in error.complaints] or None,
        )
