"""A case that brings its own data, request and objective, for what is not a linear model on a matrix."""

import io
import itertools
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.server import Server
from benchmarks.timing import Outcome, median_seconds


@dataclass(frozen=True)
class CustomCase:
    """An answer is a flat array of doubles. A peer's adapter has `fit(arrays, setting, folder)`, which returns one."""

    name: str
    # The first array gives the shape in the table. The argument asks for a small version, to warm the peers.
    arrays: Callable[[bool], dict[str, np.ndarray]]
    # The fit request; it may hold numpy arrays. If it has no `data`, the arrays `x` and `y` go as a stored dataset.
    request: Callable[[Arrays], dict[str, Any]]
    # regfit's answer, from its result; the server is there for predictions, which are not timed.
    answer: Callable[[Arrays, dict[str, Any], Server], Any]
    # One or more figures by which an answer is judged; lower is better.
    objectives: Callable[[Arrays, np.ndarray], Sequence[float]]
    peers: tuple[Library, ...]
    target: float | None = None
    draws = 1
    needs_data_folder = False

    def draw(self, _data_folder: Path, _seed: int = 0) -> tuple[Arrays, frozenset[int]]:
        return Arrays(self.arrays(False)), frozenset()

    def fingerprint(self, problem: Arrays) -> str:
        return repr([(name, array.shape, f"{array.sum():.8g}") for name, array in problem.items()])

    def warm_up_problem(self) -> Arrays:
        return Arrays(self.arrays(True))

    def outcome(self, name: str, seconds: float, problem: Arrays, answer: Any) -> Outcome:
        return Outcome(name, seconds, [float(value) for value in self.objectives(problem, np.ravel(answer))])

    def time_regfit(self, server: Server, problem: Arrays) -> Outcome:
        request, repeats, results = self.request(problem), itertools.count(), []

        def run() -> float:
            stored = None if "data" in request else _upload(server, problem, next(repeats))
            body = orjson.dumps({"data": {"dataset_id": stored}, **request}, option=orjson.OPT_SERIALIZE_NUMPY)
            seconds, result = server.call("POST", "/v1/fit", body)
            results[:] = [result]
            if stored:
                server.call("DELETE", f"/v1/datasets/{stored}")
            return seconds

        seconds = median_seconds(run)
        return self.outcome("regfit", seconds, problem, self.answer(problem, results[0], server))


def _upload(server: Server, problem: Arrays, repeat: int) -> str:
    file = io.BytesIO()
    np.savez(file, **{name: problem[name] for name in ("x", "y") if name in problem})
    # The rows' order may matter, so a comment is what makes each upload a new dataset.
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = str(repeat).encode()
    return server.call("POST", "/v1/datasets?format=npz", file.getvalue())[1]["id"]
