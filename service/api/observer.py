"""Gives each request an id, an answer whatever is raised, a log line and its metrics."""

import asyncio
import logging
import os
import re
import time

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.problems import problem_response
from service.errors import ServiceError, explain
from service.logs import log, request_id
from service.metrics import Metrics

_USABLE_ID = re.compile(r"[A-Za-z0-9._-]{1,128}")
# What nginx logs for a caller who left before the reply.
_HUNG_UP = 499
_PROBES = {"check_health", "check_readiness", "get_metrics"}


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        offered = Headers(scope=scope).get("x-request-id", "")
        id = offered if _USABLE_ID.fullmatch(offered) else os.urandom(12).hex()
        token = request_id.set(id)
        status: int | None = None
        error: ServiceError | None = None

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # The server cancels a request only when the time to drain is up.
            error = ServiceError("shutting_down", "The service is shutting down. Send the request again.")
        except Exception as raised:
            error = explain(raised)
        if error is not None and status is None:
            await problem_response(error)(scope, receive, send_with_id)
        self._record(scope, status or _HUNG_UP, error, time.perf_counter() - started)
        request_id.reset(token)

    def _record(self, scope: Scope, status: int, error: ServiceError | None, seconds: float) -> None:
        # Never the path or the query, which hold the caller's text.
        operation = getattr(scope.get("route"), "name", "other")
        self._metrics.requests.labels(operation, status).inc()
        self._metrics.request_seconds.labels(operation).observe(seconds)
        log(
            "request",
            logging.DEBUG if operation in _PROBES else logging.ERROR if status >= 500 else logging.INFO,
            operation=operation,
            status=status,
            seconds=round(seconds, 6),
            tenant=scope.get("tenant"),
            code=error and error.code,
            trace=error and error.trace,
        )
