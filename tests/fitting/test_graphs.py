"""`laplacian` against dense linear algebra."""

import base64
import json
import zlib

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from tests.fitting.calls import NO_VALIDATION, along_path, as_sparse, fit, predict, refusal, solve, warning_codes

CHAIN = {"edges": [{"source": 0, "target": 2}, {"source": 2, "target": 1, "weight": 3}]}
POINTS = {"x": [[0], [1], [5], [6]], "labels": list("aabb"), "x_unlabelled": [[0.5], [5.5]]}


def as_edges(weights):
    pairs = np.argwhere(np.triu(weights)).tolist()
    return {"edges": [{"source": i, "target": j, "weight": weights[i, j]} for i, j in pairs]}


def mesh(size, seed=0, decades=1):
    """Points in a square, each joined to those nearby and to the next one to its right."""
    random = np.random.default_rng(seed)
    points = random.random((size, 2))
    joined, order = cdist(points, points) < 1.5 / size**0.5, points[:, 0].argsort()
    joined[order[:-1], order[1:]] = True
    weights = np.triu((joined | joined.T) * 10 ** random.uniform(-decades, 0, (size, size)), 1)
    return weights + weights.T, np.sin(4 * points[:, 0]) + 0.3 * random.normal(size=size)


def optimum(weights, y, shares, strength):
    """`shares` has an entry for each of the first nodes. Those with 0 are unlabelled."""
    laplacian, padding = np.diag(weights.sum(axis=1)) - weights, (0, len(weights) - len(y))
    v, values = np.pad(shares / shares.sum(), padding), np.pad(y, padding)
    if strength:
        return np.linalg.solve(np.diag(v) + strength * laplacian, v * values)
    free = v == 0
    values[free] = np.linalg.solve(laplacian[free][:, free], -laplacian[free][:, ~free] @ values[~free])
    return values


def roughness(weights, values):
    return (weights * np.subtract.outer(values, values) ** 2).sum() / 2


def objective(weights, y, shares, strength, values):
    return np.average((y - values[: len(y)]) ** 2, weights=shares) + strength * roughness(weights, values)


def nearest_weights(queries, points, count):
    squares = cdist(queries, points, "sqeuclidean")
    squares[squares == 0] = np.inf
    reach = np.sort(squares)[:, count - 1 : count]
    return np.where(squares <= reach, np.exp(-4 * squares / reach), 0), reach


@pytest.mark.parametrize("strength", [0, 1e-9, 0.01, 100])
@pytest.mark.parametrize(("size", "decades"), [(40, 1), (700, 1), (700, 6)])
def test_values_are_optimal_with_weights(size, decades, strength):
    weights, y = mesh(size, decades=decades)
    y, shares = y[:20], np.arange(20.0) % 4
    result = solve({"y": y, "weights": shares}, penalty="laplacian", graph=as_edges(weights), lambda_=strength)
    best = optimum(weights, y, shares, strength)
    assert result["diagnostics"]["converged"]
    assert result["fitted"] == pytest.approx(best, abs=1e-5)
    assert result["diagnostics"]["objective"] == pytest.approx(objective(weights, y, shares, strength, best))
    assert result["roughness"] == pytest.approx(roughness(weights, best), rel=1e-4)
    assert y.min() <= min(result["fitted"]) <= max(result["fitted"]) <= y.max()
    assert "model" not in result


@pytest.mark.parametrize("strength", [0, 0.05])
@pytest.mark.parametrize("steps", [1, 3, 5])
def test_gap_bounds_what_an_early_stop_misses(strength, steps):
    weights, y = mesh(700)
    y, shares = 50 * y[:20], np.ones(20)
    options = {"graph": as_edges(7 * weights), "lambda_": strength, "solver": {"max_iterations": steps}}
    result = solve({"y": y}, penalty="laplacian", **options)
    values, best = np.array(result["fitted"]), optimum(7 * weights, y, shares, strength)
    if strength:
        excess = np.subtract(*(objective(7 * weights, y, shares, strength, f) for f in (values, best)))
        assert 0 < excess <= result["diagnostics"]["duality_gap"]
    else:
        assert 0 < roughness(7 * weights, values) - roughness(7 * weights, best) <= result["roughness_gap"]
    assert not result["diagnostics"]["converged"]
    assert "not_converged" in warning_codes(result)


