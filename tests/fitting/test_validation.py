"""Validation, selection and the held-out error, against brute force."""

from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

from tests.fitting.brute_force import LAMBDAS, BruteForce, kfold, lasso, relaxed_lasso, ridge
from tests.fitting.calls import NO_VALIDATION, along_path, fit, refusal, take_rows, warning_codes
from tests.fitting.reference import scales, shares
from tests.fitting.samples import sample, shuffled_folds, with_column

ROWS = 43
FOLDS = shuffled_folds(ROWS, 5)
EVERY_ROW = np.ones(ROWS, bool)
PLAIN = sample(ROWS, 10)
WEIGHTED = sample(ROWS, 10, seed=1, weights=True, offset=True)
WIDE = sample(ROWS, 60, seed=2, weights=True)
SETTINGS = {
    "lasso": (BruteForce(PLAIN), {"penalty": "lasso"}),
    "weighted lasso": (BruteForce(WEIGHTED), {"penalty": "lasso"}),
    "wide lasso": (BruteForce(WIDE, lambdas=LAMBDAS[:-2]), {"penalty": "lasso"}),
    "relaxed lasso": (BruteForce(WEIGHTED, relaxed_lasso), {"penalty": "lasso", "relax": True}),
    "ridge": (BruteForce(WEIGHTED, ridge), {"penalty": "ridge"}),
    "wide ridge": (BruteForce(WIDE, ridge), {"penalty": "ridge"}),
}
# Fold fits may stop a little short of their optimum.
CLOSE = 1e-4


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("select", ["min", "one_se"])
@pytest.mark.parametrize("nested", [False, True])
def test_kfold(setting, select, nested):
    brute, options = SETTINGS[setting]
    validation = {"fold_ids": FOLDS, "nested": nested}
    result = fit(brute.data, lambdas=brute.lambdas, select=select, validation=validation, **options)
    errors, standard_errors = brute.curve(kfold(FOLDS))
    choice = brute.choose(kfold(FOLDS), select)
    assert_allclose(along_path(result, "validation_error"), errors, rtol=CLOSE)
    assert_allclose(along_path(result, "standard_error"), standard_errors, rtol=10 * CLOSE)
    assert result["lambda"] == brute.lambdas[choice]
    assert_allclose(result["coefficients"], brute.models(EVERY_ROW)[choice][1], atol=CLOSE)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(FOLDS, select, nested), rel=CLOSE)


@pytest.mark.parametrize(("rows", "nested"), [(299, True), (300, False)])
def test_nesting_is_the_default_under_300_rows(rows, nested):
    data = sample(rows, 30)
    result = fit(data, penalty="lasso")
    assert result["spec"]["validation"]["nested"] is nested
    assert result["held_out"] == fit(data, penalty="lasso", validation={"nested": nested})["held_out"]
    assert result["held_out"] != fit(data, penalty="lasso", validation={"nested": not nested})["held_out"]


@pytest.mark.parametrize("select", ["aic", "bic", "mdl", "gcv"])
def test_a_criterion_chooses_on_all_rows_and_again_in_each_fold(select):
    brute, options = SETTINGS["lasso"]
    result = fit(PLAIN, lambdas=LAMBDAS, select=select, validation={"fold_ids": FOLDS}, **options)
    assert result["lambda"] == LAMBDAS[brute.choose_by_criterion(EVERY_ROW, select)]
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(FOLDS, select), rel=CLOSE)
    assert fit(PLAIN, lambdas=LAMBDAS, select=select, validation=NO_VALIDATION, **options)["lambda"] == result["lambda"]


def test_gcv_for_ridge_uses_the_trace_of_the_hat_matrix():
    lambdas, x = np.geomspace(3, 1e-3, 40), PLAIN["x"]
    spectrum = np.linalg.eigvalsh(np.corrcoef(x.T))
    mse = BruteForce(PLAIN, ridge, lambdas=lambdas).error_sums(EVERY_ROW, EVERY_ROW)
    freedom = 1 + np.sum(spectrum / (spectrum + lambdas[:, None]), axis=1)
    result = fit(PLAIN, penalty="ridge", lambdas=lambdas, select="gcv", validation=NO_VALIDATION)
    assert result["lambda"] == lambdas[np.argmin(mse / (1 - freedom / ROWS) ** 2)]


