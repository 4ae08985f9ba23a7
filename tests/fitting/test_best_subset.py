"""The l0 penalty against enumeration."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from tests.fitting.brute_force import BruteForce, criterion, kfold, ridge
from tests.fitting.calls import NO_VALIDATION, along_path, as_sparse, fit, path_models, refusal, solve, warning_codes
from tests.fitting.reference import scales, shares
from tests.fitting.samples import sample, shuffled_folds, with_column


def tangled(seed, rows=40, columns=9, **options):
    """Columns that nearly cancel in combination, where adding one feature at a time goes wrong."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)) @ random.normal(size=(3, columns)) + 0.3 * random.normal(size=(rows, columns))
    y = x[:, :5] @ random.normal(0, 2, 5) + random.normal(size=rows)
    return sample(rows, columns, seed=seed, **options) | {"x": x, "y": y}


def best_subset(data, size, shrinkage=0.0):
    """The least objective, with its intercept and coefficients."""
    candidates, count = [], data["x"].shape[1]
    for subset in map(list, combinations(range(count), size)):
        w = np.zeros(count)
        intercept, w[subset] = ridge(data | {"x": data["x"][:, subset]}, shrinkage)
        residuals = data["y"] - data.get("offset", 0) - intercept - data["x"] @ w
        candidates.append((shares(data) @ residuals**2 + shrinkage * np.sum((scales(data) * w) ** 2), intercept, w))
    return min(candidates, key=lambda candidate: candidate[0])


@cache
def best_of_each_size(seed):
    return [best_subset(tangled(seed), size) for size in range(10)]


@pytest.mark.parametrize("seed", range(5))
def test_each_size_is_the_proven_best(seed):
    for size, (objective, _, w) in enumerate(best_of_each_size(seed)):
        result = solve(tangled(seed), penalty="l0", subset={"size": size})
        assert_allclose(result["coefficients"], w, rtol=1e-6, atol=0)
        assert result["diagnostics"]["objective"] == pytest.approx(objective)
        assert result["diagnostics"]["optimal"]


@pytest.mark.parametrize("shrinkage", [0, 0.05])
@pytest.mark.parametrize("form", [dict, as_sparse])
def test_weights_offsets_ridge_and_sparse_input(shrinkage, form):
    data = tangled(0, weights=True, offset=True)
    objective, intercept, w = best_subset(data, 4, shrinkage)
    result = solve(form(data), penalty="l0", subset={"size": 4, "ridge": shrinkage})
    assert_allclose([result["intercept"], *result["coefficients"]], [intercept, *w], rtol=1e-6)
    assert result["diagnostics"]["objective"] == pytest.approx(objective)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strength", [0.01, 0.1, 1, 1000])
def test_lambda_is_the_price_of_a_feature(seed, strength):
    expected = min(best[0] + strength * size for size, best in enumerate(best_of_each_size(seed)))
    diagnostics = solve(tangled(seed), penalty="l0", lambda_=strength)["diagnostics"]
    assert diagnostics["objective"] == pytest.approx(expected)
    assert diagnostics["optimal"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("select", ["aic", "bic", "mdl"])
def test_a_criterion_compares_the_best_subset_of_each_size(seed, select):
    bests = best_of_each_size(seed)
    size = np.argmin(criterion(select, np.array([best[0] for best in bests]), np.arange(10), 40, 9))
    assert_allclose(solve(tangled(seed), penalty="l0", select=select)["coefficients"], bests[size][2], rtol=1e-6)


def test_the_extended_bic_charges_each_feature_alike():
    losses, sizes = np.array([best[0] for best in best_of_each_size(0)]), np.arange(10)
    expected = criterion("bic", losses, sizes, 40, 9) + 2 * sizes * np.log(9)
    result = solve(tangled(0), penalty="l0", select="ebic")
    assert_allclose(along_path(result, "criterion"), expected)
    assert result["subset_size"] == expected.argmin()


@pytest.mark.parametrize("nested", [False, True])
def test_validation_searches_again_in_every_fold(nested):
    data, folds = tangled(1, columns=6), shuffled_folds(40, 4)
    brute = BruteForce(data, lambda part, size: best_subset(part, size)[1:], lambdas=range(7))
    result = fit(data, penalty="l0", validation={"fold_ids": folds, "nested": nested})
    assert result["diagnostics"]["nonzero"] == brute.choose(kfold(folds))
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds, nested=nested))


