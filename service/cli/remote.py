"""A service, called over HTTP. A fit is a job, so it outlasts a restart of the service."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from service.cli.failure import Code, CommandError, tell
from service.cli.options import Json

_POLL_SECONDS = 0.25
# For a service that is busy, starting or restarting.
_PATIENCE_SECONDS, _RETRY_SECONDS = 60, 1
# A reply may wait for a worker, and then for a large file to be read.
_TIMEOUT = httpx.Timeout(900, connect=10)
_JSON = {"Content-Type": "application/json"}


class Remote:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._has_answered = False

    def upload(self, path: Path, options: dict[str, str]) -> Json:
        return _object(self._call("POST", "/v1/datasets", file=path, params=options))

    def fit(self, request: Json, on_progress: Callable[[float], None]) -> Json:
        headers = _JSON | {"Idempotency-Key": uuid.uuid4().hex}
        submit = partial(self._call, "POST", "/v1/jobs", content=json.dumps(request), headers=headers)
        job = None
        try:
            job = _object(submit())
            tell(f"Job {job['id']}")
            while job["status"] in ("queued", "running"):
                on_progress(job["progress"])
                job = _object(self._call("GET", _path(job["id"]), params={"wait": _POLL_SECONDS}))
        except KeyboardInterrupt:
            tell("Cancelling the job. Another Ctrl-C leaves it running.")
            # With no reply yet, the service may have the job all the same. The key finds it.
            job = job or _object(submit(patience=0))
            self._call("POST", f"{_path(job['id'])}/cancel", patience=0)
            raise
        self._job_id = job["id"]
        return _result(job)

    def result_of(self, job_id: str) -> Json:
        return _result(_object(self._call("GET", _path(job_id))))

    def report(self) -> bytes:
        return self._call("GET", f"{_path(self._job_id)}/report").content

    def predict(self, request: Json) -> Json:
        return _object(self._call("POST", "/v1/predict", content=json.dumps(request), headers=_JSON))

    def _call(
        self, method: str, path: str, file: Path | None = None, patience: float = _PATIENCE_SECONDS, **options: Any
    ) -> httpx.Response:
        """Every call here is safe to repeat."""
        deadline = time.monotonic() + patience
        while True:
            try:
                reply = self._send(method, path, file, options)
            except httpx.RequestError as error:
                # A service that has never answered is more likely a wrong address than a restart.
                if not self._has_answered or time.monotonic() > deadline:
                    raise CommandError(Code.UNAVAILABLE, f"The service cannot be reached: {error}") from None
            else:
                self._has_answered = True
                if reply.is_success:
                    return reply
                if reply.status_code not in (429, 502, 503, 504) or time.monotonic() > deadline:
                    raise _refusal(reply)
            time.sleep(_RETRY_SECONDS)

    def _send(self, method: str, path: str, file: Path | None, options: Json) -> httpx.Response:
        if file is None:
            return self._client.request(method, path, **options)
        with file.open("rb") as content:
            return self._client.request(method, path, content=content, **options)


@contextmanager
def connect(url: str, key: str | None) -> Iterator[Remote]:
    key = (key or "").strip()
    # httpx's own complaint would quote the key.
    if not key.isprintable():
        raise CommandError(Code.BAD_INPUT, "The key has a line break or a control character in it.")
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise CommandError(Code.BAD_INPUT, "--url takes an address such as http://127.0.0.1:8000.")
    headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
    with httpx.Client(base_url=address, headers=headers, timeout=_TIMEOUT) as client:
        yield Remote(client)


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _object(reply: httpx.Response) -> Json:
    if not reply.headers.get("content-type", "").startswith("application/json"):
        raise _refusal(reply)
    return dict(reply.json())


def _refusal(reply: httpx.Response) -> CommandError:
    with suppress(ValueError, KeyError, TypeError):
        if (problem := reply.json())["code"] != "not_found":
            return CommandError.of(problem)
    message = f"The reply ({reply.status_code} {reply.reason_phrase}) is not one of regfit's. Check --url."
    return CommandError(Code.UNAVAILABLE, message)


def _result(job: Json) -> Json:
    if "error" in job:
        raise CommandError.of(job["error"])
    if "result" not in job:
        raise CommandError(Code.FAILED, f"The job is {job['status']}, so it has no result.")
    return dict(job["result"])
