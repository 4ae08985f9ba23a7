"""Validation as documented, by fitting every training set apart."""

import numpy as np
from scipy import special
from sklearn.linear_model import Lasso

from tests.fitting.calls import take_rows
from tests.fitting.reference import scales, shares

LAMBDAS = np.array([2.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.02, 0.005])


def lasso(data, strength):
    s = scales(data)
    model = Lasso(alpha=strength / 2, tol=1e-13, max_iter=100_000)
    model.fit(data["x"] / s, data["y"] - data.get("offset", 0), sample_weight=shares(data))
    return model.intercept_, model.coef_ / s


def ridge(data, strength, fixed_scales=None):
    v, y = shares(data), data["y"] - data.get("offset", 0)
    s = scales(data) if fixed_scales is None else fixed_scales
    x = data["x"] - v @ data["x"]
    w = np.linalg.solve(x.T @ (v[:, None] * x) + strength * np.diag(s**2), x.T @ (v * y))
    return v @ (y - data["x"] @ w), w


def relaxed_lasso(data, strength):
    w = lasso(data, strength)[1]
    chosen = np.flatnonzero(w)
    intercept, w[chosen] = ridge(data | {"x": data["x"][:, chosen]}, 0)
    return intercept, w


def squared_error(y, eta):
    return (y - eta) ** 2


class BruteForce:
    """Row sets are boolean masks. `train(data, lambda)` gives an intercept and coefficients."""

    def __init__(self, data, train=lasso, error=squared_error, lambdas=LAMBDAS):
        self.data, self.train, self.error, self.lambdas = data, train, error, lambdas
        self.weights = shares(data)
        self._models = {}

    def models(self, training):
        key = training.tobytes()
        if key not in self._models:
            self._models[key] = [self.train(take_rows(self.data, training), strength) for strength in self.lambdas]
        return self._models[key]

    def error_sums(self, training, scored):
        """At each lambda, the weighted sum of errors over the scored rows."""
        part = take_rows(self.data, scored)
        etas = [b + part["x"] @ w.T + part.get("offset", 0) for b, w in self.models(training)]
        return np.array([self.weights[scored] @ self.error(part["y"], eta) for eta in etas])

    def curve(self, splits):
        """The pooled error at each lambda, and its standard error over the folds."""
        sums = np.array([self.error_sums(*split) for split in splits])
        totals = np.array([self.weights[scored].sum() for _, scored in splits])
        errors = sums.sum(axis=0) / totals.sum()
        spread = totals @ (sums / totals[:, None] - errors) ** 2 / totals.sum()
        return errors, np.sqrt(spread / max(1, len(splits) - 1))

    def choose(self, splits, select="min"):
        errors, standard_errors = self.curve(splits)
        best = np.argmin(errors)
        return np.argmax(errors <= errors[best] + standard_errors[best]) if select == "one_se" else best

    def choose_by_criterion(self, training, select):
        """For the lasso, whose degrees of freedom are its non-zeros."""
        rows, columns = training.sum(), self.data["x"].shape[1]
        mse = self.error_sums(training, training) / self.weights[training].sum()
        counts = np.array([np.count_nonzero(w) for _, w in self.models(training)])
        return np.argmin(criterion(select, mse, counts, rows, columns))

    def held_out_error(self, folds, select="min", nested=False):
        total = 0
        for fold in np.unique(folds):
            training = folds != fold
            if select in ("min", "one_se"):
                others = [
                    (rest & training if nested else rest, own) for rest, own in kfold(folds) if own[training].any()
                ]
                choice = self.choose(others, select)
            else:
                choice = self.choose_by_criterion(training, select)
            total += self.error_sums(training, ~training)[choice]
        return total


def kfold(folds):
    return [(folds != fold, folds == fold) for fold in np.unique(folds)]


def criterion(select, mse, counts, rows, columns):
    freedom, fit = counts + 1, rows * np.log(mse)
    bic = fit + freedom * np.log(rows)
    mdl = bic + 2 * np.log(special.comb(columns, counts))
    if rows < 2 * columns:
        mdl = np.where(counts <= rows / (2 * np.log(rows)), mdl, np.inf)
    return {"aic": fit + 2 * freedom, "bic": bic, "mdl": mdl, "gcv": mse / (1 - freedom / rows) ** 2}[select]
