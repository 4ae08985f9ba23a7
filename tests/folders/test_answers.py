"""A folder gives the answers that the same table gives in memory."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from tests.fitting.calls import NO_VALIDATION, along_path, predict, refusal, warning_codes
from tests.folders.parquet import FEATURES, Pickling, columns_for, records_of

LOSSES = ["squared", "logistic", "poisson"]
SHORT = {"path_length": 12}


def assert_same(streamed, held, loss):
    exact = 1e-8 if loss == "squared" else 1e-6
    # Points of a path are only solved to 1e-6 of their objective, in memory too.
    rough = 1e-8 if loss == "squared" else 1e-4
    assert streamed["diagnostics"]["converged"]
    assert streamed["feature_names"] == held["feature_names"]
    assert streamed["spec"].get("validation") == held["spec"].get("validation")
    assert streamed["warnings"] == held["warnings"]
    for name in ("lambda", "intercept", "coefficients"):
        assert_allclose(streamed[name], held[name], rtol=exact, atol=1e-12, err_msg=name)
    for name in ("objective", "train_error", "degrees_of_freedom", "aic", "bic", "nonzero"):
        expected = held["diagnostics"].get(name, np.nan)
        assert_allclose(streamed["diagnostics"].get(name, np.nan), expected, rtol=exact, err_msg=name)
    assert 0 <= streamed["diagnostics"]["duality_gap"] < 1e-7
    assert_allclose(along_path(streamed, "lambda"), along_path(held, "lambda"), rtol=exact)
    assert ("held_out" in streamed) == ("held_out" in held)
    if "held_out" in held:
        assert_allclose(along_path(streamed, "validation_error"), along_path(held, "validation_error"), rtol=rough)
        ours, theirs = streamed["held_out"], held["held_out"]
        for name in ("error", "baseline_error"):
            assert_allclose(ours[name], theirs[name], rtol=rough, err_msg=name)
        assert_allclose(ours["standard_error"], theirs["standard_error"], rtol=20 * rough)
        assert len(ours["metrics"]) >= 2
        for name, value in ours["metrics"].items():
            assert_allclose(value, theirs["metrics"][name], rtol=20 * rough, err_msg=name)
        assert streamed.get("selection_frequency") == held.get("selection_frequency")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "lasso"},
        {"penalty": "ridge", **SHORT},
        {"penalty": "none"},
        {"penalty": "elastic_net", "select": "one_se", "standardize": False, **SHORT},
        {"penalty": "lasso", "fit_intercept": False, **SHORT},
        {"penalty": "lasso", "penalty_factors": [0, 1, 2, 0, 1], "lower_bounds_by_name": {"d": 0.1}, **SHORT},
        {"penalty": "lasso", "validation": {"nested": True}, **SHORT},
        {"penalty": "group_lasso", "feature_groups": [{"features": [0, 1]}, {"features": [3, 4]}], **SHORT},
        {"penalty": "sparse_group_lasso", "feature_groups": [{"features": [0, 1, 4]}], **SHORT},
        {"penalty": "slope", **SHORT},
    ],
    ids=lambda options: "-".join([options["penalty"], *list(options)[1:2]]),
)
def test_penalties_and_options(folders, loss, options):
    assert_same(*folders.both(columns_for(loss), loss=loss, solver={"tolerance": 1e-12}, **options), loss)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_untidy_table(folders, loss):
    columns, rng = columns_for(loss), np.random.default_rng(1)
    late = np.arange(1200) > 700
    columns |= {
        "y": pa.array(columns["y"], mask=rng.random(1200) < 0.05),
        "a": np.where(late & (rng.random(1200) < 0.2), np.nan, columns["a"]),
        "b": pa.array(columns["b"].astype(np.float32), mask=~late),
        "town": pa.array(np.where(late, rng.choice(["Oslo", "7"], 1200), "Lyon"), mask=rng.random(1200) < 0.1),
        "code": rng.choice([2, 10, 30], 1200),
        "flag": rng.random(1200) < 0.3,
        "same": np.full(1200, 0.1),
        "w": rng.integers(0, 4, 1200) * 1e100,
        "known": rng.normal(size=1200) / 3,
    }
    data = {"weight_column": "w", "offset_column": "known", "categorical": ["code"]}
    streamed, held = folders.both(columns, data, penalty="elastic_net", loss=loss, **SHORT)
    assert_same(streamed, held, loss)
    assert {"rows_dropped", "values_imputed", "constant_column"} <= warning_codes(streamed)
    rows = [*records_of(columns)[:20], records_of(columns)[-1] | {"town": "Turin", "a": None}]
    ours, theirs = (predict(result["model"], {"records": rows}) for result in (streamed, held))
    name = "probabilities" if loss == "logistic" else "predictions"
    assert_allclose(ours[name], theirs[name], rtol=1e-6)


@pytest.mark.parametrize("options", [{"select": "bic"}, {"select": "gcv"}, {"relax": True}], ids=str)
def test_criteria_and_refits_count_the_real_rows(folders, options):
    streamed, held = folders.both(columns_for("squared"), penalty="lasso", **SHORT, **options)
    assert_same(streamed, held, "squared")
    if "select" in options:
        assert_allclose(along_path(streamed, "criterion"), along_path(held, "criterion"), rtol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_few_rows_are_nested_by_default(folders, loss):
    streamed, held = folders.both(columns_for(loss, rows=120), penalty="ridge", loss=loss, **SHORT)
    assert streamed["spec"]["validation"]["nested"]
    assert_same(streamed, held, loss)


@pytest.mark.parametrize("loss", LOSSES)
def test_test_data(folders, loss):
    test = {"records": records_of(columns_for(loss, rows=50, seed=5))}
    streamed, held = folders.both(columns_for(loss), penalty="lasso", loss=loss, test=test, **SHORT)
    assert streamed["held_out"]["method"] == "test"
    assert_same(streamed, held, loss)


def test_large_levels_cost_no_digits(folders):
    columns = columns_for("squared")
    columns |= {"a": columns["a"] + 1e11, "y": columns["y"] - 1e10}
    assert_same(*folders.both(columns, penalty="lasso", **SHORT), "squared")


def test_dependent_features_without_a_penalty_give_the_smallest_solution_and_a_warning(folders):
    columns = columns_for("squared")
    streamed, held = folders.both(columns | {"sum": columns["a"] + columns["d"]}, penalty="none")
    assert_allclose(streamed["coefficients"], held["coefficients"], rtol=1e-8)
    assert "ill_conditioned" in warning_codes(streamed)


def test_logistic_agrees_with_scikit_learn_and_its_gap_bounds_an_early_stop(folders):
    columns = columns_for("logistic")
    folders.write(columns)
    options = {"penalty": "ridge", "lambda_": 0.01, "validation": NO_VALIDATION}
    result = folders.fit({"features": FEATURES}, **options)
    x = np.column_stack([columns[name] for name in FEATURES])
    peer = LogisticRegression(C=1 / (2 * 0.01 * len(x)), tol=1e-12, solver="newton-cholesky")
    assert_allclose(result["coefficients"], peer.fit(x / x.std(axis=0), columns["y"]).coef_[0] / x.std(axis=0), 1e-6)
    early = folders.fit({"features": FEATURES}, solver={"max_iterations": 1}, **options)["diagnostics"]
    assert not early["converged"]
    assert 0 < early["objective"] - result["diagnostics"]["objective"] <= early["duality_gap"]


@pytest.mark.parametrize("whole", [True, False])
def test_separable_classes_with_no_penalty_are_refused(folders, whole):
    columns = columns_for("logistic", rows=300)
    folders.write(columns | {"tell": (columns["y"] == "yes") & (whole | (columns["a"] > 1))})
    assert refusal(folders.fit, penalty="none", validation=NO_VALIDATION).code == "no_solution"


@pytest.mark.parametrize(("loss", "most"), [("squared", 1), ("logistic", 20), ("poisson", 20)])
def test_passes_are_few_and_hand_back_nothing_for_each_row(folders, monkeypatch, loss, most):
    monkeypatch.setattr("service.datasets.folders.table.MOST_SHARDS", 2)
    monkeypatch.setattr("service.datasets.folders.decoding._BATCH_CELLS", 2**20)
    sizes = []
    for rows in (2000, 20_000):
        folders.write(columns_for(loss, rows), str(rows))
        folders.fit({"parquet_folder": str(rows)}, penalty="lasso", loss=loss, monitor=(monitor := Pickling()))
        # One call reads the footers.
        assert monitor.calls - 1 <= most
        sizes.append(monitor.bytes)
    assert sizes[1] < 1.5 * sizes[0]


def test_random_folds_follow_the_seed_and_not_the_files(folders):
    columns = columns_for("squared")
    folders.write(columns, files=1)
    folders.write(columns, "cut", files=7)
    first, cut, other = (
        folders.fit({"parquet_folder": name}, penalty="lasso", seed=seed)
        for name, seed in [("table", 1), ("cut", 1), ("table", 2)]
    )
    assert first["spec"]["validation"]["folds"] == 10
    assert_allclose(cut["held_out"]["error"], first["held_out"]["error"], rtol=1e-10)
    assert other["held_out"]["error"] != pytest.approx(first["held_out"]["error"], rel=1e-6)


def test_groups_are_never_split_between_folds(folders):
    """The features name the group and the target is the group's own noise, so only a leak can predict it."""
    rng = np.random.default_rng(0)
    group = rng.integers(40, size=1200)
    folders.write({"group": group, "name": group.astype(str), "y": rng.normal(size=40)[group]})
    data, options = {"features": ["name"], "categorical": ["name"]}, {"penalty": "ridge", "lambda_": 1e-4}
    assert folders.fit(data, **options)["held_out"]["metrics"]["r2"] > 0.99
    assert folders.fit(data | {"group_column": "group"}, **options)["held_out"]["metrics"]["r2"] < 0.1
