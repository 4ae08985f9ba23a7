"""Several tasks: optimality against CVXPY and closed forms, validation, prediction and refusals."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import MultiTaskLasso
from sklearn.metrics.pairwise import rbf_kernel

from tests.fitting.calls import (
    along_path,
    as_sparse,
    fit,
    model_of,
    path_models,
    predict,
    refusal,
    solve,
    take_rows,
    warning_codes,
)

# CVXPY's own doubts do not matter: its objective is compared with ours in both directions.
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

SIMILARITY = np.array([[0, 1, 0.2, 0], [1, 0, 0, 0], [0.2, 0, 0, 0], [0, 0, 0, 0]])
COUPLED = {
    "multitask_lasso": {},
    "nuclear": {},
    "task_mean": {},
    "task_clusters": {"clusters": [7, 3, 7, 7]},
    "task_graph": {"similarity": SIMILARITY},
}
PENALTIES = COUPLED | {"ridge": {}, "lasso": {}, "elastic_net": {}}
LAYOUTS = ["columns", "rows"]
NAMES = ["0", "1", "2", "3"]


def related(layout, rows=120, features=5, *, loss="squared", count=4, seed=0, truth=None, noise=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features))
    if truth is None:
        truth = (random.normal(size=features) + random.normal(size=(count, features)) / 3) * (np.arange(features) < 3)
    eta = x @ truth.T + random.normal(size=len(truth)) / 2
    y = (
        eta + noise * random.normal(size=eta.shape)
        if loss == "squared"
        else 1.0 * (random.random(eta.shape) < expit(eta))
    )
    x = x * np.linspace(0.5, 3, features) + 1
    if layout == "columns":
        return {"x": x, "y_matrix": y}
    tasks = random.permutation(rows) % len(truth)
    return {"x": x, "y": y[np.arange(rows), tasks], "task_ids": tasks.astype(str)}


def with_weights_and_offset(data):
    random, rows = np.random.default_rng(1), len(data["x"])
    return data | {"weights": random.integers(0, 4, rows).astype(float), "offset": random.normal(size=rows) / 3}


class Reference:
    """The contract's objective, written for CVXPY."""

    def __init__(self, data, penalty, tasks, loss="squared", fit_intercept=True):
        x = data["x"]
        weights = data.get("weights", np.ones(len(x)))
        weights = weights / weights.sum()
        scale = np.sqrt(weights @ (x - fit_intercept * (weights @ x)) ** 2)
        if "y_matrix" in data:
            y, shares = data["y_matrix"], weights[:, None]
        else:
            own = np.eye(len(set(data["task_ids"])))[data["task_ids"].astype(int)]
            y, shares = data["y"][:, None], own.shape[1] * own * weights[:, None]
        count = max(y.shape[1], shares.shape[1])
        self.w, self.b = cp.Variable((count, x.shape[1])), cp.Variable((1, count))
        eta = (
            x @ self.w.T + fit_intercept * np.ones((len(x), 1)) @ self.b + data.get("offset", np.zeros(len(x)))[:, None]
        )
        losses = cp.square(y - eta) if loss == "squared" else cp.logistic(cp.multiply(1 - 2 * y, eta))
        self.loss = cp.sum(cp.multiply(shares, losses))
        u = self.w @ np.diag(scale)
        self.cost = self._cost(u, penalty, tasks, count) + tasks.get("ridge", 0) * cp.sum_squares(u)

    @staticmethod
    def _cost(u, penalty, tasks, count):
        if penalty == "task_graph":
            pairs = product(range(count), repeat=2)
            return sum(tasks["similarity"][t, s] * cp.sum_squares(u[t] - u[s]) for t, s in pairs)
        if penalty.startswith("task"):
            clusters = np.array(tasks.get("clusters", [0] * count))
            together = clusters == clusters[:, None]
            return cp.sum_squares(u - together / together.sum(axis=1) @ u)
        if penalty in ("multitask_lasso", "nuclear"):
            return cp.normNuc(u) if penalty == "nuclear" else cp.sum(cp.norm(u, axis=0))
        alpha = {"ridge": 0, "lasso": 1, "elastic_net": 0.5}[penalty]
        return alpha * cp.sum(cp.abs(u)) + (1 - alpha) * cp.sum_squares(u)

    def at(self, strength, intercepts, coefficients):
        self.w.value, self.b.value = coefficients, intercepts[None]
        return self.loss.value + strength * self.cost.value

    def least(self, strength):
        """The objective of CVXPY's solution, which is never below the true minimum."""
        cp.Problem(cp.Minimize(self.loss + strength * self.cost)).solve("CLARABEL", canon_backend="SCIPY")
        return self.loss.value + strength * self.cost.value