@pytest.mark.parametrize("select", ["aic", "bic", "mdl"])
@pytest.mark.parametrize("seed", range(3))
def test_a_perfect_fit_does_not_fool_the_criteria(select, seed):
    x = sample(50, 12, seed=seed)["x"]
    result = solve({"x": x, "y": 1 + x[:, [2, 7]] @ [0.3, -1.7]}, penalty="l0", select=select)
    assert np.flatnonzero(result["coefficients"]).tolist() == [2, 7]


def test_twin_and_constant_columns_do_not_waste_a_place():
    data = tangled(2)
    result = solve(with_column(with_column(data, data["x"][:, 0]), 1.0), penalty="l0", subset={"size": 5})
    assert result["diagnostics"]["objective"] == pytest.approx(best_of_each_size(2)[5][0])


@pytest.mark.parametrize("size", [1, 2, 3])
def test_logistic_subsets_equal_enumeration(size):
    data = sample(80, 7, "logistic", weights=True, correlation=0.8)

    def loss(subset):
        x = data["x"][:, subset]
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
        eta = model.fit(x, data["y"], sample_weight=data["weights"]).decision_function(x)
        return shares(data) @ (np.logaddexp(0, eta) - data["y"] * eta)

    result = solve(data, loss="logistic", penalty="l0", subset={"size": size})
    assert result["diagnostics"]["objective"] == pytest.approx(min(map(loss, combinations(range(7), size))))
    assert result["diagnostics"]["optimal"]


def test_wide_data_finds_the_true_features_but_claims_no_proof():
    result = fit(sample(150, 600, correlation=0.2), penalty="l0", select="mdl", validation=NO_VALIDATION)
    assert np.flatnonzero(result["coefficients"]).tolist() == [0, 1, 2]
    assert not result["diagnostics"]["optimal"]


def test_no_swap_improves_the_local_search():
    data = tangled(3, rows=50, columns=60)
    result = solve(data, penalty="l0", subset={"size": 4})
    chosen = set(np.flatnonzero(result["coefficients"]))
    for leaving in chosen:
        for entering in set(range(60)) - chosen:
            swapped = data | {"x": data["x"][:, sorted(chosen - {leaving} | {entering})]}
            assert best_subset(swapped, 4)[0] >= result["diagnostics"]["objective"] * (1 - 1e-9)


def least_loss(data, size):
    """The least mean squared error of any subset of this size, by brute force on the covariances."""
    covariance = np.cov(np.column_stack([data["x"], data["y"]]).T, bias=True)
    subsets = np.array(list(combinations(range(data["x"].shape[1]), size)))
    products = covariance[-1, subsets]
    solved = np.linalg.solve(covariance[subsets[:, :, None], subsets[:, None, :]], products[..., None])[..., 0]
    return covariance[-1, -1] - (solved * products).sum(axis=1).max()


def test_branch_and_bound_finds_what_swaps_miss():
    missed = 0
    for seed in range(12):
        data = tangled(seed, rows=22, columns=16)
        expected = [least_loss(data, size) for size in range(1, 9)]
        path = solve(data, penalty="l0", path_length=9, return_path=True)
        found = [np.mean((data["y"] - b - data["x"] @ w[0]) ** 2) for b, w in path_models(path)]
        assert_allclose(found[1:], expected, rtol=1e-8)
        assert path["diagnostics"]["optimal"]
        for size in (4, 6, 8):
            local = solve(data, penalty="l0", subset={"size": size, "max_nodes": 0})["diagnostics"]
            assert not local["optimal"]
            missed += local["objective"] > expected[size - 1] * (1 + 1e-6)
    assert missed


def test_more_features_are_proven_on_request_and_within_the_budget():
    data = tangled(0, rows=60, columns=45)
    results = [solve(data, penalty="l0", subset={"size": 3, "max_nodes": nodes}) for nodes in (None, 2, 10**6)]
    assert [result["diagnostics"]["optimal"] for result in results] == [False, False, True]
    assert [warning_codes(result) for result in results] == [set(), {"not_proven"}, set()]
    assert results[-1]["diagnostics"]["objective"] == pytest.approx(least_loss(data, 3))


