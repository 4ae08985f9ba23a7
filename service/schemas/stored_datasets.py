"""Datasets as the service keeps them."""

from datetime import datetime

from service.schemas.base import Reply
from service.schemas.datasets import DatasetDescription


class DatasetSummary(Reply):
    """A stored dataset without its columns."""

    id: str
    """Send it as `data.dataset_id`. The same bytes and options from the same caller give the same id."""
    rows: int
    """The number of rows."""
    size_bytes: int
    """The size of the file that was uploaded."""
    uploaded_at: datetime
    """When it was last uploaded."""


class Dataset(DatasetDescription, DatasetSummary):
    """A stored dataset, and how its file was read."""


class DatasetPage(Reply):
    """Some of the caller's datasets, newest first."""

    items: list[DatasetSummary]
    """The datasets on this page."""
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Absent on the last."""
