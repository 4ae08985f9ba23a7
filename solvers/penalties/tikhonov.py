"""‖Γu‖², for any operator Γ or for differences."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from solvers.arrays import Floats, Matrix
from solvers.errors import ProblemError
from solvers.penalties.base import Penalty


class Options(Protocol):
    operator: list[list[float]] | None
    order: int | None


@dataclass(frozen=True)
class Tikhonov(Penalty):
    # Without it, Γ takes differences of this order.
    operator: Matrix | None
    order: int

    def apply(self, u: Floats) -> Floats:
        """Γ, along the last axis."""
        return np.asarray(np.diff(u, self.order) if self.operator is None else u @ self.operator.T)

    def value(self, u: Floats) -> Floats:
        return np.asarray(np.square(self.apply(u)).sum(axis=(-2, -1)))


def tikhonov(feature_count: int, tikhonov: Options | None = None) -> Tikhonov:
    rows, order = (tikhonov.operator, tikhonov.order) if tikhonov else (None, None)
    if rows is None:
        order = 1 if order is None else order
        if order >= feature_count:
            message = f"Differences of order {order} need more than {order} coefficients; there are {feature_count}."
            raise ProblemError("tikhonov.order", message)
        return Tikhonov(None, order)
    if order is not None:
        raise ProblemError("tikhonov.order", "Give `operator` or `order`, not both.")
    for number, row in enumerate(rows):
        if len(row) != feature_count:
            message = f"Row {number} has {len(row)} entries. Give one for each of the {feature_count} coefficients."
            raise ProblemError("tikhonov.operator", message)
    operator = np.array(rows, float)
    if not 1e-50 <= np.abs(operator).max() <= 1e50:
        raise ProblemError("tikhonov.operator", "Its largest entry must be between 1e-50 and 1e50 in size.")
    return Tikhonov(operator, 0)