@pytest.mark.parametrize("select", ["aic", "bic"])
def test_aic_and_bic_need_twice_as_many_rows_as_features(select):
    assert refusal(fit, sample(19, 10), penalty="lasso", select=select, validation=NO_VALIDATION).field == "select"
    assert fit(sample(20, 10), penalty="lasso", select=select, validation=NO_VALIDATION)["diagnostics"]["converged"]


def test_mdl_is_not_drawn_to_a_model_that_interpolates():
    lambdas = np.geomspace(3, 1e-6, 40)
    result = fit(sample(30, 100), penalty="lasso", lambdas=lambdas, select="mdl", validation=NO_VALIDATION)
    assert result["diagnostics"]["nonzero"] <= 30 / (2 * np.log(30))


def test_at_one_lambda_the_held_out_figures_pool_the_folds():
    brute, options = SETTINGS["weighted lasso"]
    result = fit(WEIGHTED, lambda_=LAMBDAS[3], validation={"fold_ids": FOLDS}, **options)
    null = BruteForce(WEIGHTED, lambdas=[1e9])
    absolute = BruteForce(WEIGHTED, error=lambda y, eta: np.abs(y - eta), lambdas=LAMBDAS[3:4])
    kept = [brute.models(training)[3][1] != 0 for training, _ in kfold(FOLDS)]
    held_out = result["held_out"]
    assert (held_out["method"], held_out["metric"]) == ("kfold", "mse")
    assert held_out["error"] == pytest.approx(brute.curve(kfold(FOLDS))[0][3], rel=CLOSE)
    assert held_out["standard_error"] == pytest.approx(brute.curve(kfold(FOLDS))[1][3], rel=10 * CLOSE)
    assert held_out["baseline_error"] == pytest.approx(null.curve(kfold(FOLDS))[0][0])
    assert held_out["metrics"]["mae"] == pytest.approx(absolute.curve(kfold(FOLDS))[0][0], rel=CLOSE)
    assert_allclose(result["selection_frequency"], np.mean(kept, axis=0))


def test_selection_frequency_counts_the_folds_at_the_chosen_lambda():
    brute, options = SETTINGS["wide lasso"]
    result = fit(WIDE, lambdas=brute.lambdas, validation={"fold_ids": FOLDS}, **options)
    choice = brute.choose(kfold(FOLDS))
    kept = [brute.models(training)[choice][1] != 0 for training, _ in kfold(FOLDS)]
    assert_allclose(result["selection_frequency"], np.mean(kept, axis=0))
    assert "selection_frequency" not in fit(WIDE, penalty="ridge")


def test_another_metric_chooses_and_scores():
    brute = BruteForce(WEIGHTED, error=lambda y, eta: np.abs(y - eta))
    validation = {"fold_ids": FOLDS, "metric": "mae", "nested": False}
    result = fit(WEIGHTED, penalty="lasso", lambdas=LAMBDAS, validation=validation)
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(FOLDS))[0], rtol=CLOSE)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(FOLDS), rel=CLOSE)


def test_a_column_that_varies_in_one_fold_alone_is_constant_without_it():
    data = with_column(PLAIN, 0.1 + 1e4 * (FOLDS == 0) * PLAIN["y"])

    def train(part, strength):
        if np.ptp(part["x"][:, -1]):
            return lasso(part, strength)
        intercept, w = lasso(part | {"x": part["x"][:, :-1]}, strength)
        return intercept, np.r_[w, 0]

    result = fit(data, penalty="lasso", lambdas=LAMBDAS, validation={"fold_ids": FOLDS})
    assert_allclose(along_path(result, "validation_error"), BruteForce(data, train).curve(kfold(FOLDS))[0], rtol=CLOSE)


