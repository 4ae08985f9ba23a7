"""Fitted models."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector, blocks
from solvers.design.base import Design


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What predictions are made from."""

    design: Design
    offset: Vector | None = None
    # Each row's task, where a row belongs to one.
    tasks: Indices | None = None


@dataclass(frozen=True)
class Stretch:
    """Consecutive models of a path, in the caller's units. Features that are not listed are zero in all of them.

    Models that are not linear in the features subclass it, and say so by their `kind`.
    """

    kind: ClassVar[str] = "linear"
    # Its coefficients belong to the caller's features.
    has_coefficients: ClassVar[bool] = True

    features: Indices
    # Models × outputs × listed features.
    coefficients: Floats
    # Models × outputs.
    intercepts: Matrix

    def __len__(self) -> int:
        return len(self.intercepts)

    def __getitem__(self, models: slice) -> Self:
        return replace(self, coefficients=self.coefficients[models], intercepts=self.intercepts[models])

    def runs(self, row_count: int) -> list[Self]:
        """Cut short enough that the predictions for this many rows take little memory."""
        most = 2**19 // (row_count * self.intercepts.shape[1])
        return [self] if len(self) <= most else [self[run] for run in blocks(len(self), most)]

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        """The linear predictors, as models × outputs × rows."""
        flat = self.coefficients.reshape(self.intercepts.size, len(self.features))
        eta = inputs.design.predict(rows, self.features, flat).reshape(*self.intercepts.shape, len(rows))
        eta += self.intercepts[..., None]
        if inputs.offset is not None:
            eta += inputs.offset[rows]
        return eta

    def used(self) -> Mask:
        """Models × listed features."""
        return np.asarray(self.coefficients.any(axis=1))

    def spread(self, feature_count: int) -> Floats:
        """The coefficients of every feature."""
        coefficients = np.zeros((*self.intercepts.shape, feature_count))
        coefficients[..., self.features] = self.coefficients
        return coefficients

    def moved_back(self, origin: Vector, level: float) -> Self:
        """Undoes `Problem.near_origin`."""
        return replace(self, intercepts=self.intercepts + level - self.coefficients @ origin[self.features])


def locate(lengths: list[int], index: int) -> tuple[int, slice]:
    """Which stretch holds a path's model, and where."""
    for position, length in enumerate(lengths):
        if index < length:
            return position, slice(index, index + 1)
        index -= length
    raise IndexError(index)


def model_at(path: list[Stretch], index: int) -> Stretch:
    position, model = locate([len(stretch) for stretch in path], index)
    return path[position][model]


@dataclass(frozen=True)
class Solution:
    """The model that is returned, with the evidence that it is the best one."""

    model: Stretch
    objective: float
    # The linear predictors of the training rows.
    eta: Matrix
    converged: bool
    duality_gap: float | None = None
    # For problems that are not convex: whether the search proved that nothing is better.
    optimal: bool | None = None
    # What else the algorithm found, such as outliers or change points.
    details: dict[str, Any] = field(default_factory=dict)
