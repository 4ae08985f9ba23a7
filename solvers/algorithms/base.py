"""What selection asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from solvers.arrays import Floats, Vector
from solvers.path import Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample


class Algorithm(ABC):
    """One instance serves one request. Several threads call it at once, each with its own sample."""

    @abstractmethod
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """The lambdas worth trying, largest first."""

    @abstractmethod
    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        """A model for each lambda in turn, each within 1e-6 of its optimum."""

    @abstractmethod
    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """Takes one model of the path to the tolerance, and proves that it is there."""

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        """Without the intercepts. None where they are not defined, or too costly."""
        return None

    def criterion(self, name: str, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float] | None:
        """The values of a criterion that is this algorithm's own. The least is the best."""
        return None

    def baseline(self, sample: Sample) -> Stretch:
        """The best model with intercepts alone."""
        return Stretch(np.empty(0, np.int64), np.empty((1, len(sample.y), 0)), sample.best_constant[None])

    def leave_one_out(self, sample: Sample, lambdas: Vector) -> tuple[Floats, Floats] | None:
        """Where there is a closed form: each row's prediction without it, for each lambda and with no features."""
        return None
