"""Times a case through HTTP."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import polars as pl
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from benchmarks.case import CSV_DECIMALS, Case, fit_options
from benchmarks.problem import Problem, solution_entries
from benchmarks.server import Server
from benchmarks.timing import Outcome, median_seconds


def csv_bytes(problem: Problem) -> bytes:
    table = pl.from_numpy(problem.x, orient="row").with_columns(y=problem.y)
    return table.write_csv(float_precision=CSV_DECIMALS).encode()


def request_body(problem: Problem, data: dict[str, Any] | None = None, **options: Any) -> bytes:
    """The data is inline unless it is given."""
    request = {"data": data or {"x": problem.x, "y": problem.y}, **fit_options(problem), **options}
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def fit_upload(server: Server, problem: Problem, kind: str, content: bytes) -> tuple[float, float, dict[str, Any]]:
    """Uploads, fits once and deletes. Returns the upload's seconds, the fit's, and the result."""
    upload_seconds, dataset = server.call("POST", f"/v1/datasets?format={kind}", content)
    data = {"dataset_id": dataset["id"], **({"target": "y"} if kind == "csv" else {})}
    body = request_body(problem, data, return_path=len(problem.lambdas) > 1)
    fit_seconds, result = server.call("POST", "/v1/fit", body)
    server.call("DELETE", f"/v1/datasets/{dataset['id']}")
    return upload_seconds, fit_seconds, result


def fresh_uploads(case: Case, problem: Problem) -> Iterator[tuple[Problem, str, bytes]]:
    """The same problem with its rows rotated further each time, so that no fit meets a dataset it has seen."""
    for shift in itertools.count():
        order = np.roll(np.arange(len(problem.y)), shift)
        rotated = replace(problem, x=problem.x[order], y=problem.y[order], folds=np.roll(problem.folds, shift))
        file = io.BytesIO()
        if case.transport == "csv":
            yield rotated, "csv", csv_bytes(rotated)
        elif sparse.issparse(problem.x):
            dump_svmlight_file(rotated.x, rotated.y, file)
            yield rotated, "svmlight", file.getvalue()
        else:
            np.savez(file, x=rotated.x, y=rotated.y)
            yield rotated, "npz", file.getvalue()


def time_regfit(server: Server, case: Case, problem: Problem) -> Outcome:
    if case.transport == "json":
        body = request_body(problem)
        seconds = median_seconds(lambda: server.call("POST", "/v1/fit", body)[0])
        # The plain endpoint sends no path, so ours is fetched apart from the timed calls.
        _, result = server.call("POST", "/v1/fit", request_body(problem, return_path=True))
        return case.outcome("regfit", seconds, problem, _entries(problem, result))
    uploads, results = fresh_uploads(case, problem), []

    def run() -> float:
        upload_seconds, fit_seconds, result = fit_upload(server, *next(uploads))
        results[:] = [result]
        return fit_seconds + (upload_seconds if case.transport == "csv" else 0)

    seconds = median_seconds(run)
    return case.outcome("regfit", seconds, problem, _entries(problem, results[0]))


def time_plain_endpoint(server: Server, case: Case, problem: Problem) -> Outcome:
    body = request_body(problem)
    _, result = server.call("POST", "/v1/fit", body)
    seconds = median_seconds(lambda: server.call("POST", "/v1/fit", body)[0])
    return case.outcome(case.peers[0].name, seconds, problem, _entries(problem, result))


def _entries(problem: Problem, result: dict[str, Any]) -> np.ndarray:
    if len(problem.lambdas) > 1 and "path" in result:
        return np.vstack([_point_entries(problem, *numbered) for numbered in enumerate(result["path"])])
    position = np.argmin(np.abs(problem.lambdas - result["lambda"])) if len(problem.lambdas) > 1 else 0
    return solution_entries([result["intercept"]], np.array([result["coefficients"]]), position)


def _point_entries(problem: Problem, position: int, point: dict[str, Any]) -> np.ndarray:
    coefficients = np.zeros((problem.outputs, problem.x.shape[1]))
    coefficients.flat[point.get("indices", [])] = point.get("values", [])
    intercepts = point["intercepts"] if problem.outputs > 1 else [point["intercept"]]
    return solution_entries(intercepts, coefficients, position * problem.outputs)
