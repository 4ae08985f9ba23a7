"""What is particular to the robust losses and the hinge."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fitting.brute_force import ridge
from tests.fitting.calls import NO_VALIDATION, along_path, as_sparse, fit, path_models, refusal, solve, take_rows
from tests.fitting.reference import Reference, assert_optimal
from tests.fitting.samples import sample, with_column


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
def test_a_quantile_fit_has_its_share_of_rows_below_it(quantile):
    data = sample(400, 3, "quantile")
    result = solve(data, loss="quantile", quantile=quantile, penalty="none")
    residuals = data["y"] - result["intercept"] - data["x"] @ result["coefficients"]
    assert np.mean(residuals < -1e-7) <= quantile <= np.mean(residuals < 1e-7)


@pytest.mark.parametrize("loss", ["absolute", "hinge"])
@pytest.mark.parametrize("options", [{"penalty": "none"}, {"penalty": "lasso", "lambda_": 0.02}], ids=str)
def test_data_full_of_ties_reaches_the_optimum(loss, options):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (120, 5)).astype(float)
    assert_optimal({"x": x, "y": np.maximum(x[:, 0], random.random(120) < 0.3)}, loss=loss, **options)


@pytest.mark.parametrize("loss", ["huber", "absolute", "hinge"])
def test_memory_is_linear_in_the_rows(loss):
    data, options = sample(5000, 3, loss), {"loss": loss, "penalty": "lasso", "lambda_": 0.01}
    solve(take_rows(data, slice(100)), **options)
    tracemalloc.start()
    try:
        solve(data, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000**2


def contaminated(rows, columns, count):
    """The first rows are far out in both the features and the target."""
    data = sample(rows, columns, correlation=0)
    data["x"][:count, 0] += 4 * data["x"][:, 0].std()
    data["y"][:count] -= 40
    return data


def test_the_default_huber_delta_follows_the_noise_and_not_the_outliers():
    data = sample(1000, 3)
    data["y"] = 7 * data["y"] + 1e4 * (np.arange(1000) < 20)
    result = solve(data, loss="huber", penalty="none")
    assert result["spec"]["huber_delta"] == pytest.approx(1.345 * 7, rel=0.15)


@pytest.mark.parametrize("options", [{"penalty": "none"}, {"penalty": "ridge", "lambda_": 0.1}], ids=str)
def test_trimmed_squares_equal_enumeration(options):
    data, strength = contaminated(12, 2, 2), options.get("lambda_", 0)

    def objective(outliers):
        kept = take_rows(data, np.delete(np.arange(12), outliers))
        intercept, w = ridge(kept, strength, fixed_scales=np.ones(2))
        return np.mean((kept["y"] - intercept - kept["x"] @ w) ** 2) + strength * w @ w

    best = min(combinations(range(12), 3), key=objective)
    result = solve(data, loss="trimmed", standardize=False, **options)
    assert result["outliers"] == list(best)
    assert result["diagnostics"]["objective"] == pytest.approx(objective(best))


@pytest.mark.parametrize("shape", [(100, 5), (60, 80)], ids=str)
def test_the_trimmed_lasso_discards_outliers_that_have_leverage(shape):
    data, options = contaminated(*shape, 8), {"loss": "trimmed", "trim": 0.2, "penalty": "lasso", "lambda_": 0.4}
    result = solve(data, **options)
    assert set(range(8)) <= set(result["outliers"])
    assert len(result["outliers"]) == shape[0] // 5
    assert result["coefficients"][0] > 0
    assert solve(data, **options)["outliers"] == result["outliers"]


def test_the_trimmed_lasso_chooses_its_own_lambda():
    result = fit(contaminated(80, 6, 8), loss="trimmed", penalty="lasso", path_length=8, validation={"folds": 3})
    assert set(range(8)) <= set(result["outliers"])
    assert np.sign(result["coefficients"][:2]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"loss": "quantile", "quantile": 1}, "quantile"),
        ({"loss": "absolute", "quantile": 0.3}, "quantile"),
        ({"loss": "huber", "huber_delta": 0}, "huber_delta"),
        ({"huber_delta": 1}, "huber_delta"),
        ({"loss": "trimmed", "trim": 1}, "trim"),
        ({"trim": 0.1}, "trim"),
        ({"positive_class": "a"}, "positive_class"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fit, sample(), penalty="lasso", **options).field == field


@pytest.mark.parametrize("loss", ["absolute", "quantile", "hinge"])
@pytest.mark.parametrize("factors", [[1, 1, 1, 1], [1, 0, 2, 1]], ids=str)
def test_with_tied_rows_the_grid_starts_at_the_last_null_model(loss, factors):
    data = sample(90, 4, loss, seed=2)
    data["y"] = data["y"] if loss == "hinge" else np.round(data["y"] / 2)
    options = {"loss": loss, "penalty": "lasso", "penalty_factors": factors}
    result = fit(data, path_length=3, return_path=True, validation=NO_VALIDATION, **options)
    top, null = result["path"][0]["lambda"], next(path_models(result))
    assert not (null[1] * factors).any()
    at_top, below = (Reference(data, lambda_=strength, **options) for strength in (top, 0.999 * top))
    assert at_top.value_at(*null) == pytest.approx(at_top.optimum(), abs=1e-8)
    assert below.value_at(*null) > below.optimum() + 1e-8


@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_a_path_on_many_rows_agrees_with_certified_fits(loss):
    data, options = sample(4000, 4, loss, weights=True), {"loss": loss, "penalty": "elastic_net"}
    result = fit(data, path_length=30, return_path=True, validation=NO_VALIDATION, **options)
    for strength, model in list(zip(along_path(result, "lambda"), path_models(result), strict=True))[3::8]:
        alone = solve(data, lambda_=strength, **options)["diagnostics"]
        assert alone["converged"]
        value = Reference(data, lambda_=strength, **options).value_at(*model)
        assert value == pytest.approx(alone["objective"], rel=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "absolute", "huber"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net"])
def test_data_that_stays_sparse_gives_the_dense_optimum(loss, penalty):
    random = np.random.default_rng(0)
    x = random.random((400, 800)) * (random.random((400, 800)) < 0.02)
    y = x[:, :40].sum(axis=1) + 0.2 * random.normal(size=400)
    data = {"x": x, "y": (y > 0.3).astype(int) if loss == "hinge" else y}
    options = {"loss": loss, "penalty": penalty} | ({"huber_delta": 0.2} if loss == "huber" else {})
    result = solve(as_sparse(data), lambdas=[0.1, 0.05], return_path=True, **options)
    expected = [solve(data, lambda_=strength, **options)["diagnostics"]["objective"] for strength in (0.1, 0.05)]
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["objective"] == pytest.approx(expected[1], rel=1e-9)
    first = Reference(data, lambda_=0.1, **options).value_at(*next(path_models(result)))
    assert first == pytest.approx(expected[0], rel=1e-6)


@pytest.mark.parametrize("loss", ["absolute", "huber", "trimmed"])
def test_how_far_out_an_outlier_lies_changes_nothing(loss):
    data = sample(80, 4)
    near, far = (
        fit(data | {"y": np.r_[size, data["y"][1:]]}, loss=loss, penalty="lasso", lambda_=0.05) for size in (1e3, 1e12)
    )
    assert_allclose(far["coefficients"], near["coefficients"], atol=1e-6)


@pytest.mark.parametrize("loss", ["absolute", "huber", "trimmed", "hinge"])
def test_with_no_penalty_twin_columns_share_their_coefficient(loss):
    data = sample(80, 3, loss)
    coefficients = solve(with_column(data, data["x"][:, 0]), loss=loss, penalty="none")["coefficients"]
    assert coefficients[0] == pytest.approx(coefficients[3], rel=1e-6)


def test_of_many_median_fits_the_smallest_is_returned():
    data = {"x": [[0], [0], [0], [1], [1]], "y": [0, 0, 0, 2, 9]}
    assert solve(data, loss="absolute", penalty="none")["coefficients"] == pytest.approx([2], abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"penalty": "none"}, {"penalty": "lasso", "lambda_": 0.1, "penalty_factors": [0, 1, 1]}], ids=str
)
def test_the_hinge_refuses_classes_that_unpenalised_features_separate(options):
    x = sample(40, 3)["x"]
    data = {"x": x, "y": (x[:, 0] > x[:, 0].mean()).astype(int)}
    assert "separable" in refusal(solve, data, loss="hinge", **options).message


def test_the_default_huber_delta_is_sane_on_wide_data():
    data = sample(100, 400, correlation=0)
    assert 0.8 < solve(data, loss="huber", penalty="lasso", lambda_=1)["spec"]["huber_delta"] / 1.345 < data["y"].std()


def test_the_default_huber_delta_is_sane_when_most_of_the_target_is_zero():
    data = sample(200, 3)
    data["y"][60:] = 0
    assert 0.3 < solve(data, loss="huber", penalty="none")["spec"]["huber_delta"] < data["y"].max()


def test_outliers_are_numbered_as_the_caller_numbers_rows():
    records = [{"x": x, "y": 2 * x + x % 3 / 10} for x in range(12)]
    records[1]["y"], records[7]["y"] = None, 90
    assert solve({"records": records, "target": "y"}, loss="trimmed", trim=0.1, penalty="none")["outliers"] == [7]


def test_trimming_discards_a_share_of_the_weight():
    data, counts = contaminated(40, 2, 3), np.tile([1, 3], 20)
    weighted = solve(data | {"weights": counts}, loss="trimmed", penalty="none")
    repeated = solve(take_rows(data, np.repeat(np.arange(40), counts)), loss="trimmed", penalty="none")
    assert weighted["diagnostics"]["objective"] == pytest.approx(repeated["diagnostics"]["objective"])


@pytest.mark.parametrize("loss", ["absolute", "huber", "trimmed"])
def test_a_constant_target_gives_exactly_the_null_model(loss):
    result = solve(sample(30, 3) | {"y": np.full(30, 7)}, loss=loss, penalty="ridge", lambda_=0.1)
    assert result["diagnostics"]["converged"]
    assert (result["intercept"], result["coefficients"]) == (7, [0, 0, 0])


def test_a_huge_huber_delta_is_least_squares():
    data, options = sample(), {"penalty": "lasso", "lambda_": 0.1}
    result = solve(data, loss="huber", huber_delta=1e100, **options)
    assert_allclose(result["coefficients"], solve(data, **options)["coefficients"], atol=1e-8)


def test_a_huber_path_on_many_sparse_features_is_optimal():
    data = sample(60, 260, density=0.1)
    options = {"loss": "huber", "huber_delta": float(np.std(data["y"])), "penalty": "lasso"}
    result = solve(as_sparse(data), solver={}, path_length=10, return_path=True, **options)
    assert result["diagnostics"]["converged"]
    reference = Reference(data, lambda_=result["path"][5]["lambda"], **options)
    assert reference.value_at(*list(path_models(result))[5]) == pytest.approx(reference.optimum(), rel=1e-6)


@pytest.mark.parametrize(("loss", "penalty"), [("hinge", "ridge"), ("huber", "lasso"), ("trimmed", "lasso")])
def test_a_full_column_among_many_sparse_ones_is_fitted_as_if_dense(loss, penalty):
    """Taking out its level leaves the entries of every column out of order."""
    data = sample(200, 1400, "hinge" if loss == "hinge" else "squared", density=0.02)
    data = with_column(data, np.random.default_rng(0).normal(5, 1, 200))
    options = {"loss": loss, "penalty": penalty, "lambdas": [0.1, 0.03], "solver": {}, "return_path": True}
    options |= {"trim": 0.001} if loss == "trimmed" else {}
    sparse, dense = solve(as_sparse(data), **options), solve(data, **options)
    assert sparse["diagnostics"]["converged"]
    assert_allclose(next(path_models(sparse))[1], next(path_models(dense))[1], atol=0.02)
    assert sparse["diagnostics"]["objective"] == pytest.approx(dense["diagnostics"]["objective"], rel=1e-6)
