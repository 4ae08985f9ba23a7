from typing import Any

from service.schemas.base import Reply, Request


class GraphFields(Request):
    pass


class GraphFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}
