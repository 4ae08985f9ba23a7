from typing import Any

from service.schemas.base import Reply, Request


class TaskFields(Request):
    pass


class TaskFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}


class TaskHeldOutFields(Reply):
    pass
