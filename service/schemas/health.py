"""The reply to a health check."""

from service.schemas.base import Reply


class Health(Reply):
    """The check passed."""

    status: str
    """Always `ok`."""
