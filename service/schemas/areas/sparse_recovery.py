from typing import Any

from service.schemas.base import Reply, Request


class SparseRecoveryFields(Request):
    pass


class SparseRecoveryFindings(Reply):
    pass


EXAMPLES: dict[str, Any] = {}


class SubsetPathFields(Reply):
    pass
