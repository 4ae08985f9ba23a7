"""Errors of predictions. Smaller is always better."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Floats, Matrix, Vector
from solvers.losses.base import Likelihood, Loss


def _is_wrong(y: Matrix, eta: Floats) -> Floats:
    if len(y) == 1:
        return np.asarray((eta[..., 0, :] > 0) != (y[0] > 0), float)
    return np.asarray(eta.argmax(axis=-2) != y.argmax(axis=0), float)


def _mean_over_outputs(terms: Floats) -> Floats:
    return terms[..., 0, :] if terms.shape[-2] == 1 else np.asarray(terms.mean(axis=-2))


# Any other name is the loss's own mean.
_ROW_ERRORS: dict[str, Callable[[Loss, Matrix, Floats], Floats]] = {
    "mse": lambda loss, y, eta: _mean_over_outputs(np.square(y - loss.predict(eta))),
    "mae": lambda loss, y, eta: _mean_over_outputs(np.abs(y - loss.predict(eta))),
    "deviance": lambda loss, y, eta: 2 * np.maximum(loss.value(y, eta) - loss.floor(y), 0),
    "error_rate": lambda _, y, eta: _is_wrong(y, eta),
}
_RANKINGS = ("auc", "average_precision")


@dataclass(frozen=True)
class Metric:
    """`weights` always sum to 1. The error of a ranking metric is 1 less its value."""

    name: str
    loss: Loss
    classifies: bool = False

    def is_defined(self, y: Matrix) -> bool:
        return self.name not in _RANKINGS or bool(np.ptp(y, axis=1).any())

    def row_errors(self, y: Matrix, eta: Floats) -> Floats:
        return _ROW_ERRORS[self.name](self.loss, y, eta) if self.name in _ROW_ERRORS else self.loss.value(y, eta)

    def mean(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        if self.name in _RANKINGS:
            models = self.loss.predict(eta).reshape(-1, *y.shape)
            values = [ranking(y, scores, weights).get(self.name, 0.5) for scores in models]
            return np.asarray(1 - np.reshape(values, eta.shape[:-2]))
        if self.name in _ROW_ERRORS:
            return np.asarray(self.row_errors(y, eta) @ weights)
        return self.loss.mean(y, eta, weights)

    def standard_error(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        """From row to row."""
        if self.name in _RANKINGS:
            return np.full(eta.shape[:-2], np.nan)
        return standard_error(np.moveaxis(self.row_errors(y, eta), -1, 0), weights)

    def summary(self, y: Matrix, eta: Matrix, weights: Vector) -> dict[str, float]:
        """The other figures that users quote."""
        if self.classifies:
            figures = {"accuracy": 1 - float(_is_wrong(y, eta) @ weights)} | ranking(y, self.loss.predict(eta), weights)
            if isinstance(self.loss, Likelihood):
                figures["log_loss"] = float(self.loss.mean(y, eta, weights))
            return figures
        mse, mae = (float(Metric(name, self.loss).mean(y, eta, weights)) for name in ("mse", "mae"))
        variance = float(((y - (y @ weights)[:, None]) ** 2 @ weights).mean())
        return {"mse": mse, "mae": mae} | ({"r2": 1 - mse / variance} if np.ptp(y) and variance else {})


class MultiLabelMetric(Metric):
    """Each output has two classes of its own, and every figure is a mean over the outputs."""

    def row_errors(self, y: Matrix, eta: Floats) -> Floats:
        errors = [Metric.row_errors(self, y[[own]], eta[..., [own], :]) for own in range(len(y))]
        return np.asarray(sum(errors) / len(y))

    def mean(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        return super().mean(y, eta, weights) if self.name in _RANKINGS else self.row_errors(y, eta) @ weights

    def summary(self, y: Matrix, eta: Matrix, weights: Vector) -> dict[str, float]:
        wrong, log_loss = (float(replace(self, name=name).mean(y, eta, weights)) for name in ("error_rate", "log_loss"))
        return {"accuracy": 1 - wrong, "log_loss": log_loss} | ranking(y, eta, weights)


def ranking(y: Matrix, scores: Matrix, weights: Vector) -> dict[str, float]:
    """The area under the ROC curve and the average precision, each a mean over the outputs that have both classes."""
    figures = []
    for positive, score in zip(y > 0, scores, strict=True):
        if positive.any() and not positive.all():
            rank = np.unique(-score, return_inverse=True)[1]
            hits, misses = np.bincount(rank, weights * positive), np.bincount(rank, weights * ~positive)
            found, mistaken = np.cumsum(hits), np.cumsum(misses)
            auc = misses @ (found - hits / 2) / (found[-1] * mistaken[-1])
            figures.append((auc, hits @ (found / (found + mistaken)) / found[-1]))
    return dict(zip(_RANKINGS, np.mean(figures, axis=0).tolist(), strict=True)) if figures else {}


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
