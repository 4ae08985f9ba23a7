from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from service.datasets.encoding import Encoding
from tests.service.datasets.expect import records, refused

X, Y = [[1.0, 2.0], [3.0, 4.0]], [1.0, 0.0]
SPARSE = {"columns": 3, "indptr": [0, 3, 3], "indices": [2, 0, 2], "values": [1.0, 2.0, 4.0]}


def test_inline_arrays(loader):
    found = loader.train(x=X, y=Y, weights=[0, 2], offset=[5, 6])
    assert (found.x.tolist(), found.y.tolist(), found.feature_names) == (X, Y, ["x0", "x1"])
    assert (found.weights.tolist(), found.offset.tolist()) == ([0, 2], [5, 6])


@pytest.mark.parametrize(("labels", "names"), [(["b", "a"], ["a", "b"]), (["10", "9"], ["9", "10"])])
def test_labels_are_sorted_with_numbers_as_numbers(loader, labels, names):
    found = loader.train(x=X, labels=labels).labels
    assert (found.names, found.codes.tolist()) == (names, [1, 0])


def test_sparse_stays_sparse_unless_the_method_cannot_take_it(loader):
    x = loader.train(x_sparse=SPARSE, y=Y).x
    assert (x.indices.tolist(), x.data.tolist(), x.shape) == ([0, 2], [2, 5], (2, 3))
    assert loader.train(x_sparse=SPARSE, y=Y, allow_sparse=False).x.tolist() == [[2, 0, 5], [0, 0, 0]]


def test_default_names_stay_out_of_the_encoding(loader):
    found = loader.train(x_sparse=SPARSE | {"columns": 200_000}, y=Y)
    assert found.feature_names[-1] == "x199999"
    assert loader.encoding.model_dump(exclude_defaults=True) == {"width": 200_000}


@pytest.mark.parametrize("allow_sparse", [True, False])
def test_a_huge_width_is_refused_before_anything_is_built(loader, allow_sparse):
    with refused("data", "REGFIT_MAX_MEMORY_BYTES", code="limit_exceeded"):
        loader.train(x_sparse=SPARSE | {"columns": 10**15}, y=Y, allow_sparse=allow_sparse)


def test_waits_for_the_memory_of_a_dense_copy(loader):
    asked = []
    loader.context = replace(loader.context, wait_for_memory=asked.append)
    x = loader.train(x_sparse=SPARSE | {"columns": 1000}, y=Y, allow_sparse=False).x
    assert max(asked) >= x.nbytes


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"x": None}, "x", "needs features"),
        ({"x": None, "y": None}, "x", "exactly one"),
        ({"dataset_id": "a"}, "dataset_id", "exactly one"),
        ({"x": [[], []]}, "x", "at least one"),
        ({"x": [[1, 2], [-1e151, 4]]}, "x", "Row 1, column 0"),
        ({"y": None}, "y", "no target"),
        ({"y": [1]}, "y", "1 values for 2 rows"),
        ({"y": [1, 1e200]}, "y", "Row 1"),
        ({"labels": ["a", "b"]}, "labels", "not both"),
        ({"y": None, "labels": ["a"]}, "labels", "1 labels for 2 rows"),
        ({"weights": [1, -1]}, "weights", "Row 1"),
        ({"weights": [0, 0]}, "weights", "all zero"),
        ({"feature_names": ["a"]}, "feature_names", "1 names for 2 columns"),
        ({"feature_names": ["a", "a"]}, "feature_names", "share a name"),
        ({"target": "y"}, "target", "ignored"),
        ({"x": None, "records": [{"a": 1}]}, "y", "ignored"),
        ({"x": None, "x_sparse": SPARSE | {"indptr": [1, 3, 3]}}, "x_sparse.indptr", "from 0"),
        ({"x": None, "x_sparse": SPARSE | {"indptr": [0, 4, 3]}}, "x_sparse.indptr", "Row 1"),
        ({"x": None, "x_sparse": SPARSE | {"columns": 2}}, "x_sparse.indices", "Row 0"),
        ({"x": None, "x_sparse": SPARSE | {"values": [1]}}, "x_sparse.values", "1 values for 3"),
        ({"x": None, "x_sparse": SPARSE | {"values": [1, 1e200, 1]}}, "x_sparse.values", "Row 0, column 0"),
    ],
)
def test_bad_arrays_are_named(loader, change, field, words):
    with refused(f"data.{field}", words):
        loader.train(**{"x": X, "y": Y} | change)


def test_later_arrays_match_by_name_where_both_have_names(loader):
    loader.train(x=X, y=Y, feature_names=["a", "b"])
    assert loader.match(x=[[7, 8]]).x.tolist() == [[7, 8]]
    assert loader.match(x=[[7, 8]], feature_names=["b", "a"]).x.tolist() == [[8, 7]]
    assert loader.match(records=records(b=[7], other=["z"], a=[8])).x.tolist() == [[8, 7]]
    with refused("data.feature_names", "'a'"):
        loader.match(x=[[7, 8]], feature_names=["b", "c"])
    with refused("data.records", "Row 1", "'a'"):
        loader.match(records=records(a=[1, None], b=[1, 2]))


def test_later_arrays_must_fit_the_model(loader):
    loader.train(x=X, y=Y, offset=[1, 1])
    with refused("data.offset"):
        loader.match(x=X)
    with refused("data.x", "3 columns", "2 features"):
        loader.match(x=[[1, 2, 3]], offset=[0])
    with refused("data.y", "ignored"):
        loader.match(x=X, y=Y, offset=[0, 0])
    with refused("test.y"):
        loader.match(x=X, offset=[0, 0], with_target=True)


@pytest.mark.parametrize(
    "encoding",
    [
        {"width": -1},
        {"width": 2, "names": ["a"]},
        {"width": 2, "columns": [{"name": "a"}]},
        {"width": 1, "columns": [{"name": "a", "mean": np.nan}]},
        {"width": 2, "columns": [{"name": "a", "levels": ["u", "u"], "counts": [1, 1]}]},
        {"width": 2, "columns": [{"name": "a", "levels": ["u", "v"], "counts": [1]}]},
        {"width": 2, "columns": [{"name": "a", "levels": ["u", "v"], "counts": [0, 0]}]},
    ],
)
def test_an_altered_encoding_is_refused(encoding):
    with pytest.raises(ValidationError):
        Encoding.model_validate(encoding)
