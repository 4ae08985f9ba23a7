"""The request for predictions, and its reply."""

from service.schemas.base import Notice, Reply, Request
from service.schemas.data import Data


class PredictRequest(Request):
    """Rows to predict, with exactly one of `model` and `job_id`."""

    model: str | None = None
    """The `model` of a fit's result."""
    job_id: str | None = None
    """A job that has succeeded."""
    data: Data
    """The features the model was fitted on, and its offset if it had one. A table's columns are matched by name."""


class Prediction(Reply):
    """One entry for each row, in the order they were sent."""

    predictions: list[float] | None = None
    """The predicted values."""
    ids: list[str] | None = None
    """The table's `id_column`."""
    warnings: list[Notice]
    """What else to know about these predictions."""
