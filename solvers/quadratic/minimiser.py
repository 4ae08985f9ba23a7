"""The interface of the inner solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.runtime import checkpoint


@dataclass
class Effort:
    """Counts the steps of one fit, and caps those of each subproblem."""

    limit: int
    steps: int = 0


class Minimiser(ABC):
    """Minimises gradient · d + ½ dᵀHd + lambda · R(anchor + d), for one H. Points are flattened."""

    def legacy(self) -> Any:
        """Work that could serve the same Hessian on other coefficients."""
        return None

    def inherit(self, legacy: Any, positions: Indices) -> None:  # noqa: B027
        """Takes over an earlier minimiser's, whose coefficients are now at `positions` (-1 if they are gone)."""

    def is_exact(self) -> bool:
        """Whether it lands on the minimum whatever the slack."""
        return False

    @abstractmethod
    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        """One point per lambda. There is an anchor for each lambda, or one for all.

        Each may miss its minimum by its slack, or by `share` of the distance from where it started.
        """


class IterativeMinimiser(Minimiser):
    """Takes the lambdas one at a time, each from the best guess that the earlier ones give."""

    @abstractmethod
    def descend(
        self, anchor: Vector, gradient: Vector, point: Vector, strength: float, slack: float, share: float
    ) -> None:
        """Improves `point` in place."""

    def limit_guess(self, guess: Vector, last: Vector) -> Vector:
        """A coefficient that heads for zero is likely to stay there."""
        return np.where(guess * last > 0, guess, 0)

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        points = np.empty((len(lambdas), anchors.shape[1]))
        for index, strength in enumerate(lambdas):
            checkpoint()
            own = index if len(anchors) > 1 else 0
            points[index] = anchors[own] if own == index else points[index - 1]
            if own != index and index >= 2:
                reach = (strength - lambdas[index - 1]) / (lambdas[index - 1] - lambdas[index - 2])
                ahead = points[index] + min(reach, 1) * (points[index] - points[index - 2])
                points[index] = self.limit_guess(ahead, points[index])
            self.descend(anchors[own], gradients[own], points[index], strength, slacks[index], share)
        return points
