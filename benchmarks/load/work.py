"""What callers do. Each step checks its own answer."""

import io
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from benchmarks.load.caller import Caller
from benchmarks.server import BenchmarkError

SMALL_FIT = "small fit"


@dataclass
class Submitted:
    tenant: str
    key: str
    id: str
    finished_at: str | None = None


class SmallFits:
    """A ridge fit on 100 x 10 with the default cross-validation. Its coefficients have a closed form."""

    def __init__(self) -> None:
        x, y = _regression(100, 10)
        spec = {"data": {"x": x, "y": y}, "penalty": "ridge", "lambda": 0.1}
        spec |= {"standardize": False, "fit_intercept": False}
        self._body = orjson.dumps(spec, option=orjson.OPT_SERIALIZE_NUMPY)
        self._expected = np.linalg.solve(x.T @ x + 0.1 * len(y) * np.eye(10), x.T @ y)

    def step(self, caller: Caller) -> None:
        _compare(caller.ask(SMALL_FIT, "POST", "/v1/fit", self._body), self._expected)


class Uploads:
    """A 25 MB CSV that is new each time, and is deleted again."""

    _ROWS, _COLUMNS, _COPIES = 1000, 25, 100

    def __init__(self) -> None:
        rows = io.BytesIO()
        np.savetxt(rows, _regression(self._ROWS, self._COLUMNS)[0], fmt="%+.6f", delimiter=",")
        self._rest = "".join(f",x{j}" for j in range(1, self._COLUMNS)).encode() + b"\n"
        self._rest += rows.getvalue() * self._COPIES

    def step(self, caller: Caller) -> None:
        name = f"x{uuid.uuid4().hex}"
        stored = caller.ask("upload", "POST", "/v1/datasets?format=csv", name.encode() + self._rest)
        if (stored["rows"], stored["columns"][0]["name"]) != (self._ROWS * self._COPIES, name):
            raise BenchmarkError("An upload was described as another table.")
        caller.ask("delete", "DELETE", f"/v1/datasets/{stored['id']}")


class LongJobs:
    """A cross-validated logistic lasso on a stored dataset. It must give what `/v1/fit` gave before the load."""

    def __init__(self, callers: list[Caller], folds: int) -> None:
        """Takes a caller of each tenant."""
        self.submitted: list[Submitted] = []
        x, y = _regression(2000, 200)
        file = io.BytesIO()
        np.savez(file, x=x, y=(y > 0).astype(float))
        self._bodies: dict[str, bytes] = {}
        for caller in callers:
            stored = caller.ask("upload", "POST", "/v1/datasets?format=npz", file.getvalue())
            spec = {"data": {"dataset_id": stored["id"]}, "penalty": "lasso", "loss": "logistic"}
            self._bodies[caller.tenant] = orjson.dumps(spec | {"validation": {"folds": folds}})
        reference = callers[0].ask("long fit", "POST", "/v1/fit", self._bodies[callers[0].tenant])
        self._expected = np.array(reference["coefficients"])
        self.seconds_alone: float = reference["diagnostics"]["seconds"]

    def step(self, caller: Caller) -> None:
        key = uuid.uuid4().hex
        submitted = Submitted(caller.tenant, key, self.submit(caller, key)["id"])
        self.submitted.append(submitted)
        # Bounded, so that a job which is stuck is a fault and not a hang.
        for _ in range(20):
            job = caller.ask("poll", "GET", f"/v1/jobs/{submitted.id}?wait=30")
            if job["status"] not in ("queued", "running"):
                break
        self.check(job)
        submitted.finished_at = job["finished_at"]

    def submit(self, caller: Caller, key: str) -> Any:
        return caller.ask("submit", "POST", "/v1/jobs", self._bodies[caller.tenant], key)

    def check(self, job: Any) -> None:
        if job["status"] != "succeeded":
            raise BenchmarkError(f"Job {job['id']} is {job['status']}: {job.get('error')}")
        _compare(job["result"], self._expected)


def _regression(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    return x, x[:, :5].sum(axis=1) + 2 * random.normal(size=rows)


def _compare(result: Any, expected: np.ndarray) -> None:
    if not np.abs(result["coefficients"] - expected).max() < 1e-4:
        raise BenchmarkError("A fit has the wrong coefficients.")
