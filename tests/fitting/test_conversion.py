"""The conversions of docs/conversion.md, against the libraries themselves."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, svm

from tests.fitting.calls import model_of, solve
from tests.fitting.reference import scales, shares
from tests.fitting.samples import sample

ROWS = 80
LAMBDA = 0.06
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
GLMNET_SCRIPT = """
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
table <- as.matrix(read.table(file("stdin")))
for (pair in strsplit(arguments[-1], ",")) {
  path <- glmnet(table[, -(1:2)], table[, 1], arguments[1], weights = table[, 2],
    lambda = as.numeric(pair[1]), alpha = as.numeric(pair[2]), thresh = 1e-14)
  cat(format(unlist(lapply(c(coef(path)), function(output) as.vector(output)[-1])), digits = 15), "\\n")
}
"""


def glmnet_coefficients(data, family, pairs):
    """A row of coefficients for each pair of glmnet's lambda and alpha."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    table = io.StringIO()
    np.savetxt(table, np.column_stack([data["y"], data["weights"], data["x"]]))
    command = ["Rscript", "-e", GLMNET_SCRIPT, family, *(f"{strength},{share}" for strength, share in pairs)]
    run = subprocess.run(command, input=table.getvalue(), capture_output=True, text=True)
    if "no package called" in run.stderr:
        pytest.skip("glmnet is not installed")
    assert run.returncode == 0, run.stderr
    return np.loadtxt(io.StringIO(run.stdout))


@pytest.mark.parametrize(
    ("loss", "family"),
    [("squared", "gaussian"), ("logistic", "binomial"), ("multinomial", "multinomial"), ("poisson", "poisson")],
)
def test_glmnet(loss, family):
    data, alphas, pairs = sample(ROWS, 5, loss, weights=True), [1, 0.5, 0], []
    target_scale = np.sqrt(shares(data) @ (data["y"] - shares(data) @ data["y"]) ** 2)
    for alpha in alphas:
        l1, l2 = LAMBDA * alpha, LAMBDA * (1 - alpha)
        l1, l2 = (l1 / 2, l2 * target_scale) if loss == "squared" else (l1, 2 * l2)
        pairs.append((l1 + l2, l1 / (l1 + l2)))
    for alpha, expected in zip(alphas, glmnet_coefficients(data, family, pairs), strict=True):
        result = solve(data, loss=loss, penalty="elastic_net", lambda_=LAMBDA, alpha=alpha)
        assert_allclose(model_of(result)[1].ravel(), expected, atol=2e-5)


def elastic_net(alpha):
    l1, l2 = LAMBDA * alpha, LAMBDA * (1 - alpha)
    return linear_model.ElasticNet(alpha=l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), **TIGHT)


def logistic(alpha):
    l1, l2 = LAMBDA * alpha, LAMBDA * (1 - alpha)
    options = {"solver": "saga", "random_state": 0, **TIGHT}
    return linear_model.LogisticRegression(C=1 / (ROWS * (l1 + 2 * l2)), l1_ratio=l1 / (l1 + 2 * l2), **options)


SCIKIT_LEARN = {
    "Lasso": ({"loss": "squared", "penalty": "lasso"}, linear_model.Lasso(alpha=LAMBDA / 2, **TIGHT)),
    "Ridge": ({"loss": "squared", "penalty": "ridge"}, linear_model.Ridge(alpha=ROWS * LAMBDA)),
    "ElasticNet": ({"loss": "squared", "penalty": "elastic_net", "alpha": 0.3}, elastic_net(0.3)),
    "logistic lasso": ({"loss": "logistic", "penalty": "lasso"}, logistic(1)),
    "logistic elastic net": ({"loss": "logistic", "penalty": "elastic_net", "alpha": 0.3}, logistic(0.3)),
    "multinomial": ({"loss": "multinomial", "penalty": "ridge"}, logistic(0)),
    "PoissonRegressor": (
        {"loss": "poisson", "penalty": "ridge"},
        linear_model.PoissonRegressor(alpha=2 * LAMBDA, **TIGHT),
    ),
    "SVC": ({"loss": "hinge", "penalty": "ridge"}, svm.SVC(kernel="linear", C=1 / (2 * ROWS * LAMBDA), tol=1e-9)),
    "LinearSVC": (
        {"loss": "squared_hinge", "penalty": "ridge", "fit_intercept": False},
        svm.LinearSVC(C=1 / (2 * ROWS * LAMBDA), fit_intercept=False, **TIGHT),
    ),
    "quantile": (
        {"loss": "quantile", "penalty": "lasso", "quantile": 0.7},
        linear_model.QuantileRegressor(quantile=0.7, alpha=LAMBDA),
    ),
    "absolute": ({"loss": "absolute", "penalty": "lasso"}, linear_model.QuantileRegressor(alpha=LAMBDA / 2)),
}


@pytest.mark.parametrize("name", SCIKIT_LEARN)
def test_scikit_learn(name):
    options, peer = SCIKIT_LEARN[name]
    data = sample(ROWS, 5, options["loss"])
    s = scales(data, options.get("fit_intercept", True))
    expected = np.atleast_2d(peer.fit(data["x"] / s, data["y"]).coef_)
    assert_allclose(model_of(solve(data, lambda_=LAMBDA, **options))[1], expected / s, atol=2e-5)
    unscaled = solve(data | {"x": data["x"] / s}, lambda_=LAMBDA, standardize=False, **options)
    assert_allclose(model_of(unscaled)[1], expected, atol=2e-5)