@pytest.mark.parametrize(("count", "solver"), [(30, "graph_reduction"), (480, "graph_multigrid")])
@pytest.mark.parametrize("given", [{}, {"lambdas": [1e4, 1, 0.3, 0.1, 1e-3, 1e-12, 0]}], ids=["grid", "listed"])
def test_folds_hide_labels_and_keep_nodes(count, solver, given):
    weights, y = mesh(600, seed=1)
    y, shares, folds = y[:count], 1.0 + np.arange(count) % 3, np.arange(count) % 4
    options = {"graph": as_edges(weights), "validation": {"fold_ids": folds}, **given}
    result = fit({"y": y, "weights": shares}, penalty="laplacian", **options)
    assert result["diagnostics"]["solver"] == solver
    for point in result["path"][:: 1 if given else 11]:
        held = sum(optimum(weights, y, shares * (folds != k), point["lambda"])[:count] * (folds == k) for k in range(4))
        assert point["validation_error"] == pytest.approx(np.average((y - held) ** 2, weights=shares), rel=1e-4)
    assert result["fitted"] == pytest.approx(optimum(weights, y, shares, result["lambda"]), abs=1e-4)
    assert result["held_out"]["error"] < result["held_out"]["baseline_error"]
    errors = along_path(result, "validation_error")
    assert errors[0] == pytest.approx(result["held_out"]["baseline_error"], rel=0.05)
    assert errors[-2] == pytest.approx(errors[-1], rel=0.02)


def test_classes_are_fitted_as_indicators():
    weights, y = mesh(400)
    codes, shares = np.digitize(y[:60], [-0.3, 0.2, 0.6, 0.9]), np.ones(60)
    labels = np.array(list("abcde"))
    result = solve({"labels": labels[codes]}, penalty="laplacian", graph=as_edges(weights), lambda_=0.01)
    indicators = np.eye(5)[:, codes]
    best = np.array([optimum(weights, row, shares, 0.01) for row in indicators])
    assert np.array(result["fitted_probabilities"]) == pytest.approx(best.T, abs=1e-5)
    assert result["fitted_labels"] == labels[best.argmax(axis=0)].tolist()
    total = sum(objective(weights, row, shares, 0.01, values) for row, values in zip(indicators, best, strict=True))
    assert result["diagnostics"]["objective"] == pytest.approx(total)


def test_unreachable_nodes_take_the_mean_or_the_shares():
    graph = {"edges": [*CHAIN["edges"], {"source": 4, "target": 5}, {"source": 3, "target": 0, "weight": 0}]}
    numbers = solve({"y": [1, 5], "weights": [3, 1]}, penalty="laplacian", graph=graph, lambda_=0)
    assert numbers["fitted"] == pytest.approx([1, 5, 4, 2, 2, 2])
    classes = solve({"labels": ["a", "b"], "weights": [3, 1]}, penalty="laplacian", graph=graph, lambda_=1)
    assert classes["fitted_probabilities"][3:] == [pytest.approx([0.75, 0.25])] * 3
    for result in (numbers, classes):
        assert result["unreachable_nodes"] == [3, 4, 5]
        assert "unreachable_nodes" in warning_codes(result)


def test_a_hidden_label_that_no_other_reaches_is_given_their_mean():
    graph = {"edges": [{"source": 0, "target": 1}]}
    result = fit({"y": [1, 3, 8]}, penalty="laplacian", graph=graph, lambda_=0, validation={"method": "loo"})
    assert result["held_out"]["error"] == pytest.approx((4 + 4 + 36) / 3)


