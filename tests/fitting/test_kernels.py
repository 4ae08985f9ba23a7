"""Kernel fits against scikit-learn, CVXPY and the bordered linear system."""

from base64 import b64decode, b64encode
from zlib import crc32

import cvxpy as cp
import numpy as np
import orjson
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from tests.fitting.calls import along_path, as_sparse, fit, predict, refusal, solve, take_rows, warning_codes
from tests.fitting.samples import sample, shuffled_folds

RBF = {"name": "rbf", "gamma": 0.3}
POLYNOMIAL = {"name": "polynomial", "gamma": 0.2, "degree": 3}
LINEAR = {"name": "linear"}


def gram(kernel, first, second):
    return pairwise_kernels(first, second, kernel["name"], **{k: v for k, v in kernel.items() if k != "name"})


def shares(data):
    weights = data.get("weights", np.ones(len(data["x"])))
    return weights / weights.sum()


def standardised(data, x):
    mean = shares(data) @ data["x"]
    return (x - mean) / np.sqrt(shares(data) @ (data["x"] - mean) ** 2)


def bordered(matrix, y, weights, strength):
    """The conditions for the optimum, with the intercept as one more unknown."""
    ones = np.ones((len(y), 1))
    system = np.block([[matrix + strength * np.diag(1 / weights), ones], [ones.T, np.zeros((1, 1))]])
    *dual, intercept = np.linalg.solve(system, np.append(y, 0))
    return np.array(dual), intercept


def reference(data, kernel, strength, new):
    """Predictions for `new`, less their offset, and the objective."""
    points, y = standardised(data, data["x"]), data["y"] - data.get("offset", 0)
    matrix = gram(kernel, points, points)
    dual, intercept = bordered(matrix, y, shares(data), strength)
    objective = shares(data) @ (y - intercept - matrix @ dual) ** 2 + strength * dual @ matrix @ dual
    return intercept + gram(kernel, standardised(data, new), points) @ dual, objective


def wave(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, (rows, 2))
    return {"x": x, "y": np.sin(1.5 * x[:, 0]) + 0.2 * x[:, 1] ** 2 + 0.1 * random.normal(size=rows)}


@pytest.mark.parametrize("kernel", [RBF, POLYNOMIAL, LINEAR], ids=lambda kernel: kernel["name"])
@pytest.mark.parametrize("columns", [1, 6])
@pytest.mark.parametrize("path", [[], [3.0, 1.0, 0.3, 0.1, 0.03]], ids=["alone", "in a path"])
def test_matches_the_bordered_system(kernel, columns, path):
    data, new = sample(70, columns, weights=True, offset=True), sample(9, columns, seed=1)["x"]
    data["x"], new = data["x"] + 1e5, new + 1e5
    result = solve(data, penalty="ridge", kernel=kernel, lambdas=[*path, 0.01])
    expected, objective = reference(data, kernel, 0.01, new)
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["objective"] == pytest.approx(objective, rel=1e-8)
    predictions = predict(result["model"], {"x": new, "offset": np.zeros(9)})["predictions"]
    assert predictions == pytest.approx(expected, rel=1e-6)
    assert ("coefficients" in result) == (kernel is LINEAR)


@pytest.mark.parametrize("kernel", [RBF, POLYNOMIAL], ids=lambda kernel: kernel["name"])
def test_without_intercept_or_scaling_it_is_scikit_learns(kernel):
    data, new = wave(50), wave(5, seed=1)["x"]
    result = solve(data, penalty="ridge", kernel=kernel, lambda_=0.002, standardize=False, fit_intercept=False)
    peer = KernelRidge(alpha=50 * 0.002, kernel=kernel["name"], gamma=kernel["gamma"]).fit(data["x"], data["y"])
    assert predict(result["model"], {"x": new})["predictions"] == pytest.approx(peer.predict(new), rel=1e-8)


def test_a_polynomial_sees_unstandardised_columns_as_they_are():
    data = wave(40)
    data["x"] += [5000, 0]
    kernel = {"name": "polynomial", "gamma": 1e-3, "degree": 2}
    matrix = gram(kernel, data["x"], data["x"])
    dual, intercept = bordered(matrix, data["y"], shares(data), 0.1)
    result = solve(data, penalty="ridge", kernel=kernel, lambda_=0.1, standardize=False)
    assert predict(result["model"], {"x": data["x"]})["predictions"] == pytest.approx(
        intercept + matrix @ dual, abs=1e-3
    )


