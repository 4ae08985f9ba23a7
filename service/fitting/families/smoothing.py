"""Whether a request to smooth is for a signal, or for a model with features."""

from service.datasets.arrays import Arrays
from service.datasets.storage import open_dataset
from service.fitting.families.linear import Linear
from service.fitting.families.ordered import Ordered
from service.fitting.families.quadratic import Quadratic
from service.fitting.families.signal import Signal
from service.schemas.fit import FitSpec
from service.work.context import Context


class _OrderedQuadratic(Ordered, Quadratic):
    """Tikhonov with a design."""


def _family(spec: FitSpec, context: Context) -> Linear:
    if _is_signal(spec, context):
        return Signal(spec, context)
    return (_OrderedQuadratic if spec.penalty == "tikhonov" else Ordered)(spec, context)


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
