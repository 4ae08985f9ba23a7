"""Whether a request to smooth is for a signal, or for a model with features."""

from dataclasses import replace

from service.datasets.arrays import Arrays
from service.datasets.storage import open_dataset
from service.fitting.families.linear import Linear
from service.fitting.families.ordered import Ordered
from service.fitting.families.quadratic import Quadratic
from service.fitting.families.signal import Signal
from service.schemas.fit import FitSpec
from service.work.context import Context
from solvers.caching import cached_property
from solvers.errors import Notice
from solvers.fit import Fit
from solvers.methods.base import Route
from solvers.methods.routes import route_for
from solvers.methods.table import METHODS
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import no_penalty


class _OrderedQuadratic(Ordered, Quadratic):
    """Tikhonov with a design."""


class _Unpenalised(Ordered):
    """Lambda is 0, which the algorithm for no penalty solves exactly."""

    @cached_property
    def route(self) -> Route:
        return route_for(replace(self.task, options={}), METHODS["none"])

    def penalty(self) -> Penalty:
        return no_penalty(self.task.features)

    def level_warnings(self, fit: Fit) -> list[Notice]:
        return []


def _family(spec: FitSpec, context: Context) -> Linear:
    if _is_signal(spec, context):
        return Signal(spec, context)
    if spec.penalty == "tikhonov":
        return _OrderedQuadratic(spec, context)
    return (_Unpenalised if spec.strength == 0 and spec.penalty != "potts" else Ordered)(spec, context)


def _is_signal(spec: FitSpec, context: Context) -> bool:
    data = spec.data
    if data.records is None and data.dataset_id is None:
        return data.x is None and data.x_sparse is None
    if data.dataset_id is not None:
        stored = open_dataset(data.dataset_id, "data.dataset_id", context)
        if isinstance(stored, Arrays):
            return not stored.x.shape[1]
    # An empty list of features arrives as none at all, so it is `signal` that tells.
    return spec.signal is not None and data.features is None and data.exclude is None


FAMILY = _family
