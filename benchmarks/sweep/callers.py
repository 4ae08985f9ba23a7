"""The ways that a request can be made, each of them timed."""

import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from benchmarks.server import BenchmarkError, Server
from service.cli.failure import Code
from service.work import fit, predict
from service.work.context import Context
from solvers.errors import ProblemError
from solvers.monitor import Monitor

Json = dict[str, Any]


class RefusedError(Exception):
    """The service said what is wrong with the request, as it should for a problem that has no solution."""


class OutOfTimeError(Exception):
    pass


class Caller(ABC):
    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit

    @abstractmethod
    def fit(self, request: Json) -> tuple[float, Json]: ...

    @abstractmethod
    def predict(self, request: Json) -> float: ...

    def _limited(self, request: Json) -> bytes:
        return encoded({**request, "solver": {"time_limit": self.time_limit}})


class InProcess(Caller):
    """Counts CPU time, which other work on the machine hardly disturbs."""

    def fit(self, request: Json) -> tuple[float, Json]:
        return self._timed(fit.run, request)

    def predict(self, request: Json) -> float:
        return self._timed(predict.run, request)[0]

    def _timed(self, run: Callable[[bytes, Context], bytes], request: Json) -> tuple[float, Json]:
        body, start = encoded(request), time.process_time()
        try:
            reply = run(body, Context(monitor=_CpuLimit(start + self.time_limit)))
        except (ProblemError, ValidationError) as error:
            raise RefusedError(str(error)) from error
        return time.process_time() - start, orjson.loads(reply)


class _CpuLimit(Monitor):
    def __init__(self, deadline: float) -> None:
        self._deadline, self._next_look = deadline, 0.0

    def checkpoint(self) -> None:
        # The CPU clock is slow to read.
        if (now := time.monotonic()) > self._next_look:
            self._next_look = now + 0.05
            if time.process_time() > self._deadline:
                raise OutOfTimeError


class OverHttp(Caller):
    def __init__(self, time_limit: float, server: Server) -> None:
        super().__init__(time_limit)
        self._server = server

    def fit(self, request: Json) -> tuple[float, Json]:
        return self._post("/v1/fit", self._limited(request))

    def predict(self, request: Json) -> float:
        return self._post("/v1/predict", encoded(request))[0]

    def _post(self, path: str, body: bytes) -> tuple[float, Json]:
        seconds, status, reply = post(self._server, path, body)
        if status >= 400:
            raise _failure(status, reply)
        return seconds, reply


class AsJob(OverHttp):
    def fit(self, request: Json) -> tuple[float, Json]:
        seconds, job = self._post("/v1/jobs", self._limited(request))
        while job["status"] in ("queued", "running"):
            waited, job = self._server.call("GET", f"/v1/jobs/{job['id']}?wait=30")
            seconds += waited
        self._server.call("DELETE", f"/v1/jobs/{job['id']}")
        if "result" not in job:
            raise _failure(job["error"]["status"], job["error"])
        return seconds, job["result"]


class OnCommandLine(InProcess):
    """Each fit is a new process, so its time includes the start. Predictions are made in this one."""

    def fit(self, request: Json) -> tuple[float, Json]:
        with tempfile.NamedTemporaryFile(suffix=".json") as spec:
            Path(spec.name).write_bytes(self._limited(request))
            command = [str(Path(sys.executable).with_name("regfit")), "fit", "--spec", spec.name, "--json"]
            start = time.perf_counter()
            run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.stdout:
            return time.perf_counter() - start, orjson.loads(run.stdout)
        if "solver.time_limit" in run.stderr:
            raise OutOfTimeError
        raise (RefusedError if run.returncode == Code.BAD_INPUT else BenchmarkError)(run.stderr)


def encoded(request: Json) -> bytes:
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def post(server: Server, path: str, body: bytes, length: int | None = None) -> tuple[float, int, Json]:
    """The seconds, the status and the reply. `length` is what to announce, if that is more than is sent."""
    kind = "application/octet-stream" if "format=" in path else "application/json"
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        start = time.perf_counter()
        connection.request("POST", path, body, {"Content-Type": kind, "Content-Length": str(length or len(body))})
        reply = connection.getresponse()
        content = reply.read()
        return time.perf_counter() - start, reply.status, orjson.loads(content)


def message_of(problem: Json) -> str:
    return " ".join(error["message"] for error in problem.get("errors", [])) or problem["detail"]


def _failure(status: int, problem: Json) -> Exception:
    if problem["code"] == "time_limit_exceeded":
        return OutOfTimeError()
    return (RefusedError if status == 422 else BenchmarkError)(message_of(problem))
