"""Where features meet."""

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose

from service.datasets.ingest import ingest
from service.schemas.datasets import UploadOptions
from service.work.context import Context
from service.work.fit import run
from tests.fitting.calls import along_path, fit, model_of, refusal, solve, take_rows
from tests.fitting.samples import groups, sample

DATA = sample(30, 3)
RECORDS = [{"a": a, "b": b, "c": c, "y": y} for (a, b, c), y in zip(DATA["x"], DATA["y"], strict=True)]
BY_TASK = DATA | {"task_ids": ["p", "q"] * 15}


@pytest.mark.parametrize("data", [DATA, BY_TASK], ids=["one task", "two tasks"])
def test_a_relaxed_fit_at_lambda_zero_is_least_squares(data):
    relaxed = fit(data, penalty="lasso", lambda_=0, relax=True)
    assert_allclose(model_of(relaxed)[1], model_of(solve(data, penalty="none"))[1])


def test_relax_is_refused_where_it_would_undo_the_penalty():
    assert refusal(fit, DATA, penalty="elastic_net", alpha=0, relax=True).field == "relax"


def test_spec_can_be_sent_back_when_a_fold_has_no_weight():
    records = [record | {"fold": row % 4, "weight": row % 4} for row, record in enumerate(RECORDS)]
    data = {"records": records, "target": "y", "fold_column": "fold", "weight_column": "weight"}
    first = fit(data, penalty="lasso", path_length=5)
    assert fit(data, **first["spec"])["held_out"] == first["held_out"]


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "lasso", "relax": True},
        {"penalty": "lasso", "loss": "huber"},
        {"penalty": "ridge", "kernel": {"gamma": 0.3}},
        {"penalty": "ridge", "loss": "quantile", "quantile": 0.8},
        {"penalty": "latent_group_lasso", "feature_groups": groups([0, 1], [1, 2])},
        {"penalty": "slope"},
        {"penalty": "l0"},
        {"penalty": "dantzig"},
        {"penalty": "tikhonov"},
        {"penalty": "total_variation"},
        {"penalty": "potts"},
    ],
    ids=lambda options: f"{options['penalty']} {options.get('loss', 'squared')}",
)
def test_a_fold_learns_nothing_from_the_rows_that_score_it(options):
    data, folds, options = sample(45, 3, weights=True, offset=True), np.arange(45) % 3, options | {"lambda_": 0.05}
    errors = [
        solve(take_rows(data, folds != fold), test=take_rows(data, folds == fold), **options)["held_out"]["error"]
        for fold in range(3)
    ]
    pooled = fit(data, validation={"fold_ids": folds}, **options)["held_out"]["error"]
    assert pooled == pytest.approx(np.average(errors, weights=np.bincount(folds, data["weights"])), rel=1e-3)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_folds_of_few_rows_do_not_run_away_at_a_vanishing_lambda(seed):
    options = {"lambdas": [1, 0.1, 1e-8, 0], "validation": {"method": "time_series"}}
    result = fit(sample(20, 200, seed=seed), penalty="elastic_net", relax=True, **options)
    assert along_path(result, "validation_error").max() < 1e5


def test_groups_on_few_rows_do_not_run_away_at_lambda_zero():
    options = {"lambdas": [0.1, 1e-9, 0], "validation": {"method": "time_series", "folds": 3}}
    assert along_path(fit(sample(12, 15), penalty="group_lasso", **options), "validation_error").max() < 1e5


def test_targets_of_a_test_table_match_by_name():
    data, options = {"records": RECORDS, "targets": ["y", "c"]}, {"penalty": "lasso", "lambda_": 0.1}
    result = solve(data, test={"records": RECORDS, "targets": ["c", "y"]}, **options)
    assert result["held_out"]["error"] == pytest.approx(result["diagnostics"]["train_error"])


@pytest.mark.parametrize("penalty", ["lasso", "laplacian"])
@pytest.mark.parametrize("count", [29, 31])
def test_ids_must_number_the_rows_of_a_table_with_missing_targets(penalty, count):
    data = {"records": [*RECORDS[:-1], RECORDS[-1] | {"y": None}], "target": "y"}
    options = {"penalty": penalty, "lambda_": 0.1}
    assert "held_out" in fit(data, validation={"group_ids": np.arange(30) // 2}, **options)
    error = refusal(fit, data, validation={"group_ids": np.arange(count) // 2}, **options)
    assert error.field == "validation.group_ids"


@pytest.mark.parametrize("penalty", ["tikhonov", "total_variation"])
def test_constant_counts_converge(penalty):
    data = sample(40, 3)
    data |= {"y": np.full(40, 0.1), "weights": np.abs(data["y"])}
    result = fit(data, penalty=penalty, loss="poisson", validation={"folds": 3, "nested": False})
    assert result["diagnostics"]["converged"]
    assert result["intercept"] == pytest.approx(np.log(0.1))


def test_one_nearly_free_feature_does_not_keep_the_others_off_the_grid():
    result = fit(sample(100, 5), penalty="lasso", penalty_factors=[1e-8, 1, 1, 1, 1])
    assert along_path(result, "nonzero")[[0, -1]].tolist() == [0, 5]


@pytest.mark.parametrize("seed", range(3))
def test_a_poisson_path_is_solved_despite_extreme_rows(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(1.5, (2000, 40))
    signal = x[:, :8] / x[:, :8].std(axis=0) @ rng.normal(size=8)
    data = {"x": x, "y": rng.poisson(np.exp(np.clip(signal / signal.std(), -4, 4)))}
    path = solve(data, loss="poisson", penalty="lasso", return_path=True, solver={})["path"]
    for entry in path[3::8]:
        eta = entry["intercept"] + x[:, entry["indices"]] @ entry["values"]
        penalty = entry["lambda"] * np.abs(entry["values"]) @ x.std(axis=0)[entry["indices"]]
        best = solve(data, loss="poisson", penalty="lasso", lambda_=entry["lambda"])["diagnostics"]["objective"]
        assert np.mean(np.exp(eta) - data["y"] * eta) + penalty == pytest.approx(best, rel=1e-6)


def test_a_stored_matrix_of_targets_is_fitted_like_an_inline_one(tmp_path):
    targets, context = np.column_stack([DATA["y"], DATA["x"][:, 0]]), Context(datasets=tmp_path)
    np.savez(tmp_path / "upload.npz", x=DATA["x"], y=targets)
    (tmp_path / "stored").mkdir()
    ingest(tmp_path / "upload.npz", UploadOptions(), tmp_path / "stored", context)
    request = {"data": {"dataset_id": "stored"}, "penalty": "lasso", "lambda": 0.1}
    stored = orjson.loads(run(orjson.dumps(request), context))
    inline = fit({"x": DATA["x"], "y_matrix": targets}, penalty="lasso", lambda_=0.1)
    assert_allclose(stored["coefficient_matrix"], inline["coefficient_matrix"])
