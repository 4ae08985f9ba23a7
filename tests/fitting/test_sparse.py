"""Sparse input gives the model that the same numbers give when dense."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from tests.fitting.calls import along_path, as_sparse, fit, model_of, predict, solve, warning_codes
from tests.fitting.reference import assert_optimal
from tests.fitting.samples import LOSSES, sample, with_column


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    columns=st.integers(3, 50),
    density=st.floats(0.05, 0.6),
    penalty=st.sampled_from(["ridge", "lasso", "elastic_net"]),
    weights=st.booleans(),
    standardize=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_sparse_equals_dense(loss, seed, columns, density, weights, **options):
    data = sample(40, columns, loss, seed=seed, density=density, weights=weights)
    dense, result = (
        solve(each, lambda_=0.05, solver={}, **LOSSES[loss], **options) for each in (data, as_sparse(data))
    )
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["objective"] == pytest.approx(dense["diagnostics"]["objective"], rel=1e-6, abs=1e-7)
    # The lasso's coefficients need not be unique.
    if options["penalty"] != "lasso":
        assert_allclose(model_of(result)[1], model_of(dense)[1], atol=5e-3)


@pytest.mark.parametrize("loss", ["squared", "logistic", "absolute"])
def test_sparse_data_with_no_penalty_reaches_the_optimum(loss):
    assert_optimal(sample(120, 5, loss, density=0.5, weights=True), sparse=True, loss=loss, penalty="none")


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", ["ridge", "elastic_net"])
@pytest.mark.parametrize("columns", [10, 90])
def test_sparse_validation_equals_dense(loss, penalty, columns):
    data = sample(60, columns, loss, density=0.15, weights=True)
    options = {"loss": loss, "penalty": penalty, "lambdas": [1, 0.2, 0.05], "validation": {"folds": 4}}
    dense, result = fit(data, **options), fit(as_sparse(data), **options)
    assert_allclose(along_path(result, "validation_error"), along_path(dense, "validation_error"), rtol=2e-3)
    assert result["held_out"]["error"] == pytest.approx(dense["held_out"]["error"], rel=2e-3)


def test_empty_and_constant_columns_get_zero():
    data = with_column(with_column(sample(density=0.3, weights=True), 0.0), 0.1)
    result = solve(as_sparse(data), penalty="ridge", lambda_=0.01)
    assert result["coefficients"][-2:] == [0, 0]
    assert "constant_column" in warning_codes(result)


def test_a_model_predicts_the_same_from_either_form():
    data = sample(density=0.3)
    model, new = solve(as_sparse(data), penalty="lasso", lambda_=0.1)["model"], {"x": data["x"]}
    assert_allclose(predict(model, as_sparse(new))["predictions"], predict(model, new)["predictions"])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sparse_data_is_never_made_dense(loss):
    random = np.random.default_rng(0)
    x = sparse.random_array((4000, 20_000), density=5e-4, rng=random, format="csr")
    data, options = as_sparse({"x": x, "y": random.integers(0, 2, 4000)}), {"loss": loss, "penalty": "lasso"}
    options["lambda_"] = 0.7 * solve(data, path_length=1, **options)["lambda"]
    tracemalloc.start()
    try:
        result = fit(data, validation={"folds": 2}, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result["diagnostics"]["nonzero"] > 0
    assert peak < 4000 * 20_000
