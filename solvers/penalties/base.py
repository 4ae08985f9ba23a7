"""What algorithms ask of a penalty.

`u` and `gradient` are outputs × features on the standardised scale, after any leading axes for a batch of models.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from solvers.arrays import Floats, Indices, Mask, Matrix, Vector
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser


class Penalty(ABC):
    bounded = False

    def on_scale(self, scale: Vector, scaleless: Mask) -> Self:
        """This penalty for u = scale · w. The `scaleless` features are constant: their true scale is 0, not 1."""
        return self

    @abstractmethod
    def value(self, u: Floats) -> Floats:
        """R(u), for each model."""

    def bounds(self, features: Indices) -> tuple[Vector, Vector]:
        """The lower and upper bounds of these features."""
        return np.full(len(features), -np.inf), np.full(len(features), np.inf)


class ConvexPenalty(Penalty):
    """The defaults are those of a norm."""

    # A feature joins the working set when its pressure is expected to pass this share of lambda.
    screening_share = 0.75

    @abstractmethod
    def restrict(self, features: Indices) -> Self:
        """The penalty on these features, with the others held at zero."""

    @abstractmethod
    def pressure(self, gradient: Floats) -> Floats:
        """For each feature, the smallest lambda that holds it at zero. Features that enter together are tied."""

    @abstractmethod
    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        """Whichever suits this Hessian, for solutions near `start`."""

    def dual_norm(self, gradient: Matrix) -> float:
        """The smallest lambda that holds every feature at zero."""
        return float(self.pressure(gradient).max())

    def start(self, outputs: int, feature_count: int) -> Matrix:
        """The allowed point nearest to zero."""
        return np.zeros((outputs, feature_count))

    def unscreened(self, feature_count: int) -> Mask:
        """The features that no lambda holds at zero."""
        return np.zeros(feature_count, bool)

    def lightest_share(self) -> float:
        """The most lightly penalised feature's factor, beside a typical one's."""
        return 1.0

    def ridge_weights(self, feature_count: int) -> Vector:
        """Each feature's multiple of u² in the penalty."""
        return np.zeros(feature_count)

    def unpenalised(self, feature_count: int) -> Mask:
        """The features that cost nothing."""
        return np.zeros(feature_count, bool)

    def dual_gaps(self, u: Matrix, gradient: Matrix, strength: float) -> list[tuple[float, float]]:
        """Multiples of the gradient that are feasible in the dual, each with the penalty's share of the gap."""
        dual_norm = self.dual_norm(gradient)
        shrink = 1.0 if dual_norm <= strength else strength / dual_norm
        return [(shrink, strength * float(self.value(u)) + shrink * float(np.vdot(gradient, u)))]

    def degrees_of_freedom(self, u: Matrix, strength: float, hessian_of: Callable[[Indices], Hessian]) -> float | None:
        """Without the intercept. None where it is not defined, or too costly."""
        return None
