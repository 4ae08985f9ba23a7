import json

import pytest

from service.limits import Limits
from service.schemas.fit import FitSpec
from service.work.body import parse_body
from service.work.edges import find_long_list
from solvers.errors import ProblemError

LONG = 20_000


def chain(count):
    return [{"source": node, "target": node + 1, "weight": node / 8} for node in range(count)]


def body_of(edges, data=None, **layout):
    request = {"data": data or {"y": [1, 2]}, "graph": {"edges": edges}, "penalty": "laplacian"}
    return json.dumps(request, **layout).encode()


def read(body):
    return parse_body(body, FitSpec, Limits())


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 2}])
@pytest.mark.parametrize("count", [3, LONG])
def test_edges_are_read_in_order(count, layout):
    body = body_of([*chain(count), {"target": 0, "source": 2}, {"source": 3, "target": 0, "weight": None}], **layout)
    assert bool(find_long_list(body)) == (count == LONG)
    expected = [tuple(edge.values()) for edge in chain(count)]
    assert read(body).graph.edges.tolist() == [*expected, (2, 0, 1.0), (3, 0, 1.0)]


@pytest.mark.parametrize("count", [3, LONG])
@pytest.mark.parametrize(
    "bad",
    [
        {"source": -1, "target": 0},
        {"source": 0.5, "target": 0},
        {"source": 2**31, "target": 0},
        {"source": "secret", "target": 0},
        {"source": 0},
        {"source": 0, "target": 1, "weight": -1},
        {"source": 0, "target": 1, "weight": float("nan")},
        {"source": 0, "target": 1, "secret": 1},
        [0, 1],
        None,
    ],
)
def test_a_bad_edge_is_named(count, bad):
    with pytest.raises(ProblemError) as caught:
        read(body_of([*chain(count), bad, *chain(2)]))
    assert caught.value.field.startswith("graph.edges")
    assert f" {count}" in caught.value.message
    assert "secret" not in caught.value.message


@pytest.mark.parametrize(("good", "broken"), [(b"}]", b"},]"), (b"12.5},", b"12.5}"), (b'"laplacian"}', b"")])
def test_broken_json_around_a_long_list_is_refused(good, broken):
    with pytest.raises(ProblemError) as caught:
        read(body_of(chain(LONG)).replace(good, broken))
    assert caught.value.code == "invalid_json"


def test_a_long_list_elsewhere_is_not_the_graph():
    spec = read(body_of(chain(2), {"records": [{"edges": chain(LONG)}], "target": "y"}))
    assert spec.graph.edges.tolist() == [(0, 1, 0.0), (1, 2, 0.125)]
    assert spec.data.records == [{"edges": chain(LONG)}]


def test_edges_must_be_a_list():
    assert read(body_of([])).graph.edges is None
    with pytest.raises(ProblemError, match="must be a list"):
        read(body_of(0))
