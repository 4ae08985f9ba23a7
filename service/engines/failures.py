"""The ways in which a task is cut short, on any engine."""

from service.errors import ServiceError, refusal
from service.limits import MEBIBYTE

# Less than a worker's own footprint, so no budget counts it.
UNCOUNTED_BYTES = 32 * MEBIBYTE


class Stopped(BaseException):
    """Not an Exception, so that no handler in a library swallows it."""


def worker_died() -> ServiceError:
    return ServiceError("worker_died", "The worker died, perhaps for lack of memory.")


def out_of_time(seconds: float) -> ServiceError:
    message = f"The work was stopped after {seconds:g} seconds, which is REGFIT_MAX_RUN_SECONDS."
    return refusal("limit_exceeded", "body", message)


def over_budget(wanted_bytes: int, budget_name: str, budget_bytes: int) -> ServiceError:
    message = f"This needs about {wanted_bytes:,} bytes of memory, and {budget_name} is {budget_bytes:,}."
    return refusal("limit_exceeded", "data", message)
