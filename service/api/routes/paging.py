"""The query parameters of a list."""

from typing import Annotated

from fastapi import Query

DEFAULT_LIMIT = 100

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Cursor = Annotated[str | None, Query(pattern="^[0-9]{1,18}$", description="The `next_cursor` of the page before.")]
