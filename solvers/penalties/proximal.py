"""The quickest way to a new convex penalty: give `value`, `prox`, `pressure` and `restrict`."""

from abc import abstractmethod

from solvers.arrays import Matrix, Vector
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.proximal_gradient import ProximalGradient


class ProximalPenalty(ConvexPenalty):
    """For a norm, the largest `pressure` must be its dual norm, or more: the duality gap rests on that."""

    @abstractmethod
    def prox(self, point: Matrix, threshold: float) -> Matrix:
        """The minimiser of ½‖u − point‖² + threshold · R(u). Both are outputs × features."""

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        def flat_prox(point: Vector, threshold: float) -> Vector:
            return self.prox(point.reshape(start.shape), threshold).ravel()

        return ProximalGradient(hessian, flat_prox, effort)
