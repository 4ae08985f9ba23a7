"""The l0 penalty against enumeration."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from tests.fitting.brute_force import BruteForce, criterion, kfold, ridge
from tests.fitting.calls import NO_VALIDATION, as_sparse, fit, refusal, solve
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


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"subset": {"size": 10}}, "subset.size"),
        ({"subset": {"size": -1}}, "subset.size"),
        ({"subset": {"ridge": -1}}, "subset.ridge"),
        ({"subset": {"size": 2}, "lambda_": 1}, ("subset", "lambda")),
        ({"subset": {"size": 2}, "penalty": "lasso"}, "subset"),
        ({"loss": "absolute"}, "loss"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fit, tangled(0), **{"penalty": "l0", **options}).field.startswith(field)
