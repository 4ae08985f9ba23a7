"""A real server on loopback, and timed calls to it."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import orjson

ROOT = Path(__file__).parent.parent
START_TIMEOUT = 600
CALL_TIMEOUT = 120


class BenchmarkError(Exception):
    """A side could not be measured."""


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def call(self, method: str, path: str, body: bytes | None = None) -> tuple[float, Any]:
        """The seconds from sending the first byte to reading the last, and the reply."""
        headers = {"Content-Type": "application/octet-stream" if "format=" in path else "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=CALL_TIMEOUT)) as connection:
            connection.connect()
            start = time.perf_counter()
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            content = reply.read()
            seconds = time.perf_counter() - start
        if reply.status >= 400:
            raise BenchmarkError(f"{method} {path} gave {reply.status}: {content[:300].decode(errors='replace')}")
        return seconds, orjson.loads(content) if content else None


@contextmanager
def regfit_server(**variables: str) -> Iterator[Server]:
    """`regfit serve` with its default settings, once it is ready."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(Path(sys.executable).with_name("regfit")), "serve", "--data-dir", folder]
        with _serving(command, variables) as server:
            yield server


@contextmanager
def plain_server() -> Iterator[Server]:
    """The FastAPI and scikit-learn endpoint that one would write without regfit."""
    with _serving([sys.executable, "-m", "uvicorn", "benchmarks.peers.endpoint:app", "--no-access-log"], {}) as server:
        yield server


@contextmanager
def _serving(command: list[str], variables: dict[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("REGFIT_")}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--port", str(port)], cwd=ROOT, env=inherited | variables, stdout=log, stderr=log
        )
        try:
            server = Server(process.pid, port)
            deadline = time.monotonic() + START_TIMEOUT
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"The server did not start: {Path(log.name).read_text()[-2000:]}")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            process.wait()


def _is_ready(server: Server) -> bool:
    try:
        server.call("GET", "/readyz")
    except (OSError, BenchmarkError):
        return False
    return True
