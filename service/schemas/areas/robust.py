from typing import Any

from service.schemas.base import Reply, Request


class RobustFields(Request):
    pass


class RobustFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}
