from typing import Any

from service.schemas.base import Reply, Request


class KernelFields(Request):
    pass


class KernelFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}
