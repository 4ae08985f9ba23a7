"""Tikhonov with a design, and the Bayesian reading of it and of ridge, against dense closed forms and CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge
from sklearn.metrics.pairwise import rbf_kernel

from tests.fitting.calls import along_path, as_sparse, fit, path_models, refusal, solve, take_rows, warning_codes
from tests.fitting.samples import sample, shuffled_folds, with_column


def differences(count, order):
    return np.diff(np.eye(count), order, axis=0)


def option_and_operator(kind, count):
    if isinstance(kind, int):
        return {"order": kind}, differences(count, kind)
    operator = np.random.default_rng(5).normal(size=(count + 3 if kind == "long" else count - 3, count))
    operator[-1] = operator[0]
    return {"operator": operator}, operator


class Exact:
    """Least squares on the rows stacked over the operator. The intercept is the last unknown."""

    def __init__(self, data, operator, strength, standardize=False):
        x, self.y = data["x"], data["y"] - data.get("offset", 0)
        weights = data.get("weights", np.ones(len(x)))
        self.shares, self.strength = weights / weights.sum(), strength
        scale = np.sqrt(self.shares @ (x - self.shares @ x) ** 2) if standardize else 1
        self.design, self.operator = np.column_stack([x, np.ones(len(x))]), np.pad(operator * scale, [(0, 0), (0, 1)])
        self.roots = np.sqrt(self.shares)
        self.stacked = np.vstack([self.design * self.roots[:, None], np.sqrt(strength) * self.operator])
        self.model = np.linalg.lstsq(self.stacked, np.pad(self.y * self.roots, (0, len(operator))), rcond=None)[0]
        self.residual_norm = np.linalg.norm(self.roots * (self.y - self.design @ self.model))
        self.penalty_norm = np.linalg.norm(self.operator @ self.model)
        self.objective = self.residual_norm**2 + strength * self.penalty_norm**2

    def degrees_of_freedom(self):
        return np.square(np.linalg.qr(self.stacked)[0][: len(self.y)]).sum()

    def log_evidence(self, noise_sd):
        """The density of the contrasts of y that the unpenalised directions do not reach."""
        rows = len(self.y)
        whitening = self.roots * np.sqrt(rows)
        design = self.design * whitening[:, None]
        contrasts = null_space((design @ null_space(self.operator)).T).T
        spread = contrasts @ design @ np.linalg.pinv(self.operator, 1e-12)
        covariance = noise_sd**2 * (np.eye(len(contrasts)) + spread @ spread.T / (rows * self.strength))
        return multivariate_normal(cov=covariance).logpdf(contrasts @ (self.y * whitening)) + np.log(whitening).sum()

    def deviations(self, noise_sd):
        return noise_sd * np.linalg.norm(np.linalg.pinv(self.stacked), axis=1)[:-1] / np.sqrt(len(self.y))


def blurred(count=80, noise=0.01):
    places = np.linspace(0, 1, count)
    truth = 1 + np.exp(-(((places - 0.3) / 0.08) ** 2)) + 0.6 * np.exp(-(((places - 0.7) / 0.12) ** 2))
    blur = np.exp(-(((places[:, None] - places) / 0.04) ** 2))
    blur /= blur.sum(axis=1, keepdims=True)
    return {"x": blur, "y": blur @ truth + noise * np.random.default_rng(0).normal(size=count)}, truth


@pytest.mark.parametrize("kind", [0, 1, 2, 3, "short", "long"])
@pytest.mark.parametrize(("rows", "columns"), [(40, 9), (15, 60)])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_path_matches_stacked_least_squares(kind, rows, columns, standardize):
    data, lambdas = sample(rows, columns, weights=True, offset=True), [1e4, 10, 1, 0.1, 1e-3]
    option, operator = option_and_operator(kind, columns)
    result = solve(
        data, penalty="tikhonov", tikhonov=option, lambdas=lambdas, standardize=standardize, return_path=True
    )
    for strength, point, (intercept, coefficients) in zip(lambdas, result["path"], path_models(result), strict=True):
        exact = Exact(data, operator, strength, standardize)
        assert np.append(coefficients, intercept) == pytest.approx(exact.model, abs=1e-7)
        norms = point["residual_norm"], point["penalty_norm"]
        assert norms == pytest.approx((exact.residual_norm, exact.penalty_norm), rel=1e-6)
    diagnostics = result["diagnostics"]
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(exact.objective, rel=1e-9)
    assert diagnostics["degrees_of_freedom"] == pytest.approx(exact.degrees_of_freedom())


def test_a_constant_feature_follows_its_neighbours_and_sparse_data_is_the_same():
    data = with_column(sample(40, 6, density=0.2), 2.0)
    for variant in (data, as_sparse(data)):
        result = solve(variant, penalty="tikhonov", lambda_=0.3)
        assert result["coefficients"] == pytest.approx(Exact(data, differences(7, 1), 0.3).model[:-1])


@pytest.mark.parametrize(("rows", "columns"), [(24, 6), (12, 40)])
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_validation_equals_refitting(rows, columns, method):
    data, lambdas = sample(rows, columns, weights=True), [5, 0.05]
    folds = np.arange(rows) if method == "loo" else shuffled_folds(rows, 4)
    validation = {"method": "loo", "nested": False} if method == "loo" else {"fold_ids": folds}
    result = fit(data, penalty="tikhonov", tikhonov={"order": 2}, lambdas=lambdas, validation=validation)
    errors = np.empty((2, rows))
    for (model, row), _ in np.ndenumerate(errors):
        exact = Exact(take_rows(data, folds != folds[row]), differences(columns, 2), lambdas[model])
        errors[model, row] = (data["y"][row] - np.append(data["x"][row], 1) @ exact.model) ** 2
    assert along_path(result, "validation_error") == pytest.approx(errors @ data["weights"] / data["weights"].sum())


@pytest.mark.parametrize("loss", ["logistic", "poisson", "squared_hinge", "hinge", "absolute"])
def test_other_losses_reach_cvxpys_optimum(loss):
    data = sample(60, 8, loss)
    w, intercept, y = cp.Variable(8), cp.Variable(), data["y"]
    eta = data["x"] @ w + intercept
    terms = {
        "logistic": cp.logistic(-cp.multiply(2 * y - 1, eta)),
        "poisson": cp.exp(eta) - cp.multiply(y, eta),
        "squared_hinge": cp.pos(1 - cp.multiply(2 * y - 1, eta)) ** 2,
        "hinge": cp.pos(1 - cp.multiply(2 * y - 1, eta)),
        "absolute": cp.abs(y - eta),
    }[loss]
    optimum = cp.Problem(cp.Minimize(cp.mean(terms) + 0.1 * cp.sum_squares(cp.diff(w, 2)))).solve(cp.CLARABEL)
    diagnostics = solve(data, loss=loss, penalty="tikhonov", tikhonov={"order": 2}, lambda_=0.1)["diagnostics"]
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(optimum, rel=1e-6)


def test_each_class_against_the_rest_is_its_own_problem():
    data = sample(40, 6, "multinomial")
    result = solve({"x": data["x"], "labels": data["y"].astype(str)}, loss="squared", penalty="tikhonov", lambda_=0.3)
    exacts = [Exact(data | {"y": np.where(data["y"] == own, 1, -1)}, differences(6, 1), 0.3) for own in range(3)]
    assert result["coefficient_matrix"] == pytest.approx(np.array([exact.model[:-1] for exact in exacts]))
    assert result["diagnostics"]["objective"] == pytest.approx(sum(exact.objective for exact in exacts))


@pytest.mark.parametrize("select", ["min", "gcv", "evidence", "l_curve"])
def test_it_recovers_a_blurred_signal_that_least_squares_ruins(select):
    data, truth = blurred()
    ruined = solve(data, penalty="none", fit_intercept=False)["coefficients"]
    result = fit(data, penalty="tikhonov", tikhonov={"order": 2}, fit_intercept=False, select=select)
    assert np.abs(ruined - truth).max() > 1000
    assert np.abs(result["coefficients"] - truth).max() < 0.08
    assert result["diagnostics"]["converged"]
    assert not warning_codes(result)


def test_a_level_that_the_intercept_takes_stays_tame_and_is_reported():
    data, truth = blurred()
    result = solve(data, penalty="tikhonov", lambda_=1e-3, posterior=True)
    assert np.add(result["coefficients"], result["intercept"]) == pytest.approx(truth, abs=0.06)
    assert np.mean(result["coefficients"]) == pytest.approx(0, abs=1e-9)
    assert warning_codes(result) == {"not_identified", "improper_posterior"}
    assert "coefficient_sd" not in result


@pytest.mark.parametrize("kind", ["ridge", "ridge with free features", 0, 2, "short"])
@pytest.mark.parametrize(("rows", "columns"), [(40, 9), (15, 30)])
def test_the_posterior_and_the_evidence_are_the_gaussian_models(kind, rows, columns):
    data = sample(rows, columns, weights=True)
    if kind in (0, 2, "short"):
        option, operator = option_and_operator(kind, columns)
        options = {"penalty": "tikhonov", "tikhonov": option}
    else:
        factors = np.linspace(0.5, 2, columns) * ((np.arange(columns) > 1) | (kind == "ridge"))
        options, operator = {"penalty": "ridge", "penalty_factors": factors}, np.diag(np.sqrt(factors))
    result = solve(data, **options, lambda_=0.2, standardize=True, posterior=True)
    exact, noise_sd = Exact(data, operator, 0.2, standardize=True), result["noise_sd"]
    assert result["coefficient_sd"] == pytest.approx(exact.deviations(noise_sd))
    assert result["log_evidence"] == pytest.approx(exact.log_evidence(noise_sd))
    assert result["log_evidence"] > max(exact.log_evidence(noise_sd * change) for change in (0.999, 1.001))


def test_the_evidence_chooses_as_bayesian_ridge_does():
    data = sample(50, 10)
    options = {"standardize": False, "fit_intercept": False, "select": "evidence", "posterior": True}
    result = solve(data, penalty="ridge", lambdas=np.geomspace(1, 1e-3, 1000), **options)
    flat = dict.fromkeys(("alpha_1", "alpha_2", "lambda_1", "lambda_2"), 0)
    peer = BayesianRidge(fit_intercept=False, compute_score=True, tol=1e-12, **flat).fit(data["x"], data["y"])
    assert result["lambda"] == pytest.approx(peer.lambda_ / peer.alpha_ / 50, rel=0.005)
    assert result["log_evidence"] == pytest.approx(peer.scores_[-1], abs=1e-4)
    assert result["log_evidence"] == pytest.approx(-along_path(result, "criterion").min())
    assert result["coefficient_sd"] == pytest.approx(np.sqrt(peer.sigma_.diagonal()), rel=0.005)


def test_with_no_prior_the_deviations_are_the_standard_errors():
    data = sample(30, 4)
    result, exact = solve(data, penalty="ridge", lambda_=0, posterior=True), Exact(data, np.eye(4), 0)
    assert result["coefficient_sd"] == pytest.approx(exact.deviations(exact.residual_norm * np.sqrt(30 / 25)))
    assert "log_evidence" not in result


@pytest.mark.parametrize("columns", [1, 4])
def test_a_kernels_evidence_is_the_gaussian_processes(columns):
    data = sample(30, columns)
    options = {"standardize": False, "fit_intercept": False, "posterior": True}
    result = solve(data, penalty="ridge", kernel={"gamma": 0.1}, lambda_=0.01, **options)
    covariance = result["noise_sd"] ** 2 * (np.eye(30) + rbf_kernel(data["x"], gamma=0.1) / (30 * 0.01))
    assert result["log_evidence"] == pytest.approx(multivariate_normal(cov=covariance).logpdf(data["y"]))


@pytest.mark.parametrize("options", [{"penalty": "ridge", "standardize": False}, {"penalty": "tikhonov"}])
@pytest.mark.parametrize(("rows", "columns"), [(40, 9), (15, 30)])
def test_gcv_and_the_l_curve_follow_their_definitions(options, rows, columns):
    data, lambdas = sample(rows, columns), np.geomspace(100, 0.01, 400)
    operator = differences(columns, int(options["penalty"] == "tikhonov"))
    exacts = [Exact(data, operator, strength) for strength in lambdas[::57]]
    gcv = [exact.residual_norm**2 / (1 - exact.degrees_of_freedom() / rows) ** 2 for exact in exacts]
    assert along_path(solve(data, **options, lambdas=lambdas, select="gcv"), "criterion")[::57] == pytest.approx(gcv)

    result = solve(data, **options, lambdas=lambdas, select="l_curve")
    across, up = (np.gradient(np.log(along_path(result, name))) for name in ("residual_norm", "penalty_norm"))
    curvature = (up * np.gradient(across) - across * np.gradient(up)) / np.hypot(across, up) ** 3
    assert -along_path(result, "criterion")[2:-2] == pytest.approx(curvature[2:-2], rel=0.01, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"tikhonov": {"order": 4}}, "tikhonov.order"),
        ({"tikhonov": {"order": 1, "operator": [[1, 0, 0, 0]]}}, "tikhonov.order"),
        ({"tikhonov": {"operator": [[1, 0, 0, 0], [1, 0]]}}, "tikhonov.operator"),
        ({"tikhonov": {"operator": [[0, 0, 0, 0]]}}, "tikhonov.operator"),
        ({"loss": "logistic", "posterior": True}, "posterior"),
        ({"loss": "logistic", "select": "evidence"}, "select"),
        ({"penalty": "ridge", "nonnegative": True, "select": "l_curve"}, "select"),
        ({"penalty": "lasso", "posterior": True}, "posterior"),
        ({"penalty": "lasso", "select": "evidence"}, "select"),
    ],
)
def test_refusals(options, field):
    assert refusal(fit, sample(30, 4, "logistic"), **{"penalty": "tikhonov", **options}).field == field
