"""What orchestrators and Prometheus poll. None of it needs a key."""

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from service.api.openapi import problems
from service.api.parts import Parts
from service.errors import ServiceError
from service.schemas.health import Health


def add_to(app: FastAPI, parts: Parts) -> None:
    @app.get("/healthz", tags=["monitoring"])
    async def check_health() -> Health:
        """200 as long as the service answers."""
        return Health(status="ok")

    @app.get("/readyz", tags=["monitoring"], responses=problems(503))
    async def check_readiness() -> Health:
        """200 once the workers are warm."""
        if reason := parts.engine.why_not_ready or parts.runner.why_not_ready:
            raise ServiceError("not_ready", reason)
        return Health(status="ok")

    @app.get("/metrics", tags=["monitoring"], response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """Requests, queues, fit times and worker restarts, for Prometheus."""
        for status, count in (await parts.jobs.counts()).items():
            parts.metrics.jobs.labels(status).set(count)
        return Response(generate_latest(parts.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
