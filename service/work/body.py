"""JSON bytes to a validated request, without making a Python object of each number in the data."""

import json
import math
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import orjson
import simdjson
from numpy.typing import NDArray
from pydantic import BaseModel

from service.limits import Limits
from service.schemas.data import ParsedArrays
from service.work.edges import find_long_list, read_edges
from solvers.errors import ProblemError

Schema = TypeVar("Schema", bound=BaseModel)

_MAX_FIELDS = 200
_LONGEST_EXACT_INTEGER = 18
_COUNTING_BLOCK = 2**18


@dataclass(frozen=True)
class _Numbers:
    """An array that is read straight into numpy."""

    has_rows: bool = False
    type_code: Literal["d", "i"] = "d"


_EDGES = object()
_SPARSE = {"indptr": _Numbers(type_code="i"), "indices": _Numbers(type_code="i"), "values": _Numbers()}
_DATA = {
    "x": _Numbers(has_rows=True),
    "x_unlabelled": _Numbers(has_rows=True),
    "y_matrix": _Numbers(has_rows=True),
    "y": _Numbers(),
    "weights": _Numbers(),
    "offset": _Numbers(),
    "x_sparse": _SPARSE,
}
_REQUEST = {"data": _DATA, "test": _DATA, "graph": {"edges": _EDGES}}


def parse_body(body: bytes, schema: type[Schema], limits: Limits) -> Schema:
    """Raises ProblemError for what is wrong with the JSON or its arrays, and ValidationError for the rest."""
    body, document, edges = _parse(body, limits)
    if not isinstance(document, simdjson.Object):
        raise ProblemError("body", "The body must be a JSON object.", "invalid_json")
    reader = _Reader(limits, edges)
    fields = reader.read(document, _REQUEST, ())
    # simdjson flattens a list that stands in place of a number. Only a bracket too many gives that away.
    if reader.brackets != _count_brackets(body):
        for array, numbers, field in reader.arrays:
            _check_cells(array, numbers, field)
    # As JSON, because strict validation of Python objects refuses an enum's name.
    return schema.model_validate_json(orjson.dumps(fields), strict=True, context=reader.parsed)


def _parse(body: bytes, limits: Limits) -> tuple[bytes, Any, memoryview | None]:
    """The text that was parsed, its document, and a long list of edges that was cut out of it first."""
    if span := find_long_list(body):
        mark = secrets.token_hex()
        rest = b'%b["%b"]%b' % (body[: span.start], mark.encode(), body[span.stop :])
        with suppress(ValueError, RuntimeError, LookupError, TypeError, AttributeError):
            document: Any = simdjson.Parser().parse(rest)
            if document.at_pointer("/graph/edges/0") == mark:
                return rest, document, memoryview(body)[span]
    try:
        return body, simdjson.Parser().parse(body), None
    except (ValueError, RuntimeError):
        body = _respell(body, limits)
        return body, simdjson.Parser().parse(body), None


