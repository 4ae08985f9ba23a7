"""Prediction from a result's `model`, which comes back as untrusted text."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from solvers.errors import ProblemError
from tests.fitting.calls import predict, refusal, solve
from tests.fitting.samples import sample

NEW = sample(7, seed=1, offset=True)


@pytest.fixture(scope="module")
def model():
    return solve(sample(), penalty="lasso", lambda_=0.1)["model"]


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "none"},
        {"penalty": "ridge", "lambda_": 0.1, "fit_intercept": False},
        {"penalty": "lasso", "lambda_": 0.3, "relax": True},
        {"penalty": "lasso", "lambda_": 100},
    ],
    ids=str,
)
def test_predictions_follow_the_coefficients(options):
    result = solve(sample(offset=True), **options)
    predictions = predict(result["model"], {"x": NEW["x"], "offset": NEW["offset"]})["predictions"]
    assert_allclose(predictions, result["intercept"] + NEW["offset"] + NEW["x"] @ result["coefficients"], rtol=1e-12)


def test_the_wrong_number_of_columns_is_named(model):
    assert refusal(predict, model, {"x": NEW["x"][:, 1:]}).field == "data.x"


def test_predictions_that_overflow_are_refused():
    steep = solve({"x": [[0], [1], [2]], "y": [0, 1e100, 2e100]}, penalty="none")["model"]
    assert refusal(predict, steep, {"x": [[1e300]]}).field.startswith("data")


@pytest.mark.parametrize(
    "text", ["", "model", "{}", "e30=", "\u00e9\u0000", "A" * 10_000], ids=lambda text: ascii(text[:8])
)
def test_text_that_is_no_model_is_refused(text):
    assert refusal(predict, text, {"x": NEW["x"]}).field.startswith("model")


def test_a_model_that_was_cut_short_is_refused(model):
    for length in np.linspace(1, len(model) - 4, 30, dtype=int):
        assert refusal(predict, model[:length], {"x": NEW["x"]}).field.startswith("model")


def test_a_model_with_a_changed_character_is_refused_or_is_still_a_model(model):
    refused = 0
    for position in range(len(model)):
        damaged = model[:position] + ("3" if model[position] != "3" else "4") + model[position + 1 :]
        try:
            assert len(predict(damaged, {"x": NEW["x"]})["predictions"]) == 7
        except ProblemError:
            refused += 1
    assert refused > len(model) / 2