def assert_optimal(data, penalty, tasks, strength, **options):
    result = solve(data, penalty=penalty, tasks=tasks, lambda_=strength, **options)
    reference, diagnostics = Reference(data, penalty, tasks, **options), result["diagnostics"]
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(reference.at(strength, *model_of(result)), rel=1e-9)
    assert 1 - 1e-6 <= diagnostics["objective"] / reference.least(strength) <= 1 + 1e-9


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_weighted_fit_is_optimal(penalty, layout, loss):
    data = with_weights_and_offset(related(layout, 160, 4, loss=loss))
    assert_optimal(data, penalty, PENALTIES[penalty], 0.1, loss=loss)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("penalty", COUPLED)
def test_wide_fit_with_no_intercept_is_optimal(penalty, layout):
    ridge = {"ridge": 0.3} if penalty.startswith("task") else {}
    assert_optimal(related(layout, 24, 30), penalty, COUPLED[penalty] | ridge, 0.3, fit_intercept=False)


@pytest.mark.parametrize("penalty", ["task_clusters", "task_graph"])
def test_tall_fit_with_a_ridge_is_optimal(penalty):
    random = np.random.default_rng(0)
    links = np.triu(random.random((12, 12)) > 0.8, 1) * 1.0
    tasks = {"clusters": random.integers(3, size=12)} if penalty == "task_clusters" else {"similarity": links + links.T}
    assert_optimal(related("rows", 400, 28, count=12), penalty, tasks | {"ridge": 0.2}, 0.1)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_task_with_one_row(penalty):
    data = related("rows", 40, count=3)
    data["task_ids"][0] = "3"
    assert_optimal(data, penalty, PENALTIES[penalty], 0.2)
    result = fit(data, penalty=penalty, tasks=PENALTIES[penalty], path_length=4, validation={"nested": False})
    assert result["held_out"]["task_errors"][3]["rows"] == 1


@pytest.mark.parametrize("penalty", COUPLED)
def test_path_points_are_near_their_optima(penalty):
    data = related("rows", 60, 6)
    data["x"][:, 5] = data["x"][:, 0] + data["x"][:, 1]
    result = fit(data, penalty=penalty, tasks=COUPLED[penalty], return_path=True, validation={"method": "none"})
    reference, points = Reference(data, penalty, COUPLED[penalty]), list(path_models(result))
    for index in np.array([1, 2, 3]) * len(points) // 4:
        strength = result["path"][index]["lambda"]
        assert reference.at(strength, *points[index]) <= reference.least(strength) * (1 + 1e-6)
    if penalty in ("multitask_lasso", "nuclear"):
        assert not points[0][1].any()
        assert points[1][1].any()


@pytest.mark.parametrize("penalty", ["multitask_lasso", "nuclear", "task_graph"])
def test_gap_bounds_the_error_of_an_early_stop(penalty):
    data = related("rows", loss="logistic")
    options = {"penalty": penalty, "tasks": COUPLED[penalty], "loss": "logistic", "lambda_": 0.02}
    early, best = solve(data, **options, solver={"max_iterations": 2})["diagnostics"], solve(data, **options)
    excess = early["objective"] - best["diagnostics"]["objective"]
    assert not early["converged"]
    assert 0 < excess <= early.get("duality_gap", np.inf)


@pytest.mark.parametrize(("rows", "features", "count"), [(30, 200, 6), (400, 10, 3), (40, 12, 50)])
def test_multitask_lasso_matches_scikit_learn(rows, features, count):
    data = related("columns", rows, features, count=count)
    peer = MultiTaskLasso(alpha=0.2, tol=1e-13, max_iter=100_000).fit(data["x"], data["y_matrix"])
    intercepts, coefficients = model_of(solve(data, penalty="multitask_lasso", lambda_=0.4, standardize=False))
    np.testing.assert_allclose(coefficients, peer.coef_, atol=1e-6)
    np.testing.assert_allclose(intercepts, peer.intercept_, atol=1e-5)
    np.testing.assert_array_equal(coefficients != 0, peer.coef_ != 0)


