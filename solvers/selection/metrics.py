"""Errors of predictions. Smaller is always better."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Loss

# From the loss, the target and the predictors to each row's error.
RowErrors = Callable[[Loss, Matrix, Floats], Floats]

_ROW_ERRORS: dict[str, RowErrors] = {
    "mse": lambda _, y, eta: np.square(y[0] - eta[..., 0, :]),
    "mae": lambda _, y, eta: np.abs(y[0] - eta[..., 0, :]),
}


@dataclass(frozen=True)
class Metric:
    name: str
    loss: Loss

    def is_defined(self, y: Matrix) -> bool:
        return True

    def row_errors(self, y: Matrix, eta: Floats) -> Floats:
        return _ROW_ERRORS[self.name](self.loss, y, eta)

    def mean(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        """`weights` sum to 1."""
        return np.asarray(self.row_errors(y, eta) @ weights)

    def standard_error(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        """From row to row."""
        return standard_error(np.moveaxis(self.row_errors(y, eta), -1, 0), weights)

    def summary(self, y: Matrix, eta: Matrix, weights: Vector) -> dict[str, float]:
        """The other figures that users quote."""
        mse, mae = (float(Metric(name, self.loss).mean(y, eta, weights)) for name in ("mse", "mae"))
        variance = float((y[0] - y[0] @ weights) ** 2 @ weights)
        return {"mse": mse, "mae": mae} | ({"r2": 1 - mse / variance} if np.ptp(y) and variance else {})


def standard_error(errors: Floats, weights: Vector) -> Floats:
    """Of the weighted mean along the first axis. NaN for a single entry."""
    count = np.count_nonzero(weights)
    if count < 2:
        return np.full(errors.shape[1:], np.nan)
    weights = weights / weights.sum()
    # Dividing by the mean first keeps the squares of huge or tiny errors in range.
    mean = weights @ errors
    unit = np.where(mean > 0, mean, 1)
    deviations = errors / unit
    deviations -= mean / unit
    return np.asarray(unit * np.sqrt(weights @ np.square(deviations, out=deviations) / (count - 1)))