class _Reader:
    """Sets a document's arrays aside, and counts the opening brackets it accounts for."""

    def __init__(self, limits: Limits, edges: memoryview | None) -> None:
        self.limits, self.edges = limits, edges
        self.brackets = 0
        self.parsed = ParsedArrays()
        self.arrays: list[tuple[simdjson.Array, _Numbers, str]] = []

    def read(self, element: Any, layout: Any, path: tuple[str, ...]) -> Any:
        if isinstance(element, simdjson.Object) and isinstance(layout, dict):
            return self._read_fields(element, layout, path)
        if layout is not None and element is not None and not isinstance(layout, dict):
            if not isinstance(element, simdjson.Array):
                raise ProblemError(".".join(path), f"This must be a list, not {_kind_of(element)}.")
            if len(element):
                field = ".".join(path)
                self.parsed.append(
                    self._read_edges(element) if layout is _EDGES else self._read_numbers(element, layout, field)
                )
                return len(self.parsed) - 1
        if isinstance(element, simdjson.Object | simdjson.Array):
            # Not as_list(), which writes past the end of a list of more than 2**24 items.
            text: Any = element.mini
            self.brackets += (brackets := text.count(b"["))
            if len(path) + brackets + text.count(b"{") > self.limits.max_json_depth:
                _check_depth(orjson.loads(text), path, self.limits)
            return orjson.Fragment(text)
        if isinstance(element, str):
            self.brackets += element.count("[")
        return element

    def _read_fields(self, element: simdjson.Object, layout: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
        # Each look-up walks the object.
        if len(element) > _MAX_FIELDS:
            raise ProblemError(".".join(path) or "body", "This object has far more fields than are known.")
        fields = {}
        for name in element:
            if name in fields:
                raise ProblemError(".".join((*path, name)), "This field is given twice.")
            fields[name] = self.read(element.get(name), layout.get(name), (*path, name))
        return fields

    def _read_edges(self, array: Any) -> NDArray[Any]:
        self.brackets += 1
        return read_edges(self.edges or array.mini)

    def _read_numbers(self, array: simdjson.Array, numbers: _Numbers, field: str) -> NDArray[Any]:
        self.arrays.append((array, numbers, field))
        try:
            buffer = array.as_buffer(of_type=numbers.type_code)
            lengths = list(map(len, array)) if numbers.has_rows else []  # type: ignore[arg-type]
        except (TypeError, ValueError):
            _check_cells(array, numbers, field)
            raise
        self.brackets += 1 + len(lengths)
        values = np.frombuffer(buffer, np.float64 if numbers.type_code == "d" else np.int64)
        if not numbers.has_rows:
            return values
        if lengths.count(lengths[0]) != len(lengths):
            row = next(row for row, length in enumerate(lengths) if length != lengths[0])
            raise ProblemError(field, f"Row {row} has length {lengths[row]}, but row 0 has length {lengths[0]}.")
        if len(values) != len(lengths) * lengths[0]:
            _check_cells(array, numbers, field)
        return values.reshape(len(lengths), len(values) // len(lengths))


def _count_brackets(body: bytes) -> int:
    text = np.frombuffer(body, np.uint8)
    blocks = (text[start : start + _COUNTING_BLOCK] for start in range(0, len(text), _COUNTING_BLOCK))
    return sum(int(np.count_nonzero(block == ord("["))) for block in blocks)


def _check_cells(array: simdjson.Array, numbers: _Numbers, field: str) -> None:
    """The slow search for the first cell that is no number."""
    for row, item in enumerate(array):
        if numbers.type_code == "i":
            if type(item) is not int or item >= 2**63:
                raise ProblemError(field, f"Entry {row} must be a whole number below 2^63.")
        elif not numbers.has_rows:
            if type(item) not in (int, float):
                raise ProblemError(field, f"Row {row} must be a number, not {_kind_of(item)}.")
        elif not isinstance(item, simdjson.Array):
            raise ProblemError(field, f"Row {row} must be a list of numbers, not {_kind_of(item)}.")
        else:
            for column, cell in enumerate(item):
                if type(cell) not in (int, float):
                    raise ProblemError(field, f"Row {row}, column {column} must be a number, not {_kind_of(cell)}.")


def _kind_of(value: object) -> str:
    kinds = {type(None): "null", bool: "a boolean", str: "text", simdjson.Array: "a list", simdjson.Object: "an object"}
    return kinds.get(type(value), "a number")


def _check_depth(value: Any, path: tuple[str, ...], limits: Limits) -> None:
    level = [value]
    for _ in range(limits.max_json_depth - len(path)):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep(".".join(path) or "body", limits)


def _too_deep(field: str, limits: Limits) -> ProblemError:
    message = f"The JSON is nested more than {limits.max_json_depth} deep (REGFIT_MAX_JSON_DEPTH)."
    return ProblemError(field, message, "limit_exceeded")


def _respell(body: bytes, limits: Limits) -> bytes:
    """Says why simdjson refused a body, unless it was for long integers: Go and JavaScript write 1e20 in full."""
    try:
        document = json.loads(body, parse_int=lambda text: (float if len(text) > _LONGEST_EXACT_INTEGER else int)(text))
    except RecursionError:
        raise _too_deep("body", limits) from None
    except json.JSONDecodeError as error:
        message = f"The body is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        raise ProblemError("body", message, "invalid_json") from None
    except UnicodeDecodeError as error:
        raise ProblemError("body", f"The body is not UTF-8 at byte {error.start}.", "invalid_json") from None
    if isinstance(document, dict | list):
        _check_depth(document, (), limits)
    for path in _non_finite(document, ()):
        field = ".".join(step for step in path if isinstance(step, str)) or "body"
        positions = [step for step in path if isinstance(step, int)]
        place = ", ".join(f"{axis} {position}" for axis, position in zip(("Row", "column"), positions, strict=False))
        raise ProblemError(field, f"{place or 'The value'} is NaN, infinite or too large for a double.")
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise ProblemError("body", "A string holds half of a surrogate pair.", "invalid_json") from None


def _non_finite(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    if isinstance(value, float) and not math.isfinite(value):
        yield path
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from _non_finite(child, (*path, name.encode(errors="replace").decode()))
    elif isinstance(value, list):
        for position, child in enumerate(value):
            if type(child) is not float or not math.isfinite(child):
                yield from _non_finite(child, (*path, position))
