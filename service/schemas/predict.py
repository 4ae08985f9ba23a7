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
    prediction_matrix: list[list[float]] | None = None
    """In place of `predictions`, for several outputs: a column for each."""
    labels: list[str] | None = None
    """The predicted classes."""
    probabilities: list[list[float]] | None = None
    """Where the loss gives them: a column for each of `classes`."""
    scores: list[list[float]] | None = None
    """For classes, the linear predictors: a column for each class, or one for the positive class of two."""
    classes: list[str] | None = None
    """In the order of those columns."""
    ids: list[str] | None = None
    """The table's `id_column`."""
    warnings: list[Notice]
    """What else to know about these predictions."""
