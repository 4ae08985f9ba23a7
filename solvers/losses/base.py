"""What algorithms ask of a loss.

`y` is outputs × rows. `eta` is the same, after any leading axes for a batch of models.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple, Self

from solvers.arrays import Floats, Matrix, Vector

if TYPE_CHECKING:
    from solvers.sample import Sample


class Curvature(NamedTuple):
    """Row i's Hessian in eta is diag(diagonal[:, i]) less the outer product of coupling[:, i]."""

    diagonal: Matrix
    coupling: Matrix | None = None

    def weighted(self, weights: Vector) -> "Curvature":
        return Curvature(self.diagonal * weights, None if self.coupling is None else self.coupling * weights**0.5)

    def times(self, change: Matrix) -> Matrix:
        product: Matrix = self.diagonal * change
        if self.coupling is not None:
            product -= self.coupling * (self.coupling * change).sum(axis=0)
        return product


class Loss(ABC):
    # It depends on y - eta alone.
    shifts_with_target = False

    def learnt_from(self, sample: "Sample") -> Self:
        """This loss with whatever it leaves to the data filled in."""
        return self

    @abstractmethod
    def value(self, y: Matrix, eta: Floats) -> Floats:
        """Each row's loss, summed over the outputs."""

    @abstractmethod
    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        """The intercepts of the model with no features."""

    def least(self, y: Matrix, weights: Vector) -> float:
        """The least possible mean loss."""
        return 0.0

    def intercept_count(self, outputs: int) -> int:
        """How many of the intercepts are free to vary."""
        return outputs

    def deviance(self, mean_excess: Floats, row_count: int) -> Floats | None:
        """The first term of the information criteria, where the loss is a likelihood."""
        return None


class SmoothLoss(Loss):
    # The curvature never changes, so one Newton step is exact.
    quadratic = False
    # Its minimum can lie at infinity. This is what to tell a caller whose data puts it there.
    unbounded_message: str | None = None

    def suits_single_precision(self, y: Matrix) -> bool:
        """Whether float32 gives the mean loss to about seven digits, which is enough for the points of a path."""
        return False

    @abstractmethod
    def slope(self, y: Matrix, eta: Floats) -> Floats:
        """The derivative in eta."""

    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        return self.value(y, eta), self.slope(y, eta)

    @abstractmethod
    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        """The second derivative in eta, or something positive in its place."""

    @abstractmethod
    def dual_gap(self, y: Matrix, eta: Matrix, dual: Matrix) -> Vector:
        """Each row's loss(eta) + conjugate(dual) - dual · eta: zero at the slope, infinite outside the domain."""