def test_sparse_and_repeated_rows_and_zero_weights_change_nothing():
    data = sample(60, 12, density=0.1)
    options = {"penalty": "ridge", "kernel": RBF, "lambda_": 0.01}
    doubled = take_rows(data, np.tile(np.arange(60), 2))
    padded = doubled | {"weights": np.repeat([0.0, 1.0], 60), "y": np.append(np.zeros(60), data["y"])}
    expected = reference(data, RBF, 0.01, data["x"])[0]
    for variant in (as_sparse(data), doubled, padded):
        model = solve(variant, **options)["model"]
        assert predict(model, as_sparse({"x": data["x"]}))["predictions"] == pytest.approx(expected, rel=1e-8)


def test_each_fold_learns_its_own_scales_and_kernel():
    data, folds, lambdas = sample(50, 5, weights=True), shuffled_folds(50, 3), np.geomspace(1, 1e-4, 6)
    result = fit(data, penalty="ridge", kernel=RBF, lambdas=lambdas, validation={"fold_ids": folds})
    predictions = np.empty((6, 50))
    for fold in range(3):
        held, training = folds == fold, take_rows(data, folds != fold)
        predictions[:, held] = [reference(training, RBF, strength, data["x"][held])[0] for strength in lambdas]
    assert along_path(result, "validation_error") == pytest.approx((predictions - data["y"]) ** 2 @ shares(data))


@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("weights", [False, True])
def test_leave_one_out_equals_refitting(columns, weights):
    data, lambdas = sample(30, columns, weights=weights), [0.1, 1e-3]
    result = fit(data, penalty="ridge", kernel=RBF, lambdas=lambdas, validation={"method": "loo", "nested": False})
    points = standardised(data, data["x"])
    matrix, errors = gram(RBF, points, points), np.empty((2, 30))
    for (model, row), _ in np.ndenumerate(errors):
        rest = np.arange(30) != row
        rest_shares = shares(take_rows(data, rest))
        dual, intercept = bordered(matrix[np.ix_(rest, rest)], data["y"][rest], rest_shares, lambdas[model])
        errors[model, row] = (data["y"][row] - intercept - matrix[row, rest] @ dual) ** 2
    assert along_path(result, "validation_error") == pytest.approx(errors @ shares(data))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "poisson", "multinomial"])
def test_other_losses_reach_cvxpys_optimum(loss):
    data = sample(40, 4, loss, weights=True)
    points, y = standardised(data, data["x"]), data["y"]
    values, vectors = np.linalg.eigh(gram(RBF, points, points))
    outputs = 3 if loss == "multinomial" else 1
    u, intercepts = cp.Variable((40, outputs)), cp.Variable((1, outputs))
    eta = vectors * np.sqrt(values) @ u + np.ones((40, 1)) @ intercepts
    terms = {
        "logistic": lambda: cp.logistic(-cp.multiply(2 * y - 1, eta[:, 0])),
        "squared_hinge": lambda: cp.pos(1 - cp.multiply(2 * y - 1, eta[:, 0])) ** 2,
        "poisson": lambda: cp.exp(eta[:, 0]) - cp.multiply(y, eta[:, 0]),
        "multinomial": lambda: cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1),
    }[loss]()
    optimum = cp.Problem(cp.Minimize(shares(data) @ terms + 0.01 * cp.sum_squares(u))).solve(cp.CLARABEL)
    result = solve(data, loss=loss, penalty="ridge", kernel=RBF, lambda_=0.01)
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["objective"] == pytest.approx(optimum, rel=1e-6)


def test_the_hinge_gives_the_support_vector_machine():
    data, new = sample(60, 4, "hinge"), sample(10, 4, seed=1)["x"]
    result = solve(data, loss="hinge", penalty="ridge", kernel=RBF, lambda_=0.005)
    peer = SVC(C=1 / (2 * 60 * 0.005), gamma=0.3, tol=1e-10).fit(standardised(data, data["x"]), data["y"])
    scores = np.ravel(predict(result["model"], {"x": new})["scores"])
    assert scores == pytest.approx(peer.decision_function(standardised(data, new)), abs=1e-4)