def test_the_error_of_a_nearly_perfect_fit_keeps_its_digits():
    data = PLAIN | {"y": PLAIN["x"] @ np.arange(1, 11) + 1e-7 * PLAIN["y"] ** 2}
    expected = BruteForce(data, ridge, lambdas=[1e-12]).curve(kfold(FOLDS))[0][0]
    for options in ({"penalty": "none"}, *({"penalty": name, "lambda_": 1e-12} for name in ("ridge", "lasso"))):
        result = fit(data, validation={"fold_ids": FOLDS}, **options)
        assert result["held_out"]["error"] == pytest.approx(expected, rel=1e-2, abs=0)


def test_leave_one_out_for_the_lasso():
    data, folds = sample(16, 5, weights=True), np.arange(16)
    brute = BruteForce(data)
    result = fit(data, penalty="lasso", lambdas=LAMBDAS, validation={"method": "loo", "nested": False})
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(folds))[0], rtol=CLOSE)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds), rel=CLOSE)


@pytest.mark.parametrize("columns", [6, 50])
@pytest.mark.parametrize("weights", [False, True])
def test_leave_one_out_for_ridge_keeps_the_overall_scales(columns, weights):
    data, folds = sample(ROWS, columns, weights=weights, offset=True), np.arange(ROWS)
    brute = BruteForce(data, partial(ridge, fixed_scales=scales(data)))
    result = fit(data, penalty="ridge", lambdas=LAMBDAS, validation={"method": "loo", "nested": False})
    # One decomposition cannot follow the sum of the weights, which differs with the row left out.
    tolerance = 1e-2 if weights else 1e-8
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(folds))[0], rtol=tolerance)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds), rel=tolerance)


def test_nested_leave_one_out_chooses_with_the_scored_row_in_no_fit():
    data, folds = sample(10, 4), np.arange(10)
    result = fit(data, penalty="lasso", lambdas=LAMBDAS[:5], validation={"method": "loo"})
    expected = BruteForce(data, lambdas=LAMBDAS[:5]).held_out_error(folds, nested=True)
    assert result["held_out"]["error"] == pytest.approx(expected, rel=CLOSE)


def mask(rows, count):
    return np.isin(np.arange(count), rows)


def test_a_holdout_scores_rows_that_were_not_trained_on():
    data = sample(10, 3)
    brute = BruteForce(data, ridge, lambdas=[0.1])
    result = fit(data, penalty="ridge", lambda_=0.1, validation={"method": "holdout", "fraction": 0.3})
    possible = [brute.curve([(~mask(rows, 10), mask(rows, 10))])[0][0] for rows in combinations(range(10), 3)]
    assert np.isclose(possible, result["held_out"]["error"], rtol=1e-8).any()
    assert_allclose(result["coefficients"], ridge(data, 0.1)[1])


def test_a_holdout_that_has_to_choose_is_halved():
    data = sample(10, 3)
    brute = BruteForce(data, ridge, lambdas=LAMBDAS[::2])
    result = fit(data, penalty="ridge", lambdas=brute.lambdas, validation={"method": "holdout", "fraction": 0.4})
    possible = []
    for rows in combinations(range(10), 4):
        training = ~mask(rows, 10)
        for half in combinations(rows, 2):
            choice = brute.choose([(training, mask(half, 10))])
            possible.append(brute.curve([(training, ~training & ~mask(half, 10))])[0][choice])
    assert np.isclose(possible, result["held_out"]["error"], rtol=1e-8).any()


@pytest.mark.parametrize("method", [{"folds": 2}, {"method": "holdout", "fraction": 0.4}], ids=str)
def test_a_group_is_never_split(method):
    brute = BruteForce(PLAIN, ridge, lambdas=[0.1])
    result = fit(PLAIN, penalty="ridge", lambda_=0.1, validation={"group_ids": FOLDS, **method})
    sides = [np.array(side)[FOLDS] for side in product([False, True], repeat=5) if 0 < sum(side) < 5]
    possible = [brute.curve(kfold(side) if "folds" in method else [(~side, side)])[0][0] for side in sides]
    assert np.isclose(possible, result["held_out"]["error"], rtol=1e-8).any()


