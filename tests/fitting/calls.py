"""Calls the functions behind /v1/fit and /v1/predict in this process, with JSON in and out."""

import json

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import sparse

import service.work.fit
import service.work.predict
from service.work.context import Context
from solvers.errors import ProblemError

NO_VALIDATION = {"method": "none"}


def encode(request):
    return json.dumps(request, default=lambda array: array.tolist()).encode()


def decode(reply):
    def no_nulls(fields):
        assert None not in fields.values(), "an undefined figure must be absent"
        return fields

    return json.loads(reply, object_hook=no_nulls, parse_constant=lambda word: pytest.fail(f"the reply holds {word}"))


def fit(data, *, context=None, **options):
    """`lambda_` stands for `lambda`."""
    request = {"data": data, **{name.removesuffix("_"): value for name, value in options.items()}}
    return decode(service.work.fit.run(encode(request), context or Context()))


def solve(data, **options):
    """A fit with no validation, to a tight tolerance."""
    return fit(data, **{"validation": NO_VALIDATION, "solver": {"tolerance": 1e-11}, **options})


def predict(model, data):
    return decode(service.work.predict.run(encode({"model": model, "data": data}), Context()))


def refusal(call, *arguments, **options):
    """The error, of the two kinds that become a 422, as a ProblemError."""
    with pytest.raises((ProblemError, ValidationError)) as caught:
        call(*arguments, **options)
    if isinstance(caught.value, ProblemError):
        return caught.value
    first = caught.value.errors()[0]
    return ProblemError(".".join(map(str, first["loc"])), first["msg"])


def warning_codes(result):
    return {warning["code"] for warning in result.get("warnings", [])}


def along_path(result, name):
    return np.array([point[name] for point in result["path"]])


def model_of(result):
    """Intercepts and coefficients, with a row per output."""
    if "coefficient_matrix" in result:
        return np.array(result["intercepts"]), np.array(result["coefficient_matrix"])
    return np.array([result["intercept"]]), np.array([result["coefficients"]])


def path_models(result):
    """`model_of` for each point of a returned path."""
    for point in result["path"]:
        coefficients = np.zeros_like(model_of(result)[1])
        coefficients.flat[point["indices"]] = point["values"]
        yield np.array(point.get("intercepts") or [point["intercept"]]), coefficients


def as_sparse(data):
    x = sparse.csr_array(data["x"])
    x_sparse = {"columns": x.shape[1], "indptr": x.indptr, "indices": x.indices, "values": x.data}
    return {"x_sparse": x_sparse, **{name: value for name, value in data.items() if name != "x"}}


def take_rows(data, rows):
    return {name: np.asarray(values)[rows] for name, values in data.items()}
