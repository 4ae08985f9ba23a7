"""Folds that are pickled, as they are for another worker, must give what they give at home."""

import json
import pickle

import pytest

from service.schemas.examples import FIT_EXAMPLES
from service.work import fit
from service.work.context import Context
from solvers.monitor import Monitor

Parcel = pytest.importorskip("service.engines.dask.spreading").Parcel


class Elsewhere(Monitor):
    def spread(self, function, items, local_map=map, arrived=None):
        copy = pickle.loads(pickle.dumps(Parcel(function))).open()
        list(local_map(function, []))
        return [pickle.loads(pickle.dumps(copy(item))) for item in items]


def result(spec, monitor):
    fields = json.loads(fit.run(json.dumps(spec).encode(), Context(monitor=monitor)))
    del fields["diagnostics"]["seconds"]
    return fields


@pytest.mark.parametrize("name", FIT_EXAMPLES)
def test_every_examples_folds_can_be_fitted_elsewhere(name):
    spec = FIT_EXAMPLES[name]["value"]
    assert result(spec, Elsewhere()) == result(spec, Monitor())
