"""Groups and SLOPE, against CVXPY."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fitting.brute_force import BruteForce, kfold
from tests.fitting.calls import NO_VALIDATION, along_path, as_sparse, fit, path_models, predict, refusal, solve
from tests.fitting.reference import Reference, assert_gap_bounds_the_distance, assert_optimal
from tests.fitting.samples import LOSSES, SMOOTH_LOSSES, groups, sample, shuffled_folds, with_column

# Neither contiguous nor covering every feature.
DISJOINT = [*groups([0, 4], [5, 1, 7]), {"features": [3, 6], "weight": 2.5}]
OVERLAPPING = groups([0, 1, 2], [2, 3, 4], [4, 5, 0], [5, 6])
CONVEX = {
    "groups": {"penalty": "group_lasso", "feature_groups": DISJOINT},
    "overlapping groups": {"penalty": "group_lasso", "feature_groups": OVERLAPPING},
    "sparse groups": {"penalty": "sparse_group_lasso", "feature_groups": DISJOINT, "alpha": 0.4},
    "latent groups": {"penalty": "latent_group_lasso", "feature_groups": OVERLAPPING},
    "slope": {"penalty": "slope", "slope": {"fdr": 0.2}},
}
DATA = {
    "weighted": sample(weights=True, offset=True),
    "wide": sample(20, 40),
    "nearly collinear": sample(correlation=0.999),
    "twin columns": with_column(sample(columns=7), sample(columns=7)["x"][:, 1]),
}


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_each_smooth_loss_reaches_the_optimum(method, loss):
    assert_optimal(sample(70, 8, loss, weights=True), lambda_=0.04, **LOSSES[loss], **CONVEX[method])


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("name", DATA)
def test_each_kind_of_data_reaches_the_optimum(method, name):
    assert_optimal(DATA[name], lambda_=0.02, **CONVEX[method])


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("options", [{"sparse": True}, {"fit_intercept": False, "standardize": False}], ids=str)
def test_sparse_input_and_the_textbook_form_reach_the_optimum(method, options):
    assert_optimal(sample(density=0.4, weights=True), lambda_=0.1, **CONVEX[method], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "group_lasso", "feature_groups": [{"features": [3, 4], "weight": 0}, *groups([0, 1])]},
        {"penalty": "sparse_group_lasso", "feature_groups": OVERLAPPING},
        {"penalty": "sparse_group_lasso", "feature_groups": DISJOINT, "alpha": 0},
        {"penalty": "sparse_group_lasso", "feature_groups": DISJOINT, "alpha": 1},
        {"penalty": "slope"},
        {"penalty": "slope", "slope": {"weights": [3, 3, 2, 2, 2, 1, 0, 0]}},
    ],
    ids=["free group", "sparse overlapping", "alpha 0", "alpha 1", "default slope", "tied and zero weights"],
)
def test_edge_options_reach_the_optimum(options):
    assert_optimal(DATA["weighted"], lambda_=0.2, **options)


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("solver", [{"tolerance": 0.05}, {"max_iterations": 1}], ids=str)
def test_the_gap_bounds_the_distance_when_the_solver_is_cut_short(method, loss, solver):
    assert_gap_bounds_the_distance(sample(30, 20, loss), solver, loss=loss, lambda_=0.02, **CONVEX[method])


@pytest.mark.parametrize("method", CONVEX)
def test_the_path_starts_at_the_null_model_and_every_point_is_solved(method):
    data, options = DATA["weighted"], CONVEX[method]
    result = fit(data, path_length=5, return_path=True, validation=NO_VALIDATION, **options)
    lambdas = along_path(result, "lambda")
    assert result["path"][0]["nonzero"] == 0
    assert solve(data, lambda_=0.99 * lambdas[0], **options)["diagnostics"]["nonzero"] > 0
    for strength, model in zip(lambdas, path_models(result), strict=True):
        reference = Reference(data, lambda_=strength, **options)
        assert reference.value_at(*model) == pytest.approx(reference.optimum(), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("method", CONVEX)
def test_validation_equals_fitting_each_fold_apart(method):
    data, folds, options = DATA["weighted"], shuffled_folds(60, 3), CONVEX[method]

    def train(part, strength):
        result = solve(part, lambda_=strength, **options)
        return result["intercept"], np.array(result["coefficients"])

    brute = BruteForce(data, train, lambdas=[0.6, 0.15, 0.02])
    result = fit(data, lambdas=brute.lambdas, validation={"fold_ids": folds}, **options)
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(folds))[0], rtol=2e-3)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds, nested=True), rel=2e-3)
    predictions = predict(result["model"], {"x": data["x"], "offset": data["offset"]})["predictions"]
    assert_allclose(predictions, result["intercept"] + data["offset"] + data["x"] @ result["coefficients"])


@pytest.mark.parametrize("method", CONVEX)
def test_unused_features_are_exactly_zero(method):
    data, options = DATA["weighted"], {"lambda_": 0.5, **CONVEX[method]}
    reference = Reference(data, **options)
    reference.optimum()
    unused = np.abs(reference.w.value[0]) < 1e-6
    assert unused.any()
    assert ((np.array(solve(data, **options)["coefficients"]) == 0) == unused).all()


def test_the_result_says_which_groups_are_in_the_model():
    options = {"penalty": "group_lasso", "feature_groups": groups([3, 4], [0, 5], [6, 7], [1, 2])}
    result = solve(sample(200, correlation=0), lambda_=0.5, **options)
    assert np.flatnonzero(result["coefficients"]).tolist() == [0, 1, 2, 5]
    assert result["active_groups"] == [1, 3]


def test_latent_groups_that_only_their_neighbours_fill_are_not_in_the_model():
    feature_groups = [*groups([0, 1], [2, 3]), {"features": [1, 2], "weight": 50}]
    result = solve(sample(200, 4), penalty="latent_group_lasso", feature_groups=feature_groups, lambda_=0.05)
    assert all(result["coefficients"])
    assert result["active_groups"] == [0, 1]


def test_latent_groups_are_reported_when_classes_are_fitted_one_against_the_rest():
    data = sample(90, 4, "multinomial")
    data = {"x": data["x"], "labels": data["y"].astype(str)}
    feature_groups = [*groups([0, 1], [2, 3]), {"features": [1, 2], "weight": 50}]
    result = solve(data, loss="squared", penalty="latent_group_lasso", feature_groups=feature_groups, lambda_=0.02)
    assert result["active_groups"] == [0, 1]


def _table():
    random = np.random.default_rng(0)
    size, town, colour = random.normal(size=120), random.integers(3, size=120), random.integers(4, size=120)
    price = size + 2 * town + random.normal(0, 0.3, 120)
    rows = zip(size.tolist(), town, colour, price.tolist(), strict=True)
    return {
        "records": [{"size": s, "town": "abc"[t], "colour": "wxyz"[c], "price": p} for s, t, c, p in rows],
        "target": "price",
    }


def test_each_text_column_is_a_group_by_default():
    result = solve(_table(), penalty="group_lasso", lambda_=0.3)
    assert result["spec"]["feature_groups_by_name"] == groups(["town"], ["colour"])
    assert result["active_groups"] == [0]
    numbered = solve(_table(), penalty="group_lasso", lambda_=0.3, feature_groups=groups([1, 2, 3], [4, 5, 6, 7]))
    assert_allclose(result["coefficients"], numbered["coefficients"], atol=1e-9)


def test_groups_can_name_columns_and_levels():
    options = {"penalty": "sparse_group_lasso", "lambda_": 0.05}
    named = solve(_table(), feature_groups_by_name=groups(["colour", "size"], ["town=c", "town=a"]), **options)
    numbered = solve(_table(), feature_groups=groups([0, 4, 5, 6, 7], [1, 3]), **options)
    assert_allclose(named["coefficients"], numbered["coefficients"], atol=1e-8)


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_a_screened_path_reaches_the_optimum(method, kind):
    data, options = sample(40, 160, density=0.1 if kind == "sparse" else 1, correlation=0.2), CONVEX[method]
    if "feature_groups" in options:
        size = 4 if options["feature_groups"] is DISJOINT else 6
        options = options | {"feature_groups": groups(*(range(first, first + size) for first in range(0, 152, 4)))}
    request = as_sparse(data) if kind == "sparse" else data
    result = fit(request, path_length=12, return_path=True, validation=NO_VALIDATION, **options)
    assert result["diagnostics"]["converged"]
    reference = Reference(data, lambda_=result["path"][8]["lambda"], **options)
    assert reference.value_at(*list(path_models(result))[8]) == pytest.approx(reference.optimum(), rel=1e-6)


def test_a_chain_of_groups_on_smooth_curves_is_certified():
    data = sample(50, 60, seed=4)
    data["x"] = np.cumsum(data["x"], axis=1)
    chain = groups(*(range(first, first + 5) for first in range(0, 56, 2)))
    for strength in (0.3, 0.03):
        assert_optimal(data, penalty="group_lasso", feature_groups=chain, lambda_=strength)


@pytest.mark.parametrize("method", CONVEX)
@pytest.mark.parametrize("shape", [(25, 8), (7, 8)], ids=["tall", "wide"])
def test_degrees_of_freedom_say_how_the_fit_follows_its_target(method, shape):
    data, options = sample(*shape, seed=1), {"lambda_": 0.03, **CONVEX[method]}

    def fitted(y):
        result = solve(data | {"y": y}, **options)
        return result["intercept"] + data["x"] @ result["coefficients"]

    nudges, base = 1e-4 * np.eye(shape[0]), fitted(data["y"])
    divergence = sum((fitted(data["y"] + nudge) - base)[row] / 1e-4 for row, nudge in enumerate(nudges))
    assert solve(data, **options)["diagnostics"]["degrees_of_freedom"] == pytest.approx(divergence, abs=0.02)


@pytest.mark.parametrize("method", CONVEX)
def test_a_criterion_can_choose(method):
    result = fit(sample(200), select="bic", path_length=15, validation=NO_VALIDATION, **CONVEX[method])
    assert all(result["coefficients"][:3])
    assert result["diagnostics"]["bic"] == pytest.approx(along_path(result, "criterion").min(), abs=0.01)


@pytest.mark.parametrize("method", CONVEX)
def test_a_constant_column_and_no_penalty_do_no_harm(method):
    data = with_column(sample(columns=7), 2.0)
    result = solve(data, lambda_=0, **CONVEX[method])
    assert_allclose(result["coefficients"], solve(data, penalty="none")["coefficients"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"penalty": "group_lasso", "feature_groups": groups([0, 8])}, "feature_groups"),
        ({"penalty": "group_lasso", "feature_groups": groups([-1])}, "feature_groups"),
        ({"penalty": "group_lasso", "feature_groups": groups([1, 2, 1])}, "feature_groups.0"),
        ({"penalty": "group_lasso", "feature_groups_by_name": groups(["x0", "x9"])}, "feature_groups_by_name"),
        ({"penalty": "group_lasso", "feature_groups": DISJOINT, "feature_groups_by_name": groups(["x0"])}, "feature_"),
        ({"penalty": "slope", "slope": {"weights": [0] * 8}}, "slope.weights"),
        ({"penalty": "group_lasso", "feature_groups": groups([])}, "feature_groups"),
        ({"penalty": "group_lasso", "feature_groups": [{"features": [0], "weight": -1}]}, "feature_groups"),
        ({"penalty": "group_lasso", "feature_groups": DISJOINT, "alpha": 0.5}, "alpha"),
        ({"penalty": "lasso", "feature_groups": DISJOINT}, "feature_groups"),
        ({"penalty": "lasso", "slope": {"fdr": 0.1}}, "slope"),
        ({"penalty": "slope", "slope": {"weights": [2, 1]}}, "slope.weights"),
        ({"penalty": "slope", "slope": {"weights": list(range(8))}}, "slope.weights"),
        ({"penalty": "slope", "slope": {"fdr": 1.5}}, "slope.fdr"),
        ({"penalty": "slope", "slope": {"fdr": 0.1, "weights": [1] * 8}}, "slope"),
        ({"penalty": "slope", "nonnegative": True}, "nonnegative"),
        ({"penalty": "slope", "loss": "absolute"}, "loss"),
    ],
    ids=lambda value: str(value)[:70],
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fit, sample(), **options).field.startswith(field)