@pytest.mark.parametrize(("level", "unit", "weight"), [(1e9, 1, 1), (0, 1e-100, 1e140), (0, 1e100, 1e-140)])
def test_units_do_not_matter(level, unit, weight):
    weights, y = mesh(300)
    plain = fit({"y": y[:40]}, penalty="laplacian", graph=as_edges(weights))
    moved = fit({"y": level + unit * y[:40]}, penalty="laplacian", graph=as_edges(weight * weights))
    assert moved["diagnostics"]["converged"]
    assert (np.array(moved["fitted"]) - level) / unit == pytest.approx(plain["fitted"], abs=1e-4)


@pytest.mark.parametrize("size", [10, 700])
def test_nodes_on_faint_links_keep_their_balance(size):
    weights, y = mesh(size)
    cluster = [(5, size, 1e-16), (6, size + 1, 3e-16), (size, size + 1, 1), (size + 1, size + 2, 1)]
    outlier = [(5, size + 3, 1e-200), (6, size + 3, 3e-200)]
    faint = [dict(zip(("source", "target", "weight"), link, strict=True)) for link in cluster + outlier]
    result = solve({"y": y[:4]}, penalty="laplacian", graph={"edges": as_edges(weights)["edges"] + faint}, lambda_=0)
    best = optimum(weights, y[:4], np.ones(4), 0)
    assert result["fitted"] == pytest.approx([*best, *[(best[5] + 3 * best[6]) / 4] * 4], abs=1e-5)
    assert result["diagnostics"]["converged"]


@pytest.mark.parametrize("width", [2, 30])
def test_neighbours_make_the_documented_graph_and_predict_new_rows(width):
    random = np.random.default_rng(0)
    x = 1e4 + random.normal(size=(1150, width)) * 10 ** random.uniform(-3, 3, width)
    x, new, y = x[:1100], x[1100:], random.normal(size=30)
    data = {"x": x[:30], "y": y, "x_unlabelled": x[30:]}
    result = solve(data, penalty="laplacian", lambda_=0.1, graph={"neighbors": 7}, test={"x": new, "y": np.zeros(50)})
    given, reach = nearest_weights(x / x.std(axis=0), x / x.std(axis=0), 7)
    given *= np.minimum(1, np.median(reach) / reach)
    best = optimum((given + given.T) / 2, y, np.ones(30), 0.1)
    assert result["fitted"] == pytest.approx(best, abs=1e-5)
    weights, _ = nearest_weights(new / x.std(axis=0), x / x.std(axis=0), 7)
    expected = weights @ best / weights.sum(axis=1)
    for rows in ({"x": new}, as_sparse({"x": new})):
        assert predict(result["model"], rows)["predictions"] == pytest.approx(expected, abs=1e-5)
    assert result["held_out"]["error"] == pytest.approx(np.mean(expected**2), rel=1e-4)
    assert y.min() <= predict(result["model"], {"x": [[1e150] * width]})["predictions"][0] <= y.max()


@pytest.mark.parametrize("seed", range(5))
def test_ten_labels_sort_two_half_moons(seed):
    x, truth = make_moons(1000, noise=0.08, random_state=seed)
    known = np.concatenate([np.flatnonzero(truth == moon)[:5] for moon in (0, 1)])
    rest = np.setdiff1d(np.arange(800), known)
    data = {"x": x[known], "labels": truth[known].astype(str)}
    result = fit(data | {"x_unlabelled": x[rest]}, penalty="laplacian")
    assert result["diagnostics"]["converged"]
    assert np.mean(np.array(result["fitted_labels"][10:], int) == truth[rest]) > 0.99
    new = predict(result["model"], {"x": x[800:]})
    assert np.mean(np.array(new["labels"], int) == truth[800:]) > 0.98
    assert np.sum(new["probabilities"], axis=1) == pytest.approx(1)
    line = predict(solve(data, penalty="ridge", lambda_=0.01)["model"], {"x": x[rest]})
    assert np.mean(np.array(line["labels"], int) == truth[rest]) < 0.92


