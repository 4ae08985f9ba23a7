"""Labelling points from a few labels, judged by the share that is wrong; and the memory of a large graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
import polars as pl
from sklearn.datasets import make_blobs, make_moons

from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.report import Row, duration, verdict
from benchmarks.resources import idle_and_peak_bytes

POINTS = 20_000
NODES, EDGES, LABELS, MEMORY_LIMIT = 1_000_000, 5_000_000, 1000, 2e9
HARMONIC = {"penalty": "laplacian", "lambda": 0, "validation": {"method": "none"}}

PROPAGATION = Library("LabelPropagation", "with_label_propagation.py", lambda _: ["threads", "one thread"])


def labelling(name: str, draw: Callable[[int], tuple[np.ndarray, np.ndarray]], label_count: int) -> CustomCase:
    def arrays(small: bool) -> dict[str, np.ndarray]:
        x, truth = draw(500 if small else POINTS)
        return {"x": np.ascontiguousarray(x), "known": truth[:label_count], "truth": truth}

    def request(arrays: Arrays) -> dict[str, Any]:
        x, labels = arrays["x"], [str(label) for label in arrays["known"]]
        return {"data": {"x": x[:label_count], "labels": labels, "x_unlabelled": x[label_count:]}, **HARMONIC}

    return CustomCase(
        name,
        arrays,
        request,
        lambda _arrays, result, _server: np.array(result["fitted_labels"], float),
        lambda arrays, answer: [np.mean(answer != arrays["truth"])],
        (PROPAGATION,),
        target=2,
    )


CASES = [
    labelling("labelling-moons", lambda count: make_moons(count, noise=0.1, random_state=0), 100),
    labelling("labelling-blobs", lambda count: make_blobs(count, 20, centers=10, cluster_std=5, random_state=0), 200),
]


def _lattice(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A torus, whose nodes are numbered at random."""
    side = int(NODES**0.5)
    nodes = random.permutation(NODES).reshape(side, side)
    steps = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2)]
    return np.tile(nodes.ravel(), len(steps)), np.concatenate([np.roll(nodes, step, (0, 1)).ravel() for step in steps])


def _network(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs, with a few nodes in very many of them."""
    ends = np.sort([NODES * random.random(2 * EDGES) ** 2, NODES * random.random(2 * EDGES)], axis=0).astype(np.int64)
    pairs = random.permutation(np.unique(ends[0] * NODES + ends[1]))[:EDGES]
    return np.divmod(pairs, NODES)


def graph_body(draw: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]) -> bytes:
    random = np.random.default_rng(0)
    sources, targets = draw(random)
    edges = pl.DataFrame({"source": sources, "target": targets, "weight": random.uniform(0.1, 1, EDGES)}).write_json()
    request = {"data": {"y": random.normal(size=LABELS)}, "graph": {"edges": orjson.Fragment(edges)}, **HARMONIC}
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def _memory_row(name: str, body: bytes) -> Row:
    calls = []
    idle, peak = idle_and_peak_bytes(lambda server: calls.append(server.call("POST", "/v1/fit", body)))
    seconds, result = calls[0]
    is_met = peak <= MEMORY_LIMIT and result["diagnostics"]["converged"]
    detail = (
        f"the whole service, {idle / 1e9:.2f} GB when idle; {NODES:,} nodes and {EDGES:,} edges "
        f"in {len(body) / 1e6:.0f} MB of JSON took {duration(seconds)}"
    )
    return Row((name, f"{peak / 1e9:.2f} GB", f"{MEMORY_LIMIT / 1e9:g} GB", verdict(is_met), detail))


CHECKS = {
    "memory-lattice": lambda: [_memory_row("memory-lattice", graph_body(_lattice))],
    "memory-network": lambda: [_memory_row("memory-network", graph_body(_network))],
}