def test_the_defaults_learn_a_curve_and_can_be_sent_again():
    data, test = wave(300), wave(500, seed=1)
    result = fit(data, penalty="ridge", kernel={}, test=test)
    assert result["held_out"]["error"] < 0.015
    assert not warning_codes(result)
    errors = predict(result["model"], {"x": test["x"]})["predictions"] - test["y"]
    assert np.mean(errors**2) == pytest.approx(result["held_out"]["error"])
    again = fit(data, **result["spec"])
    assert along_path(again, "validation_error") == pytest.approx(along_path(result, "validation_error"))


def test_the_default_gamma_follows_the_datas_spread():
    x = np.random.default_rng(0).normal(size=(400, 20))
    options = {"penalty": "ridge", "kernel": {}, "lambda_": 1, "standardize": False}
    gammas = [solve({"x": x * scale, "y": x[:, 0]}, **options)["spec"]["kernel"]["gamma"] for scale in (1, 100)]
    assert gammas == pytest.approx([1 / 20, 1e-4 / 20], rel=0.1)


def test_landmarks_solve_the_problem_that_is_restricted_to_them():
    data = wave(200)
    result = solve(data, penalty="ridge", kernel=RBF | {"landmarks": 15}, lambda_=1e-3)
    assert result["landmarks"] == 15
    assert "kernel_approximated" in warning_codes(result)
    landmarks = np.array(stored(result["model"])["expansion"]["landmarks"])
    columns = np.column_stack([gram(RBF, standardised(data, data["x"]), landmarks), np.ones(200)])
    penalty = np.pad(gram(RBF, landmarks, landmarks), (0, 1))
    weights = np.linalg.solve(columns.T @ columns / 200 + 1e-3 * penalty, data["y"] @ columns / 200)
    assert predict(result["model"], {"x": data["x"]})["predictions"] == pytest.approx(columns @ weights, abs=1e-6)


def test_landmarks_take_over_on_many_rows():
    result = solve(wave(4100), penalty="ridge", kernel=RBF, lambda_=1e-7, test=wave(500, seed=1))
    assert result["landmarks"] == result["spec"]["kernel"]["landmarks"] < 4100
    assert result["held_out"]["error"] < 0.012


@pytest.mark.parametrize("kernel", [{}, {"name": "polynomial"}])
def test_rows_that_are_all_alike_give_the_mean(kernel):
    result = fit({"x": np.ones((12, 2)), "y": np.arange(12)}, penalty="ridge", kernel=kernel, path_length=5)
    assert predict(result["model"], {"x": [[1, 1]]})["predictions"] == pytest.approx([5.5])


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"penalty": "lasso", "kernel": RBF}, "kernel"),
        ({"kernel": RBF | {"degree": 2}}, "kernel.degree"),
        ({"kernel": LINEAR | {"gamma": 2}}, "kernel.gamma"),
        ({"kernel": RBF | {"gamma": 0}}, "kernel.gamma"),
        ({"kernel": POLYNOMIAL | {"gamma": 1e120}}, "kernel"),
        ({"kernel": RBF, "nonnegative": True}, "nonnegative"),
        ({"kernel": RBF, "penalty_factors": [1, 2]}, "penalty_factors"),
        ({"kernel": RBF, "return_path": True}, "return_path"),
        ({"kernel": RBF, "select": "aic"}, "select"),
    ],
)
def test_refusals(options, field):
    assert refusal(fit, wave(20), **{"penalty": "ridge", **options}).field == field


def stored(model):
    return orjson.loads(b64decode(model.rpartition(".")[2])[:-4])


@pytest.mark.parametrize(
    "change", [{"landmarks": [[0.0, 0.0]]}, {"landmarks": []}, {"centre": [0.0]}, {"gamma": -1.0}, {"degree": 10**6}]
)
def test_a_model_of_the_wrong_shape_is_refused(change):
    fields = stored(solve(wave(20), penalty="ridge", kernel=RBF, lambda_=0.1)["model"])

    def packed(expansion):
        content = orjson.dumps(fields | {"expansion": expansion})
        return "regfit.1.kernel." + b64encode(content + crc32(content).to_bytes(4)).decode()

    assert predict(packed(fields["expansion"]), {"x": [[0, 0]]})["predictions"]
    assert refusal(predict, packed(fields["expansion"] | change), {"x": [[0, 0]]}).field == "model"