def test_a_table_keeps_its_order():
    targets = [None, "a", "a", None, "b", "b"]
    records = [
        {"at": at, "side": "left" if at < 5 else "right", "kind": kind}
        for at, kind in zip([0, 1, 2, 10, 11, 12], targets, strict=True)
    ]
    data = {"records": records, "target": "kind"}
    result = fit(data, penalty="laplacian", graph={"neighbors": 2}, validation={"fold_ids": [0, 0, 1, 0, 0, 1]})
    assert result["fitted_labels"] == list("aaabbb")
    assert result["held_out"]["metrics"]["accuracy"] == 1
    assert not warning_codes(result) & {"rows_dropped", "lambda_at_grid_edge"}
    assert predict(result["model"], {"records": [{"at": 9, "side": "right"}]})["labels"] == ["b"]
    crossed = {"edges": [{"source": 0, "target": 4}, {"source": 3, "target": 1}]}
    assert solve(data, penalty="laplacian", graph=crossed, lambda_=0)["fitted_labels"] == list("baaabb")


def test_edges_with_features_give_a_model():
    result = solve({"x": [[0], [10]], "y": [1, 5]}, penalty="laplacian", graph=CHAIN | {"neighbors": 1}, lambda_=0)
    assert result["fitted"] == pytest.approx([1, 5, 4])
    assert predict(result["model"], {"x": [[2], [9]]})["predictions"] == [1, 5]


@pytest.mark.parametrize("width", [1, 12])
def test_copies_of_a_row_and_constant_targets(width):
    data = {"x": np.ones((30, width)), "y": np.full(30, 0.1), "x_unlabelled": np.ones((300, width))}
    result = fit(data, penalty="laplacian")
    assert result["fitted"] == [0.1] * 330
    assert result["diagnostics"]["converged"]


def test_one_label_for_each_class_is_fitted_without_validation():
    result = fit(POINTS | {"x": [[0], [6]], "labels": ["a", "b"]}, penalty="laplacian")
    assert result["fitted_labels"] == list("abab")
    assert result["lambda"] == 0
    assert "held_out" not in result
    assert warning_codes(result) == {"not_validated"}


@pytest.mark.parametrize(
    ("data", "options", "field"),
    [
        ({"y": [1, 2]}, {}, "data.x"),
        (POINTS, {"loss": "logistic"}, "loss"),
        (POINTS, {"select": "gcv"}, "select"),
        (POINTS, {"fit_intercept": True}, "fit_intercept"),
        (POINTS, {"return_path": True}, "return_path"),
        (POINTS, {"positive_class": "a"}, "positive_class"),
        (POINTS, {"graph": {"neighbors": 6}}, "graph.neighbors"),
        (POINTS, {"penalty": "ridge", "graph": {"neighbors": 2}}, "graph"),
        (POINTS | {"offset": [0, 0, 0, 1]}, {}, "data.offset"),
        ({"y": [1, 2]}, {"graph": CHAIN, "test": {"y": [1]}}, "test"),
        ({"y": [1, 2]}, {"graph": {"edges": [*CHAIN["edges"], {"source": 2, "target": 0}]}}, "graph.edges"),
        ({"y": [1, 2]}, {"graph": {"edges": [{"source": 0, "target": 2**31 - 1}]}}, "graph"),
    ],
)
def test_refusals(data, options, field):
    assert refusal(fit, data, **{"penalty": "laplacian", **options}).field == field


@pytest.mark.parametrize(
    "change",
    [{"neighbours": 7}, {"origin": [0.0, 0.0]}, {"values": ""}, {"points": "AAAA"}, {"points": "_" * 64}],
)
def test_a_model_of_the_wrong_shape_is_refused(change):
    prefix, _, payload = fit(POINTS, penalty="laplacian", validation=NO_VALIDATION)["model"].rpartition(".")

    def rebuilt(change):
        content = json.dumps(json.loads(base64.b64decode(payload)[:-4]) | change).encode()
        return f"{prefix}.{base64.b64encode(content + zlib.crc32(content).to_bytes(4)).decode()}"

    assert predict(rebuilt({}), {"x": [[0]]})["labels"] == ["a"]
    assert refusal(predict, rebuilt(change), {"x": [[0]]}).field == "model"
