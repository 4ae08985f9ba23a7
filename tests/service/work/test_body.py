import json
from enum import StrEnum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pydantic import ValidationError

from service.limits import Limits
from service.schemas.base import Request
from service.schemas.data import Data
from service.work.body import parse_body
from tests.service.datasets.expect import refused


class Colour(StrEnum):
    RED = "red"


class Spec(Request):
    data: Data
    test: Data | None = None
    strength: float | None = None
    factors: list[float] | None = None
    colour: Colour | None = None


def parse(body, **limits):
    return parse_body(body.encode() if isinstance(body, str) else body, Spec, Limits(**limits))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_doubles_arrive_exactly(x):
    spec = parse(json.dumps({"data": {"x": x.tolist()}, "test": {"y": x[0].tolist()}, "factors": x[0].tolist()}))
    np.testing.assert_array_equal(spec.data.x, x, strict=True)
    np.testing.assert_array_equal(spec.test.y, x[0], strict=True)
    assert spec.factors == x[0].tolist()


def test_reads_the_other_fields():
    spec = parse(
        '{"colour": "red", "strength": 2, "data": {"labels": [true, false], "feature_names": ["a[0]"], "y": [],'
        '"weights": null, "x_sparse": {"columns": 3, "indptr": [0, 1], "indices": [2], "values": [5]}}}'
    )
    assert (spec.colour, spec.strength, spec.data.labels) == (Colour.RED, 2.0, ["true", "false"])
    assert (spec.data.y, spec.data.weights) == (None, None)
    assert spec.data.x_sparse.indices.tolist() == [2]
    assert spec.data.x_sparse.values.dtype == np.float64


def test_takes_integers_as_long_as_go_writes_them():
    assert parse('{"data": {"x": [[100000000000000000000, 1]]}}').data.x.tolist() == [[1e20, 1]]


@pytest.mark.parametrize(
    ("data", "field", "words"),
    [
        ('"x": [[1, 2], [3], [4, 5, 6]]', "x", "Row 1 has length 1"),
        ('"x": [[1, 2], [3, null]]', "x", "Row 1, column 1 must be a number, not null"),
        ('"x": [[1, true]]', "x", "Row 0, column 1"),
        ('"x": [["1", 2]]', "x", "Row 0, column 0"),
        ('"x": [[1, 2], [[3], 4]]', "x", "Row 1, column 0"),
        ('"x": [[[], [1, 2]], [3, 4]]', "x", "Row 0, column 0"),
        ('"x": [1, 2]', "x", "Row 0 must be a list"),
        ('"x": 0, "y": [1]', "x", "must be a list"),
        ('"x": [[1, 2], [NaN, 4]]', "x", "Row 1, column 0 is NaN"),
        ('"x": [[1, 1e999]]', "x", "Row 0, column 1"),
        (f'"x": [[{"9" * 5000}]]', "x", "Row 0, column 0"),
        ('"y": [1, -Infinity]', "y", "Row 1"),
        ('"y": [[1], [2]]', "y", "Row 0 must be a number"),
        ('"y": [1], "y": [2]', "y", "twice"),
        ('"x_sparse": {"indices": [0, 1.5]}', "x_sparse.indices", "Entry 1"),
        ('"x_sparse": {"indptr": [18446744073709551615]}', "x_sparse.indptr", "Entry 0"),
    ],
    ids=lambda value: value[:30],
)
def test_names_the_first_bad_cell(data, field, words):
    with refused(f"data.{field}", words):
        parse('{"data": {' + data + "}}")


@pytest.mark.parametrize("body", [b"", b"{", b'{"data": {}} x', b"[]", b"1", b'{"a": "\xff"}', b'{"\\ud800": 1}'])
def test_refuses_what_is_not_a_json_object(body):
    with refused("body", code="invalid_json"):
        parse(body)


@pytest.mark.parametrize(("depth", "field"), [(20, "factors"), (100_000, "body")])
def test_refuses_deep_nesting(depth, field):
    with refused(field, "REGFIT_MAX_JSON_DEPTH", code="limit_exceeded"):
        parse('{"factors": ' + "[" * depth + "]" * depth + "}")


def test_nan_is_not_taken_for_an_absent_option():
    with refused("strength", "NaN"):
        parse('{"data": {}, "strength": NaN}')


@pytest.mark.parametrize("option", ['"strength": true', '"strength": "1"', '"factors": [false]', '"strenght": 1'])
def test_options_are_strict(option):
    with pytest.raises(ValidationError) as caught:
        parse('{"data": {}, ' + option + "}")
    assert caught.value.errors()[0]["loc"][0] == option.split('"')[1]


def test_the_schema_shows_arrays_of_doubles():
    matrix = Data.model_json_schema()["properties"]["x"]["anyOf"][0]
    assert matrix == {"type": "array", "items": {"type": "array", "items": {"type": "number", "format": "double"}}}
