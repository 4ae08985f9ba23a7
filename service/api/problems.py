"""Errors as HTTP replies."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from service.errors import ServiceError, invalid_input
from service.schemas.problem import Problem

PROBLEM_JSON = "application/problem+json"

_HEADERS_OF_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "2"},
}


def problem_response(error: ServiceError) -> Response:
    problem = Problem.of(error)
    content = problem.model_dump_json(exclude_none=True)
    return Response(content, problem.status, _HEADERS_OF_STATUS.get(problem.status), PROBLEM_JSON)


def replace_default_errors(app: FastAPI) -> None:
    """FastAPI's own are not problem documents, and its 422 echoes the input."""

    @app.exception_handler(RequestValidationError)
    async def invalid_parameters(_: Request, invalid: RequestValidationError) -> Response:
        # Each location starts with "query", "path" or "header".
        return problem_response(invalid_input({**error, "loc": error["loc"][1:]} for error in invalid.errors()))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        if error.status_code != 405:
            return problem_response(ServiceError("not_found", "There is no such path. See /docs."))
        response = problem_response(ServiceError("method_not_allowed", "The path does not take this method."))
        response.headers["Allow"] = _allowed_methods(app, request.scope["path"])
        return response


def _allowed_methods(app: FastAPI, path: str) -> str:
    """The router would name only those of the first route that matches."""
    for template, operations in app.openapi()["paths"].items():
        if compile_path(template)[0].match(path):
            return ", ".join(operations).upper()
    return "GET"
