"""Changes to the data that must leave the model as it was."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.fitting.calls import along_path, fit, model_of, solve, take_rows
from tests.fitting.samples import sample, shuffled_folds

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@st.composite
def problems(draw):
    """Data, options under which its solution is unique, and a source of random changes."""
    seed = draw(st.integers(0, 2**32 - 1))
    data = sample(draw(st.integers(12, 40)), draw(st.integers(1, 50)), seed=seed, offset=draw(st.booleans()))
    options = {"penalty": draw(st.sampled_from(["ridge", "lasso", "elastic_net"])), "lambda_": draw(st.floats(0.01, 2))}
    return data, options, np.random.default_rng(seed)


def assert_same_model(result, intercept, coefficients):
    assert_allclose(result["coefficients"], coefficients, atol=1e-4)
    assert result["intercept"] == pytest.approx(intercept, abs=1e-3)


@seeded
@given(problems(), st.booleans(), st.floats(1e-6, 1e6))
def test_weights_equal_repeated_rows(problem, standardize, unit):
    data, options, random = problem
    counts = np.r_[np.ones(5, int), random.integers(0, 4, len(data["y"]) - 5)]
    repeated = solve(take_rows(data, np.repeat(np.arange(len(counts)), counts)), standardize=standardize, **options)
    weighted = solve(data | {"weights": unit * counts}, standardize=standardize, **options)
    assert_same_model(weighted, repeated["intercept"], repeated["coefficients"])


@seeded
@given(problems())
def test_the_units_and_origins_of_columns_do_not_matter(problem):
    data, options, random = problem
    count = data["x"].shape[1]
    units, origins = random.choice([-1, 1], count) * 10 ** random.uniform(-8, 8, count), random.normal(0, 1e4, count)
    intercepts, coefficients = model_of(solve(data | {"x": (data["x"] + origins) * units}, **options))
    restored = coefficients[0] * units
    assert_same_model(solve(data, **options), intercepts[0] + restored @ origins, restored)


@seeded
@given(problems(), st.floats(-8, 8), st.floats(-1e4, 1e4))
def test_the_lasso_follows_the_units_and_origin_of_the_target(problem, exponent, origin):
    data, options, _ = problem
    data, unit = {"x": data["x"], "y": data["y"]}, 10**exponent
    moved = solve(data | {"y": (data["y"] + origin) * unit}, penalty="lasso", lambda_=options["lambda_"] * unit)
    plain = solve(data, penalty="lasso", lambda_=options["lambda_"])
    assert_same_model(plain, moved["intercept"] / unit - origin, np.array(moved["coefficients"]) / unit)


@seeded
@given(problems())
def test_the_order_of_rows_and_columns_does_not_matter(problem):
    data, options, random = problem
    rows, columns = (random.permutation(count) for count in data["x"].shape)
    factors, plain = random.uniform(0.2, 3, len(columns)), take_rows(data, rows)
    expected = solve(data, penalty_factors=factors, **options)
    result = solve(plain | {"x": plain["x"][:, columns]}, penalty_factors=factors[columns], **options)
    assert_same_model(result, expected["intercept"], np.array(expected["coefficients"])[columns])


@seeded
@given(problems())
def test_weights_equal_repeated_rows_under_validation(problem):
    data, options, random = problem
    counts, folds = random.integers(1, 4, len(data["y"])), shuffled_folds(len(data["y"]), 4)
    copies = np.repeat(np.arange(len(counts)), counts)
    options = {"penalty": options["penalty"], "lambdas": [2, 0.7, 0.2, 0.05]}
    weighted = fit(data | {"weights": counts}, validation={"fold_ids": folds}, **options)
    repeated = fit(take_rows(data, copies), validation={"fold_ids": folds[copies]}, **options)
    assert_allclose(along_path(weighted, "validation_error"), along_path(repeated, "validation_error"), rtol=1e-3)
    assert weighted["held_out"]["error"] == pytest.approx(repeated["held_out"]["error"], rel=1e-3)
