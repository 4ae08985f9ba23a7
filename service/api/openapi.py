"""The OpenAPI document, in the form that client generators accept."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.api.guard import PUBLIC_PATHS
from service.api.problems import PROBLEM_JSON
from service.schemas.fit import FitSpec
from service.schemas.predict import PredictRequest
from service.schemas.problem import Problem

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
# No route's signature mentions these, because workers parse the bodies.
_UNDECLARED_MODELS: list[type[BaseModel]] = [FitSpec, PredictRequest, Problem]
_FORMAT_OF_TYPE = {"number": "double", "integer": "int64"}
_PROBLEMS = {
    401: "The key is missing or wrong.",
    403: "The service has no keys, and Host or Origin is not localhost.",
    404: "The caller has no such dataset or job.",
    408: "The body stopped arriving.",
    409: "It conflicts with a stored job.",
    413: "The body is over its limit.",
    422: "The input is wrong or over a limit; `errors` names the fields.",
    429: "The service is busy; `Retry-After` says when to come back.",
    500: "The worker died, or the service failed.",
    503: "The service is starting or shutting down, or cannot reach its database or workers.",
    507: "The service's disk is full.",
}


def _reference(model: type[BaseModel]) -> Json:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def problems(*statuses: int) -> dict[int | str, Json]:
    """For a route's `responses`."""
    content = {PROBLEM_JSON: {"schema": _reference(Problem)}}
    return {status: {"description": _PROBLEMS[status], "content": content} for status in statuses}


# Of any operation that sends its body to a worker.
WORK_PROBLEMS = problems(408, 413, 422, 429, 500, 503, 507)


def json_body(model: type[BaseModel], examples: Json) -> Json:
    """For the `openapi_extra` of a route that leaves its body unparsed."""
    media = {"schema": _reference(model), "examples": examples}
    return {"requestBody": {"required": True, "content": {"application/json": media}}}


def file_body() -> Json:
    media = {"schema": {"type": "string", "format": "binary"}}
    return {"requestBody": {"required": True, "content": {"application/octet-stream": media}}}


def describe(app: FastAPI) -> Json:
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    _, undeclared = models_json_schema([(model, "validation") for model in _UNDECLARED_MODELS], ref_template=_REFERENCE)
    schemas = document["components"]["schemas"] | undeclared["$defs"]
    document["components"] = {
        "schemas": {name: _plain(schemas[name]) for name in sorted(schemas)},
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for parameter in operation.get("parameters", []):
                parameter["schema"] = _plain(parameter["schema"])
            if path not in PUBLIC_PATHS:
                # The empty choice is for a service on loopback, which may have no keys.
                operation["security"] = [{"key": []}, {}]
                operation["responses"] |= {str(status): reply for status, reply in problems(401, 403).items()}
            operation["responses"] = dict(sorted(operation["responses"].items()))
    return document


def _plain(schema: Json) -> Json:
    """Optional means absent rather than null, and every number says how wide it is."""
    schema = {key: value for key, value in schema.items() if key != "title" and value is not None}
    if "anyOf" in schema:
        choices = [_plain(choice) for choice in schema.pop("anyOf") if choice != {"type": "null"}]
        schema = (choices[0] if len(choices) == 1 else {"anyOf": choices}) | schema
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("type") in _FORMAT_OF_TYPE:
        schema.setdefault("format", _FORMAT_OF_TYPE[schema["type"]])
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _plain(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: _plain(field) for name, field in schema["properties"].items()}
    return schema
