"""What algorithms ask of a loss.

`y` is outputs × rows. `eta` is the same, after any leading axes for a batch of models.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import entr

from solvers.arrays import Floats, Matrix, Vector
from solvers.errors import ProblemError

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


SEPARABLE = (
    "The classes are separable by the unpenalised features, so no best coefficients exist: larger ones always do at "
    "least as well. Use a penalty such as `ridge`."
)


class Loss(ABC):
    # It depends on y - eta alone.
    shifts_with_target = False
    # It goes to zero for a model that separates the classes ever more widely.
    has_margin = False

    def learnt_from(self, sample: "Sample") -> Self:
        """This loss with whatever it leaves to the data filled in."""
        return self

    def learnt_options(self) -> dict[str, float]:
        """What was filled in, under the names of the options."""
        return {}

    @abstractmethod
    def value(self, y: Matrix, eta: Floats) -> Floats:
        """Each row's loss, summed over the outputs."""

    def mean(self, y: Matrix, eta: Floats, weights: Vector) -> Floats:
        """`weights` sum to 1."""
        return np.asarray(self.value(y, eta) @ weights)

    @abstractmethod
    def slope(self, y: Matrix, eta: Floats) -> Floats:
        """The derivative in eta; at a kink, a subgradient."""

    @abstractmethod
    def best_constant(self, y: Matrix, weights: Vector, offset: Vector | None) -> Vector:
        """The intercepts of the model with no features."""

    def floor(self, y: Matrix) -> Vector:
        """Each row's least possible loss."""
        return np.zeros(y.shape[1])

    def predict(self, eta: Floats) -> Floats:
        """What is compared with the target."""
        return eta

    def redundant_outputs(self) -> int:
        """1 if adding the same to every output changes nothing."""
        return 0

    def deviance(self, mean_excess: Floats, row_count: int) -> Floats | None:
        """The first term of the information criteria, where the loss is a likelihood."""
        return None

    def margins(self, y: Matrix, eta: Matrix) -> Floats:
        """Positive where a row's class is predicted."""
        return y * eta

    def refuse_separation(self, y: Matrix, eta: Matrix) -> None:
        """For a model that had no penalty."""
        if self.has_margin and (self.margins(y, eta) > 0).all():
            raise ProblemError("penalty", SEPARABLE, "no_solution")


class SmoothLoss(Loss):
    # The curvature never changes, so one Newton step is exact.
    quadratic = False
    # The curvature at one point says little about the next, so a Newton step may promise less than there is to gain.
    curvature_jumps = False
    # Its minimum can lie at infinity. This is what to tell a caller whose data puts it there.
    unbounded_message: str | None = None

    def suits_single_precision(self, y: Matrix) -> bool:
        """Whether float32 gives the mean loss to about seven digits, which is enough for the points of a path."""
        return False

    @abstractmethod
    def value_and_slope(self, y: Matrix, eta: Floats) -> tuple[Floats, Floats]:
        """New arrays, in the precision of `eta`."""

    def value(self, y: Matrix, eta: Floats) -> Floats:
        return self.value_and_slope(y, eta)[0]

    def slope(self, y: Matrix, eta: Floats) -> Floats:
        return self.value_and_slope(y, eta)[1]

    @abstractmethod
    def curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        """The second derivative in eta."""

    def step_curvature(self, y: Matrix, eta: Matrix) -> Curvature:
        """The same, kept above zero so that a Newton step is finite."""
        return self.curvature(y, eta)

    @abstractmethod
    def conjugate(self, y: Matrix, dual: Matrix) -> Vector:
        """Each row's convex conjugate: infinite outside its domain, give or take rounding."""

    def dual_gap(self, y: Matrix, eta: Matrix, dual: Matrix) -> Vector:
        """Each row's share of the duality gap. Zero where `dual` is the slope."""
        return np.asarray(self.value(y, eta) + self.conjugate(y, dual) - over_outputs(dual * eta))


class Likelihood(SmoothLoss):
    """The loss is minus the logarithm of a probability."""

    def deviance(self, mean_excess: Floats, row_count: int) -> Floats:
        return 2 * row_count * mean_excess


def over_outputs(terms: Floats) -> Floats:
    return terms[..., 0, :] if terms.shape[-2] == 1 else np.asarray(terms.sum(axis=-2))


def exponent_limit(eta: Floats) -> float:
    """Within this, neither an exponential nor its square overflows or goes subnormal."""
    return 40.0 if eta.dtype == np.float32 else 346.0


def negative_entropy(shares: Floats) -> Floats:
    """x log x. Infinite for anything further below zero than rounding can explain."""
    return np.asarray(-entr(np.where(shares > -1e-15, np.abs(shares), shares)))
