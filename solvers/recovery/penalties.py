"""What the methods of this package charge for. Their options shape the search, so their algorithms take those."""

import numpy as np

from solvers.arrays import Floats, Matrix
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNet, elastic_net
from solvers.quadratic.active_set import ActiveSet
from solvers.quadratic.hessian import Hessian
from solvers.quadratic.minimiser import Effort, Minimiser


class FeatureCount(Penalty):
    def value(self, u: Floats) -> Floats:
        return np.asarray(np.count_nonzero(u, axis=(-2, -1)))


def count_of_features(feature_count: int, **_: object) -> FeatureCount:
    return FeatureCount()


class L1Norm(ElasticNet):
    def minimiser(self, hessian: Hessian, start: Matrix, effort: Effort) -> Minimiser:
        """Sweeps stall as a fit nears interpolation, which is where basis pursuit is headed."""
        if not hessian.affordable():
            return super().minimiser(hessian, start, effort)
        return ActiveSet(hessian, np.stack([self.l1, self.l2, self.lower, self.upper]), effort)


def l1_norm(feature_count: int, **_: object) -> L1Norm:
    return L1Norm(**vars(elastic_net(feature_count, 1.0)))
