"""Labels, probabilities, stratified folds and class metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics
from sklearn.linear_model import RidgeClassifier

from tests.fitting.calls import NO_VALIDATION, along_path, fit, model_of, predict, refusal, solve, take_rows
from tests.fitting.reference import assert_optimal
from tests.fitting.samples import sample

BINARY = sample(90, 5, "logistic")
THREE = sample(90, 5, "multinomial")
X = BINARY["x"]
RIDGE = {"penalty": "ridge", "lambda_": 0.05}


def labelled(data, names):
    return {name: value for name, value in data.items() if name != "y"} | {"labels": np.array(names)[data["y"]]}


def test_two_labels_default_to_the_logistic_loss_with_the_second_as_positive():
    result = solve(labelled(BINARY, ["no", "yes"]), **RIDGE)
    assert (result["spec"]["loss"], result["classes"]) == ("logistic", ["no", "yes"])
    assert_allclose(result["coefficients"], solve(BINARY, loss="logistic", **RIDGE)["coefficients"], atol=1e-6)


def test_the_positive_class_sets_the_sign_but_not_the_predictions():
    data = labelled(BINARY, ["no", "yes"])
    usual, flipped = solve(data, **RIDGE), solve(data, positive_class="no", **RIDGE)
    assert_allclose(flipped["coefficients"], -np.array(usual["coefficients"]), atol=1e-5)
    assert predict(flipped["model"], {"x": X})["labels"] == predict(usual["model"], {"x": X})["labels"]
    assert refusal(solve, data, positive_class="maybe", **RIDGE).field == "positive_class"


def test_a_numeric_target_with_two_values_is_fitted_as_numbers_with_a_warning():
    result = solve(BINARY, **RIDGE)
    assert result["spec"]["loss"] == "squared"
    assert result["warnings"]


def test_numeric_classes_sort_as_numbers():
    result = solve(BINARY | {"y": np.array([2, 10])[BINARY["y"]]}, loss="logistic", **RIDGE)
    assert result["classes"] == ["2", "10"]


@pytest.mark.parametrize(("data", "names"), [(BINARY, ["a", "b"]), (THREE, ["a", "b", "c"])])
def test_probabilities_and_labels_follow_the_coefficients(data, names):
    result = solve(labelled(data, names), **RIDGE)
    intercepts, coefficients = model_of(result)
    new = np.vstack([X, 1e6 * X])
    eta = intercepts + new @ coefficients.T
    expected = special.softmax(eta if len(names) > 2 else np.hstack([0 * eta, eta]), axis=1)
    prediction = predict(result["model"], {"x": new})
    assert_allclose(prediction["probabilities"], expected, atol=1e-12)
    assert prediction["labels"] == [names[k] for k in expected.argmax(axis=1)]


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "squared"])
def test_more_than_two_classes_fit_one_against_the_rest(loss):
    result = solve(labelled(THREE, ["a", "b", "c"]), loss=loss, **RIDGE)
    intercepts, coefficients = model_of(result)
    for k in range(3):
        alone = solve(labelled(THREE | {"y": (THREE["y"] == k).astype(int)}, ["other", "this"]), loss=loss, **RIDGE)
        assert_allclose(coefficients[k], alone["coefficients"], atol=1e-4)
    prediction = predict(result["model"], {"x": X})
    assert prediction["labels"] == ["abc"[k] for k in np.argmax(intercepts + X @ coefficients.T, axis=1)]
    assert "probabilities" not in prediction


@pytest.mark.parametrize("data", [BINARY, THREE])
def test_the_least_squares_classifier_equals_scikit_learn(data):
    peer = RidgeClassifier(alpha=90 * 0.05).fit(data["x"], data["y"])
    result = solve(labelled(data, ["a", "b", "c"]), loss="squared", standardize=False, **RIDGE)
    assert_allclose(model_of(result)[1], np.atleast_2d(peer.coef_), rtol=1e-7)


def test_class_metrics_equal_scikit_learn():
    data = sample(150, 2, "logistic", weights=True)
    # Rounding makes ties among the scores.
    data["x"] = data["x"].round()
    training, test = take_rows(data, slice(80)), take_rows(data, slice(80, None))
    result = solve(training, loss="logistic", test=test, **RIDGE)
    scores = special.expit(result["intercept"] + test["x"] @ result["coefficients"])
    y, weighted = test["y"], {"sample_weight": test["weights"]}
    expected = {
        "auc": metrics.roc_auc_score(y, scores, **weighted),
        "average_precision": metrics.average_precision_score(y, scores, **weighted),
        "accuracy": metrics.accuracy_score(y, scores > 0.5, **weighted),
    }
    assert result["held_out"]["error"] == pytest.approx(metrics.log_loss(y, scores, **weighted))
    assert {name: result["held_out"]["metrics"][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["auc", "average_precision", "error_rate"])
def test_each_metric_prefers_a_model_to_the_null(metric):
    result = fit(BINARY, loss="logistic", penalty="lasso", lambdas=[10, 0.02], validation={"metric": metric})
    assert (result["lambda"], result["held_out"]["metric"]) == (0.02, metric)


def test_folds_are_stratified():
    """Only if every fold has the same share of positives does the null model score that share's entropy."""
    data = {"x": X, "y": (np.arange(90) < 18).astype(int)}
    result = fit(data, loss="logistic", penalty="lasso", lambda_=100, validation={"folds": 9})
    assert result["held_out"]["error"] == pytest.approx(-0.2 * np.log(0.2) - 0.8 * np.log(0.8))


