"""A graph's edges, read a piece of the text at a time: millions of them at once would take gigabytes as objects."""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import FailFast, TypeAdapter, ValidationError

from service.schemas.areas.graphs import Edge
from solvers.errors import ProblemError

_FIELD = "graph.edges"
_RECORD = np.dtype([("source", np.int32), ("target", np.int32), ("weight", np.float64)])
_EDGES = TypeAdapter(Annotated[list[Edge], FailFast()])
_OPENING = re.compile(rb'"edges"\s*:\s*\[')
_BETWEEN_EDGES = re.compile(rb"\}\s*,(?=\s*\{)")
_PIECE, _GLANCE = 2**18, 256


def find_long_list(body: bytes) -> slice | None:
    """Where a long list of edges seems to be, with its brackets. The caller must check that it is `graph.edges`."""
    # A few glances spare other large bodies the search.
    if not any(b'"source"' in body[start : start + _GLANCE] for start in range(_PIECE, len(body), _PIECE)):
        return None
    opening = _OPENING.search(body)
    end = body.find(b"]", opening.end()) if opening else -1
    return slice(opening.end() - 1, end + 1) if opening and end - opening.end() > _PIECE else None


def read_edges(text: bytes | memoryview) -> NDArray[Any]:
    """`text` is a JSON list."""
    parts: list[NDArray[Any]] = []
    for piece in _pieces(text):
        try:
            edges = _EDGES.validate_json(piece, strict=True)
        except ValidationError as error:
            raise _refusal(error, sum(map(len, parts))) from None
        part = np.empty(len(edges), _RECORD)
        for end in ("source", "target"):
            part[end] = np.fromiter(map(itemgetter(end), edges), np.int32, len(edges))
        part["weight"] = [1.0 if (weight := edge.get("weight")) is None else weight for edge in edges]
        parts.append(part)
    return np.concatenate(parts)


def _pieces(text: bytes | memoryview) -> Iterator[bytes]:
    start = 1
    while between := _BETWEEN_EDGES.search(text, start + _PIECE):
        yield b"".join((b"[", text[start : between.start() + 1], b"]"))
        start = between.end()
    yield b"[" + text[start:]


def _refusal(error: ValidationError, earlier: int) -> ProblemError:
    first = error.errors(include_input=False)[0]
    if not first["loc"]:
        return ProblemError(
            _FIELD, f"The JSON is not a valid list of edges, at or after edge {earlier}.", "invalid_json"
        )
    position, *names = first["loc"]
    place = "".join(f", `{name}`" for name in names if name in Edge.__annotations__)
    fields = "An edge has `source`, `target` and, optionally, `weight`"
    return ProblemError(_FIELD, f"Edge {earlier + int(position)}{place}: {first['msg'] if place else fields}.")
