from typing import Any

from service.schemas.base import Reply, Request


class StructuredFields(Request):
    pass


class StructuredFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}
