"""A request's target, in the coding that its loss takes."""

from dataclasses import dataclass, field

import numpy as np

from service.datasets.checks import listed, quoted
from service.datasets.levels import spell_number
from service.datasets.observations import Categories, Observations
from service.fitting.options import refuse
from service.schemas.fit import FitSpec
from solvers.arrays import Indices, Matrix
from solvers.errors import Notice, ProblemError
from solvers.methods.base import LossRow
from solvers.methods.losses import LOSSES

_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Target:
    loss: LossRow
    classes: list[str] | None = None
    # Where two classes share one output.
    positive_class: str | None = None
    notices: list[Notice] = field(default_factory=list)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes and self.positive_class is None else 1

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.loss.class_metrics if self.classes else self.loss.metrics

    def encode(self, observations: Observations, where: str) -> Matrix:
        """Outputs × rows. `where` is the target's field."""
        if self.classes is None:
            y = observations.y
            if y is None:
                raise ProblemError(where, f"The loss `{self.loss.name}` needs a target of numbers.")
            if self.loss.link == "log" and y.min() < 0:
                raise ProblemError(
                    where, f"Row {source_row(observations, int(np.argmax(y < 0)))} has a negative count."
                )
            return np.array(y[None])
        codes = self.codes(observations, where)
        own = np.arange(self.outputs) if self.positive_class is None else [self.classes.index(self.positive_class)]
        return np.where(codes == np.reshape(own, (-1, 1)), 1.0, 0.0 if self.loss.link == "softmax" else -1.0)

    def codes(self, observations: Observations, where: str) -> Indices:
        """Each row's position in `classes`."""
        found, positions = _categories(observations, where), {name: at for at, name in enumerate(self.classes or [])}
        codes = np.array([positions.get(name, -1) for name in found.names])[found.codes]
        if codes.min() < 0:
            row = source_row(observations, int(codes.argmin()))
            raise ProblemError(where, f"The class of row {row} is not one of the training data's.")
        return np.asarray(codes)


def read_target(spec: FitSpec, observations: Observations, where: str) -> Target:
    labels = observations.labels
    loss = LOSSES[
        spec.loss or ("squared" if labels is None else "logistic" if len(labels.names) <= 2 else "multinomial")
    ]
    if not loss.class_metrics or (loss.metrics and labels is None):
        refuse(spec, ["positive_class"], "the target is not classes")
        return Target(loss, notices=_check_numbers(spec, loss, observations, where))
    categories = _categories(observations, where)
    classes = categories.names
    if len(classes) < 2:
        raise ProblemError(where, "Every row is of the same class. A classifier needs two at least.")
    if observations.weights is not None and not (totals := np.bincount(categories.codes, observations.weights)).all():
        raise ProblemError(where, f"Every row of the class {quoted(classes[totals.argmin()])} has weight 0.")
    if len(classes) > 2 and loss.link == "logit":
        raise ProblemError("loss", f"`logistic` is for two classes, and there are {len(classes)}. Use `multinomial`.")
    if loss.link == "softmax" and observations.offset is not None:
        raise ProblemError("data.offset", "An offset that is added to every class changes nothing under `multinomial`.")
    if len(classes) > 2 or loss.link == "softmax":
        refuse(spec, ["positive_class"], "each class has coefficients of its own")
        return Target(loss, classes)
    if spec.positive_class not in (None, *classes):
        raise ProblemError("positive_class", f"The classes are {listed(classes)}.")
    return Target(loss, classes, classes[1] if spec.positive_class is None else spec.positive_class)


def source_row(observations: Observations, row: int) -> int:
    return row if observations.source_rows is None else int(observations.source_rows[row])


def _check_numbers(spec: FitSpec, loss: LossRow, observations: Observations, where: str) -> list[Notice]:
    y = observations.y
    if y is None:
        return []
    if loss.link == "log" and not (y if observations.weights is None else y * observations.weights).any():
        raise ProblemError(
            where, "Every count is 0, so the best model has an intercept of minus infinity.", "no_solution"
        )
    low, high = y.min(), y.max()
    if spec.loss is None and low < high and ((y == low) | (y == high)).all():
        message = "The target has just two values, and was fitted as numbers. For classes, set `loss` to `logistic`."
        return [Notice("two_valued_target", message)]
    return []


def _categories(observations: Observations, where: str) -> Categories:
    if observations.labels is not None:
        _check_class_count(len(observations.labels.names), where)
        return observations.labels
    assert observations.y is not None
    values, codes = np.unique(observations.y, return_inverse=True)
    _check_class_count(len(values), where)
    return Categories([spell_number(value) for value in values.tolist()], codes)


def _check_class_count(count: int, where: str) -> None:
    if count > _MOST_CLASSES:
        message = f"The target has {count:,} distinct values, and a classifier takes {_MOST_CLASSES:,} classes at most."
        raise ProblemError(where, message)
