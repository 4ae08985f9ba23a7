"""Refusing data that would outgrow a limit, before it is built."""

from service.limits import MEBIBYTE
from service.work.context import Context
from solvers.errors import ProblemError


def reserve_memory(size: int, purpose: str, field: str, context: Context) -> None:
    """Waits for `size` bytes, or refuses them."""
    limit = context.limits.max_memory_bytes
    if size > limit:
        message = (
            f"{purpose} needs about {size / MEBIBYTE:,.0f} MiB of memory, "
            f"above the limit of {limit / MEBIBYTE:,.0f} MiB (REGFIT_MAX_MEMORY_BYTES)."
        )
        raise ProblemError(field, message, "limit_exceeded")
    context.wait_for_memory(size)


def check_decompressed(size: int, context: Context) -> None:
    limit = context.limits.max_decompressed_bytes
    if size > limit:
        message = f"The file expands to more than the limit of {limit:,} bytes (REGFIT_MAX_DECOMPRESSED_BYTES)."
        raise ProblemError("body", message, "limit_exceeded")
