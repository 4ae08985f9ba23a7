"""The ASGI application."""

from functools import cache, partial
from importlib.metadata import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from service.api.guard import DOCS_ASSETS, Guard
from service.api.observer import Observer
from service.api.openapi import describe
from service.api.parts import Parts
from service.api.problems import replace_default_errors
from service.api.routes import datasets, fits, jobs, monitoring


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
    for routes in (fits, datasets, jobs, monitoring):
        routes.add_to(app, parts)
    replace_default_errors(app)
    app.add_middleware(Guard, parts.keyring)
    app.add_middleware(Observer, parts.metrics)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app