def test_time_series_trains_on_the_past_alone():
    data = sample(60, 4, weights=True)
    splits = [(mask(past, 60), mask(next_, 60)) for past, next_ in TimeSeriesSplit(4).split(data["x"])]
    result = fit(data, penalty="lasso", lambdas=LAMBDAS, validation={"method": "time_series", "folds": 4})
    assert_allclose(along_path(result, "validation_error"), BruteForce(data).curve(splits)[0], rtol=CLOSE)


def test_time_series_skips_the_gap_wherever_the_blocks_start():
    data, row = sample(24, 2), np.arange(24)
    brute = BruteForce(data, ridge, lambdas=[0.1])
    result = fit(data, penalty="ridge", lambda_=0.1, validation={"method": "time_series", "folds": 2, "gap": 3})
    possible = [
        brute.curve([(row < first - 3, (first <= row) & (row < second)), (row < second - 3, second <= row)])[0][0]
        for first, second in combinations(range(5, 24), 2)
    ]
    assert np.isclose(possible, result["held_out"]["error"], rtol=1e-8).any()


def test_time_series_chooses_from_earlier_folds_alone():
    data = sample(60, 8, seed=3)
    brute = BruteForce(data)
    splits = [(mask(past, 60), mask(next_, 60)) for past, next_ in TimeSeriesSplit(4).split(data["x"])]
    scores = [brute.curve([splits[fold]])[0][brute.choose(splits[:fold])] for fold in range(1, 4)]
    result = fit(data, penalty="lasso", lambdas=LAMBDAS, validation={"method": "time_series", "folds": 4})
    assert result["held_out"]["error"] == pytest.approx(np.mean(scores), rel=CLOSE)


def test_time_series_follows_the_time_column_and_keeps_ties_together():
    data, times = sample(60, 3), np.arange(60) // 7

    def curve(order):
        rows = np.column_stack([data["x"], data["y"], times])[order]
        table = {"records": [dict(zip("abcyt", row, strict=True)) for row in rows], "target": "y", "time_column": "t"}
        result = fit(table, penalty="ridge", lambdas=LAMBDAS, validation={"method": "time_series", "folds": 3})
        return along_path(result, "validation_error")

    assert_allclose(curve(np.random.default_rng(0).permutation(60)), curve(np.arange(60)), rtol=1e-8)


@pytest.mark.parametrize("validation", [NO_VALIDATION, {"folds": 3}], ids=str)
def test_the_final_model_is_scored_on_the_test_data(validation):
    data = sample(80, weights=True, offset=True)
    training, test = take_rows(data, slice(50)), take_rows(data, slice(50, None))
    result = fit(training, penalty="lasso", lambdas=LAMBDAS, test=test, validation=validation)
    residuals = test["y"] - test["offset"] - result["intercept"] - test["x"] @ result["coefficients"]
    null_residuals = test["y"] - test["offset"] - shares(training) @ (training["y"] - training["offset"])
    assert result["held_out"]["error"] == pytest.approx(shares(test) @ residuals**2)
    assert result["held_out"]["baseline_error"] == pytest.approx(shares(test) @ null_residuals**2)
    assert (
        result["coefficients"] == fit(training, penalty="lasso", lambdas=LAMBDAS, validation=validation)["coefficients"]
    )


def test_the_seed_settles_the_folds():
    first, again, other = (fit(PLAIN, penalty="lasso", seed=seed)["held_out"]["error"] for seed in (5, 5, 6))
    assert first == pytest.approx(again, rel=1e-9)
    assert first != pytest.approx(other, rel=1e-6)


def test_ties_go_to_the_larger_lambda():
    assert fit(PLAIN, penalty="lasso", lambdas=[100, 300, 200])["lambda"] == 300


def test_a_choice_at_the_end_of_the_grid_is_warned_of():
    assert "lambda_at_grid_edge" in warning_codes(fit(PLAIN, penalty="lasso", lambdas=[2, 1.5, 1]))
    assert "lambda_at_grid_edge" not in warning_codes(fit(WIDE, penalty="lasso", lambdas=[5, 0.3, 1e-4]))
