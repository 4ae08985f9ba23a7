"""What is to be minimised."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.losses.base import Loss
from solvers.path import Inputs
from solvers.penalties.base import Penalty


@dataclass(frozen=True)
class Rows(Inputs):
    """Observations. `y` is outputs × rows, in the loss's own coding."""

    y: Matrix
    weights: Vector
    # How many of the caller's rows each stands for, where they are a summary of data too large to hold.
    counts: Vector | None = None

    def outcomes(self, rows: Indices) -> tuple[Matrix, Vector, Vector | None]:
        """The target, the weights scaled to sum to 1, and the offset."""
        weights = self.weights[rows]
        return self.y.take(rows, axis=1), weights / weights.sum(), None if self.offset is None else self.offset[rows]


@dataclass(frozen=True)
class Problem:
    data: Rows
    loss: Loss
    penalty: Penalty
    standardize: bool = True
    fit_intercept: bool = True
    # Features that stand for the levels of a text column. Standardising gives them a fixed scale.
    level_features: Indices | None = None
    # What `near_origin` took out of the features.
    origin: Vector | None = None

    def near_origin(self) -> tuple["Problem", Vector, float]:
        """The same problem with large levels taken out of the features and the target, and those levels."""
        data = self.data
        if not self.fit_intercept:
            return self, np.zeros(data.design.feature_count), 0.0
        design, origin = data.design.near_origin()
        level = 0.0
        if self.loss.shifts_with_target:
            probe: Floats = np.sort((data.y if data.offset is None else data.y - data.offset)[:, :101], axis=None)
            level = float(probe[len(probe) // 2])
        return replace(self, data=replace(data, design=design, y=data.y - level), origin=origin), origin, level
