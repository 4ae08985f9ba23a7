from typing import Any

from service.schemas.base import Reply, Request


class SmoothingFields(Request):
    pass


class SmoothingFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}


class SmoothingPathFields(Reply):
    pass