def test_a_near_perfect_fit_still_tells_a_small_effect_from_noise():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 10))
    rest = x[:, 4] + 0.1 * random.normal(size=200)
    plain, extreme = (solve({"x": x, "y": big * x[:, 1] + rest}, penalty="l0", select="mdl") for big in (1, 1e8))
    assert_allclose(np.delete(extreme["coefficients"], 1), np.delete(plain["coefficients"], 1), rtol=1e-5)
    assert plain["diagnostics"]["nonzero"] < 4


@pytest.mark.parametrize("options", [{"select": "mdl"}, {"validation": {"folds": 3}}, {"subset": {"size": 6}}], ids=str)
def test_a_perfect_fit_on_wide_data_keeps_only_its_own_features(options):
    x = sample(80, 1500, correlation=0.2)["x"]
    result = solve({"x": x, "y": 1 + x[:, [2, 700, 1400]] @ [0.3, -1.7, 1]}, penalty="l0", **options)
    assert np.flatnonzero(result["coefficients"]).tolist() == [2, 700, 1400]


@pytest.mark.parametrize("form", [dict, as_sparse])
def test_a_feature_that_only_helps_beside_its_near_twin_is_found_among_thousands(form):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 2000)) * (random.random((100, 2000)) < 0.2)
    hidden = random.normal(size=100)
    x[:, 0] = random.normal(size=100)
    x[:, 1] = x[:, 0] + 0.01 * hidden
    y = 5 * x[:, 0] + hidden + 0.1 * random.normal(size=100)
    assert np.flatnonzero(solve(form({"x": x, "y": y}), penalty="l0", subset={"size": 2})["coefficients"]).tolist() == [
        0,
        1,
    ]


@pytest.mark.parametrize("options", [{"select": "mdl"}, {"lambda_": 0.04}], ids=str)
def test_logistic_local_search_finds_the_true_features_of_wide_data(options):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 900))
    y = x[:, [5, 400, 800]] @ [2, -2, 2] + random.logistic(size=300) > 0
    result = solve({"x": x, "y": y.astype(int)}, loss="logistic", penalty="l0", **options)
    assert np.flatnonzero(result["coefficients"]).tolist() == [5, 400, 800]
    assert result["diagnostics"]["converged"]


def test_separable_classes_need_a_ridge():
    x = sample(40, 5)["x"]
    data = {"x": x, "y": (x[:, 2] > np.median(x[:, 2])).astype(int)}
    error = refusal(solve, data, loss="logistic", penalty="l0", select="bic")
    assert (error.field, error.code) == ("subset.ridge", "no_solution")
    result = solve(data, loss="logistic", penalty="l0", select="bic", subset={"ridge": 1e-3})
    assert np.flatnonzero(result["coefficients"]).tolist() == [2]


def test_a_ridge_term_lowers_the_degrees_of_freedom():
    data = tangled(0)
    result = solve(data, penalty="l0", subset={"size": 4, "ridge": 0.3})
    values = np.linalg.eigvalsh(np.corrcoef(data["x"][:, np.flatnonzero(result["coefficients"])].T))
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(1 + np.sum(values / (values + 0.3)))


def test_the_path_lists_sizes_and_its_spec_can_be_sent_again():
    result = fit(tangled(0), penalty="l0", path_length=3)
    assert along_path(result, "size").tolist() == [0, 1, 2]
    assert "lambda" not in result | result["path"][0]
    assert (result["subset_size"], warning_codes(result)) == (2, {"size_at_grid_edge"})
    assert fit(tangled(0), **result["spec"])["coefficients"] == result["coefficients"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"subset": {"size": 10}}, "subset.size"),
        ({"subset": {"size": -1}}, "subset.size"),
        ({"subset": {"ridge": -1}}, "subset.ridge"),
        ({"subset": {"size": 2}, "lambda_": 1}, ("subset", "lambda")),
        ({"subset": {"size": 2}, "penalty": "lasso"}, "subset"),
        ({"loss": "poisson", "data": sample(loss="poisson")}, "loss"),
        ({"subset": {"max_nodes": 5}, "data": sample(10, 300)}, "subset.max_nodes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fit, **{"data": tangled(0), "penalty": "l0", **options}).field.startswith(field)
