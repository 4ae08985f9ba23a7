"""Semi-supervised fits on a graph."""

from typing import Annotated, Any, NotRequired

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, FiniteFloat, with_config
from typing_extensions import TypedDict

from service.schemas.base import Reply, Request
from service.schemas.data import array_of
from service.schemas.example_data import X, example
from service.schemas.numbers import Magnitude, Position


@with_config(ConfigDict(use_attribute_docstrings=True, extra="forbid", allow_inf_nan=False))
class Edge(TypedDict):
    """A link between two nodes. It has no direction."""

    source: Position
    """One node's number, from 0."""
    target: Position
    """The other's."""
    weight: NotRequired[Magnitude | None]
    """How alike the two should be. By default 1."""


class GraphOptions(Request):
    """The graph. Its nodes are the labelled rows and then the unlabelled ones; a table keeps its own order."""

    neighbors: Annotated[int, Field(ge=1, le=1000)] | None = None
    """How many nearest rows each row is joined to, and each new row is predicted from. By default 10."""
    edges: Annotated[NDArray[Any], array_of(list[Edge], np.object_)] | None = None
    """The graph itself, with each edge once. A number past the last row adds unlabelled nodes. `spec` omits it."""


class GraphFields(Request):
    graph: GraphOptions | None = None
    """For `laplacian`. By default each row is joined to its ten nearest."""


class GraphFindings(Reply):
    fitted: list[FiniteFloat] | None = None
    """For `laplacian` on numbers: the value of each node."""
    fitted_labels: list[str] | None = None
    """For `laplacian` on classes: the likeliest class of each node."""
    fitted_probabilities: list[list[FiniteFloat]] | None = None
    """For `laplacian` on classes: a row for each node, with its share of each of `classes`."""
    unreachable_nodes: list[int] | None = None
    """For `laplacian`: the nodes with no path to a label. They have the labels' mean, or the classes' shares."""
    roughness: float | None = None
    """For `laplacian`: the penalty, without lambda."""
    roughness_gap: float | None = None
    """For `laplacian` at lambda 0, where the objective is 0: a proven bound on `roughness` less the least possible."""


EXAMPLES: dict[str, Any] = {
    "laplacian": example(
        "Two labels spread to their neighbours",
        data={"x": [X[0], X[-1]], "labels": ["small", "large"], "x_unlabelled": X[1:-1]},
        penalty="laplacian",
        graph={"neighbors": 3},
        strength=0,
        validation={"method": "none"},
    ),
}
