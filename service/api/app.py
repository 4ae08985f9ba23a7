"""The ASGI application."""

from collections.abc import Callable, Coroutine
from functools import cache, partial
from importlib.metadata import metadata
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from service.api.guard import DOCS_ASSETS, Guard
from service.api.observer import Observer
from service.api.openapi import describe
from service.api.parts import Parts
from service.api.problems import replace_default_errors
from service.api.routes import datasets, fits, jobs, monitoring


class _Route(APIRoute):
    """Calls an endpoint that takes only the request directly, which spares a small fit FastAPI's resolver."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if get_type_hints(self.endpoint) == {"request": Request, "return": Response}:
            return self.endpoint
        return super().get_route_handler()


def create_app(parts: Parts) -> FastAPI:
    package = metadata("regfit")
    app = FastAPIOffline(
        title="regfit",
        version=package["Version"],
        description=package["Summary"],
        redoc_url=None,
        static_url=DOCS_ASSETS,
        # Swagger UI would otherwise send the document's address to a public validator.
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.router.route_class = _Route
    for routes in (fits, datasets, jobs, monitoring):
        routes.add_to(app, parts)
    replace_default_errors(app)
    app.add_middleware(Guard, parts.keyring)
    app.add_middleware(Observer, parts.metrics)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app
