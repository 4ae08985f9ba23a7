"""The quickest way to a new convex penalty: give `value`, `prox`, `pressure` and `restrict`."""

from abc import abstractmethod

from solvers.arrays import Matrix
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser
from solvers.quadratic.proximal_gradient import Prox, ProximalGradient


class ProximalPenalty(ConvexPenalty):
    """For a norm, the largest `pressure` must be its dual norm, or more: the duality gap rests on that."""

    @abstractmethod
    def prox(self, point: Matrix, threshold: float) -> Matrix:
        """The minimiser of ½‖u − point‖² + threshold · R(u). Both are outputs × features."""

    def flat_prox(self, like: Matrix) -> Prox:
        return lambda point, threshold: self.prox(point.reshape(like.shape), threshold).ravel()

    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        return ProximalGradient(hessian, self.flat_prox(start), effort)