@pytest.mark.parametrize("select", ["aic", "bic"])
def test_criteria_put_the_deviance_first(select):
    result = fit(BINARY, loss="logistic", penalty="lasso", select=select, validation=NO_VALIDATION, path_length=15)
    price, scores = 2 if select == "aic" else np.log(90), []
    for strength in along_path(result, "lambda"):
        point = solve(BINARY, loss="logistic", penalty="lasso", lambda_=strength)
        eta = point["intercept"] + X @ point["coefficients"]
        deviance = 2 * np.sum(np.logaddexp(0, eta) - BINARY["y"] * eta)
        scores.append(deviance + price * (1 + np.count_nonzero(np.abs(point["coefficients"]) > 1e-9)))
    assert result["diagnostics"][select] == pytest.approx(min(scores), rel=1e-4)


SEPARABLE = {
    "completely": {"x": X, "y": (X[:, 0] > np.median(X[:, 0])).astype(int)},
    "but for ties": {"x": [[-2], [-1], [0], [0], [1], [2]], "y": [0, 0, 0, 1, 1, 1]},
    "by a rare indicator": {"x": np.c_[X, BINARY["y"] * (np.arange(90) < 8)], "y": BINARY["y"]},
    "by width": sample(12, 30, "logistic"),
    "one class of three": {"x": X, "y": np.where(X[:, 0] > np.median(X[:, 0]), 2, BINARY["y"])},
}


@pytest.mark.parametrize("name", SEPARABLE)
def test_separable_classes_with_no_penalty_are_refused(name):
    loss = "multinomial" if name == "one class of three" else "logistic"
    assert "separa" in refusal(fit, SEPARABLE[name], loss=loss, penalty="none", validation=NO_VALIDATION).message


@pytest.mark.parametrize("options", [{"lambda_": 0}, {"lambda_": 0.1, "penalty_factors": [0, 1, 1, 1, 1]}], ids=str)
def test_classes_that_unpenalised_features_separate_are_refused(options):
    assert "separa" in refusal(solve, SEPARABLE["completely"], loss="logistic", penalty="lasso", **options).message


def test_separable_classes_with_a_small_penalty_have_a_solution():
    assert_optimal(SEPARABLE["completely"], loss="logistic", penalty="lasso", lambda_=1e-5)


def test_classes_that_barely_overlap_are_fitted_and_validated():
    x = np.linspace(-3, 3, 40)[:, None]
    y = (x[:, 0] > 0).astype(int)
    y[[19, 20]] = y[[20, 19]]
    expected = assert_optimal({"x": x, "y": y}, loss="logistic", penalty="none")
    # Without the two rows that overlap, a fold is separable, but the problem that was posed is not.
    result = fit({"x": x, "y": y}, loss="logistic", penalty="none")
    assert_allclose(result["coefficients"], expected["coefficients"], rtol=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "hinge"])
def test_a_class_with_fewer_rows_than_folds_is_fitted(loss):
    labels = np.array(["common", "usual" if loss == "multinomial" else "common"])[BINARY["y"]]
    labels[:3] = "rare"
    result = fit({"x": X, "labels": labels}, loss=loss, penalty="lasso", path_length=5)
    assert result["diagnostics"]["converged"]
    assert "rare" in result["classes"]


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "hinge", "squared_hinge", "squared"])
def test_one_class_is_refused(loss):
    error = refusal(solve, {"x": X, "labels": ["a"] * 90}, loss=loss, **RIDGE)
    assert error.field == "data.labels"
    assert "class" in error.message


def test_one_class_with_any_weight_is_refused():
    assert "class" in refusal(solve, BINARY | {"weights": BINARY["y"]}, loss="logistic", **RIDGE).message


@pytest.mark.parametrize(("loss", "names"), [("logistic", "abc"), ("poisson", "aab"), ("absolute", "aab")])
def test_a_loss_that_does_not_suit_the_labels_is_refused(loss, names):
    assert refusal(solve, labelled(THREE, list(names)), loss=loss, **RIDGE).field in ("loss", "data.labels")


def test_huge_margins_do_not_overflow():
    data = BINARY | {"offset": np.r_[2000, -2000, 900, -900, np.zeros(86)]}
    result = fit(data, loss="logistic", penalty="lasso", path_length=5)
    eta = result["intercept"] + data["offset"] + X @ result["coefficients"]
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["train_error"] == pytest.approx(np.mean(np.logaddexp(0, eta) - BINARY["y"] * eta))