def test_multinomial_selects_features_for_all_classes():
    columns = related("columns", 200, 8, truth=3 * np.eye(3, 8))
    data = {"x": columns["x"], "labels": columns["y_matrix"].argmax(axis=1).astype(str)}
    result = solve(data, penalty="multitask_lasso", lambda_=0.08)
    intercepts, coefficients = model_of(result)
    np.testing.assert_array_equal(coefficients != 0, np.tile(np.arange(8) < 3, (3, 1)))
    shares = np.exp(data["x"] @ coefficients.T + intercepts)
    errors = shares / shares.sum(axis=1, keepdims=True) - np.eye(3)[data["labels"].astype(int)]
    gradient, u = errors.T @ data["x"] / data["x"].std(axis=0) / 200, coefficients[:, :3]
    np.testing.assert_allclose(gradient[:, :3], -0.08 * u / np.linalg.norm(u, axis=0), atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nuclear_reports_its_rank(layout):
    random = np.random.default_rng(0)
    data = related(layout, 900, 8, truth=random.normal(size=(6, 2)) @ random.normal(size=(2, 8)), noise=0.1)
    result = solve(data, penalty="nuclear", lambda_=0.5)
    assert result["rank"] == np.linalg.matrix_rank(model_of(result)[1], tol=1e-9) == 2


@pytest.mark.parametrize(("layout", "loss"), [("columns", "squared"), ("rows", "squared"), ("rows", "logistic")])
def test_clusters_are_learnt(layout, loss):
    random, clusters = np.random.default_rng(2), [0, 1, 1, 2, 0, 2, 1, 0, 2]
    data = related(layout, 900, 4, loss=loss, truth=2 * np.eye(3, 4)[clusters] + random.normal(size=(9, 4)) / 10)
    learnt = solve(data, penalty="task_clusters", loss=loss, tasks={"cluster_count": 3}, lambda_=1)
    given = solve(data, penalty="task_clusters", loss=loss, tasks={"clusters": clusters}, lambda_=1)
    assert learnt["clusters"] == clusters
    assert learnt["diagnostics"]["converged"]
    assert "duality_gap" not in learnt["diagnostics"]
    np.testing.assert_allclose(model_of(learnt)[1], model_of(given)[1], atol=1e-4)


@pytest.mark.parametrize("penalty", COUPLED)
def test_coupled_tasks_beat_separate_fits_on_new_rows(penalty):
    data = related("rows", 2180, 12, count=12, seed=3)
    tasks = {"task_clusters": {"cluster_count": 2}, "task_graph": {"similarity": np.ones((12, 12))}}.get(penalty)
    train = take_rows(data, np.argsort(data["task_ids"], kind="stable")[np.arange(2180) % 182 < 15])
    options = {"test": take_rows(data, ~np.isin(data["y"], train["y"])), "path_length": 15, "validation": {"folds": 5}}
    coupled = fit(train, penalty=penalty, tasks=tasks, **options)["held_out"]["error"]
    assert coupled < 0.95 * min(fit(train, penalty=name, **options)["held_out"]["error"] for name in ("ridge", "lasso"))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_held_out_errors_are_those_of_refitting(layout, loss):
    data, folds = related(layout, loss=loss), np.arange(120) % 3
    data["weights"] = 1.0 + np.arange(120) % 4
    options = {"penalty": "task_mean", "loss": loss, "lambda_": 0.3}
    held_out = fit(data, **options, validation={"fold_ids": folds})["held_out"]
    y = data["y_matrix"] if layout == "columns" else data["y"][:, None]
    eta = np.empty(y.shape)
    for fold in range(3):
        reply = predict(solve(take_rows(data, folds != fold), **options)["model"], new_rows(data, folds == fold))
        values = reply.get("scores") or reply.get("prediction_matrix") or reply["predictions"]
        eta[folds == fold] = np.reshape(values, (40, -1))
    errors = (y - eta) ** 2 if loss == "squared" else np.logaddexp(0, (1 - 2 * y) * eta)
    own = np.ones((120, 4)) if layout == "columns" else data["task_ids"][:, None] == NAMES
    weights = own * data["weights"][:, None]
    assert held_out["error"] == pytest.approx((errors * weights).sum() / weights.sum(), rel=1e-3)
    assert [(entry["task"], entry["rows"]) for entry in held_out["task_errors"]] == list(
        zip(NAMES, own.sum(axis=0), strict=True)
    )
    by_task = [entry["error"] for entry in held_out["task_errors"]]
    np.testing.assert_allclose(by_task, (errors * weights).sum(axis=0) / weights.sum(axis=0), rtol=1e-3)
    if loss == "logistic":
        right = ((eta > 0) == y) * weights
        assert held_out["metrics"]["accuracy"] == pytest.approx(right.sum() / weights.sum(), abs=0.01)


def new_rows(data, rows=slice(None)):
    return {name: data[name][rows] for name in ("x", "task_ids") if name in data}


def test_folds_are_drawn_within_tasks():
    """Each task's two rows have one target, so the baseline is exact only if no fold holds both."""
    tasks = np.arange(60) // 2
    data = {"x": np.random.default_rng(0).normal(size=(60, 2)), "y": 1.0 * tasks, "task_ids": tasks.astype(str)}
    held_out = fit(data, penalty="task_mean", lambda_=1, validation={"folds": 2})["held_out"]
    assert held_out["baseline_error"] == pytest.approx(0, abs=1e-20)


def test_an_unseen_task_gets_the_mean_model():
    data = related("rows")
    result, rows = solve(data, penalty="nuclear", lambda_=0.1), {"x": data["x"][:2], "task_ids": ["new", "2"]}
    intercepts, coefficients = model_of(result)
    every = rows["x"] @ coefficients.T + intercepts
    reply = predict(result["model"], rows)
    np.testing.assert_allclose(reply["predictions"], [every[0].mean(), every[1, 2]])
    assert warning_codes(reply) == {"unseen_task"}
    tested = solve(data, penalty="nuclear", lambda_=0.1, test=rows | {"y": reply["predictions"]})
    assert tested["held_out"]["error"] == pytest.approx(0, abs=1e-12)
    assert "unseen_task" in warning_codes(tested)


@pytest.mark.parametrize("penalty", ["task_mean", "lasso"])
def test_a_task_of_one_class_gets_finite_odds(penalty):
    data = related("rows", loss="logistic", count=3)
    data["task_ids"][0], data["y"][0] = "3", 1
    result = solve(data, penalty=penalty, loss="logistic", lambda_=0.05)
    assert result["diagnostics"]["converged"]
    assert "one_class_task" in warning_codes(result)
    np.testing.assert_allclose(predict(result["model"], new_rows(data, [0]))["probabilities"], [[0.25, 0.75]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_set_the_order_and_tables_and_sparse_rows_agree(layout):
    data, order = related(layout), [2, 0, 3, 1]
    options = {"penalty": "task_graph", "lambda_": 0.2}
    expected = model_of(solve(data, **options, tasks={"similarity": SIMILARITY}))[1][order]
    tasks = {"names": [NAMES[task] for task in order], "similarity": SIMILARITY[order][:, order]}
    columns = dict(zip("abcde", data["x"].T, strict=True))
    if layout == "columns":
        columns, roles = columns | dict(zip(NAMES, data["y_matrix"].T, strict=True)), {"targets": NAMES}
    else:
        columns, roles = columns | {"y": data["y"], "t": data["task_ids"]}, {"target": "y", "task_column": "t"}
    table = {"records": [{name: values[row] for name, values in columns.items()} for row in range(120)], **roles}
    for form in (data, as_sparse(data), table):
        result = solve(form, **options, tasks=tasks)
        assert result["task_names"] == tasks["names"]
        np.testing.assert_allclose(model_of(result)[1], expected, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("penalty", ["task_mean", "task_clusters", "task_graph"])
def test_rbf_kernel_matches_its_closed_form(penalty, layout):
    data, same = related(layout, 32, 3), np.equal.outer(*[COUPLED["task_clusters"]["clusters"]] * 2)
    coupling = {
        "task_mean": np.eye(4) - 1 / 4,
        "task_clusters": np.eye(4) - same / same.sum(axis=1),
        "task_graph": 2 * (np.diag(SIMILARITY.sum(axis=1)) - SIMILARITY),
    }[penalty]
    result = solve(data, penalty=penalty, tasks=COUPLED[penalty], kernel={"name": "rbf", "gamma": 0.5}, lambda_=0.05)
    if layout == "columns":
        (rows, tasks), y = np.divmod(np.arange(128), 4), data["y_matrix"].ravel()
    else:
        rows, tasks, y = np.arange(32), data["task_ids"].astype(int), data["y"]
    covariance = np.linalg.inv(coupling + result["spec"]["tasks"]["ridge"] * np.eye(4))[tasks][:, tasks]
    kernel, own = rbf_kernel(data["x"][rows] / data["x"].std(axis=0), gamma=0.5) * covariance, np.eye(4)[tasks]
    system = np.block([[kernel + 0.05 * len(y) / 4 * np.eye(len(y)), own], [own.T, np.zeros((4, 4))]])
    expected = np.hstack([kernel, own]) @ np.linalg.solve(system, np.append(y, np.zeros(4)))
    reply = predict(result["model"], new_rows(data))
    assert result["diagnostics"]["converged"]
    np.testing.assert_allclose(np.ravel(reply.get("predictions") or reply["prediction_matrix"]), expected, atol=1e-6)


def test_linear_kernel_changes_nothing():
    data, options = related("rows"), {"penalty": "task_mean", "path_length": 5, "validation": {"folds": 3}}
    plain, through = fit(data, **options), fit(data, **options, kernel={"name": "linear"})
    np.testing.assert_allclose(along_path(through, "validation_error"), along_path(plain, "validation_error"))


def test_separable_classes_need_a_ridge():
    data = related("rows")
    data["y"] = 1.0 * (data["x"][:, 0] > 1)
    options = {"penalty": "task_mean", "loss": "logistic", "lambda_": 0.1}
    assert refusal(solve, data, **options).code == "no_solution"
    assert solve(data, **options, tasks={"ridge": 0.1})["diagnostics"]["converged"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"penalty": "task_graph"}, "tasks.similarity"),
        ({"penalty": "task_graph", "tasks": {"similarity": np.triu(SIMILARITY)}}, "tasks.similarity"),
        ({"penalty": "task_graph", "tasks": {"similarity": -SIMILARITY}}, "tasks.similarity"),
        ({"penalty": "task_clusters"}, "tasks"),
        ({"penalty": "task_clusters", "tasks": {"clusters": [0, 1]}}, "tasks.clusters"),
        ({"penalty": "task_clusters", "tasks": {"cluster_count": 5}}, "tasks.cluster_count"),
        ({"penalty": "task_clusters", "tasks": {"clusters": [0] * 4, "cluster_count": 2}}, "tasks.cluster_count"),
        ({"penalty": "task_mean", "tasks": {"clusters": [0] * 4}}, "tasks.clusters"),
        ({"penalty": "task_mean", "tasks": {"names": NAMES[1:]}}, "tasks.names"),
        ({"penalty": "task_mean", "tasks": {"names": [*NAMES, "4"]}}, "tasks.names"),
        ({"penalty": "task_mean", "tasks": {"names": [*NAMES, "0"]}}, "tasks.names"),
        ({"penalty": "nuclear", "kernel": {"name": "rbf"}}, "kernel"),
        ({"penalty": "nuclear", "loss": "huber"}, "loss"),
        ({"penalty": "nuclear", "loss": "logistic"}, "loss"),
        ({"penalty": "ridge", "select": "aic"}, "select"),
        ({"penalty": "slope"}, "penalty"),
    ],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_refusals(layout, options, field):
    assert refusal(fit, related(layout), **options).field.startswith(field)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"penalty": "nuclear"}, "data"),
        ({"penalty": "multitask_lasso"}, "data"),
        ({"penalty": "ridge", "tasks": {"names": ["a"]}}, "tasks"),
    ],
)
def test_one_target_is_not_tasks(options, field):
    data = related("rows")
    assert refusal(fit, {"x": data["x"], "y": data["y"]}, **options).field == field
