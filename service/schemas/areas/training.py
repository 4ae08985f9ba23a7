from typing import Any

from service.schemas.base import Reply, Request


class TrainingFields(Request):
    pass


class TrainingFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}
