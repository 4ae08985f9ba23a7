"""A caller that keeps its connection, retries as a careful client would, and notes every call."""

import time
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any

import orjson

from benchmarks.load.target import Target
from benchmarks.server import BenchmarkError

# In place of a status, when the connection broke.
BROKEN = 0
_PATIENCE_SECONDS = 180
_PAUSE_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Call:
    kind: str
    started: float
    ended: float
    status: int
    code: str | None

    @property
    def has_failed(self) -> bool:
        return self.status == BROKEN or self.status >= 500


class Caller:
    def __init__(self, target: Target, tenant: str) -> None:
        self.tenant = tenant
        self.calls: list[Call] = []
        self._target = target
        self._server = target.server
        self._connection = self._connect()

    def close(self) -> None:
        self._connection.close()

    def ask(self, kind: str, method: str, path: str, body: bytes | None = None, key: str | None = None) -> Any:
        """The reply, after as many tries as it takes. Raises on a refusal."""
        headers = {"Authorization": f"Bearer {self.tenant}"} | ({"Idempotency-Key": key} if key else {})
        deadline = time.monotonic() + _PATIENCE_SECONDS
        is_repeat = False
        while self._target.listening.wait(deadline - time.monotonic()) and time.monotonic() < deadline:
            started = time.monotonic()
            status, content = self._exchange(method, path, body, headers)
            ended = time.monotonic()
            reply = orjson.loads(content) if content else None
            call = Call(kind, started, ended, status, reply["code"] if status >= 400 else None)
            self.calls.append(call)
            if call.has_failed or status == 429:
                is_repeat = True
                time.sleep(_PAUSE_SECONDS)
            # A deletion whose reply was lost may have gone through.
            elif status < 400 or (is_repeat and (method, status) == ("DELETE", 404)):
                return reply
            else:
                raise BenchmarkError(f"{method} {path} gave {status}: {reply['detail']}")
        raise BenchmarkError(f"{method} {path} had no answer in {_PATIENCE_SECONDS} s.")

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        if self._server is not self._target.server:
            self.close()
            self._server = self._target.server
            self._connection = self._connect()
        try:
            self._connection.request(method, path, body, headers)
            reply = self._connection.getresponse()
            return reply.status, reply.read()
        except (OSError, HTTPException):
            self.close()
            return BROKEN, b""

    def _connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self._server.port, timeout=_PATIENCE_SECONDS)
