import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from service.limits import Limits
from service.report.collect import run_with_figures
from service.report.thinning import shrunk
from service.schemas.examples import FIT_EXAMPLES
from service.work import fit
from service.work.context import Context
from tests.service.report.fits import body_of, fitted, regression, wide_figures

ONCE = {"validation": {"method": "none"}}


@pytest.mark.parametrize("name", FIT_EXAMPLES)
def test_keeping_figures_leaves_the_result_as_it_was(name):
    body = body_of(FIT_EXAMPLES[name]["value"])
    result, figures = run_with_figures(body, Context())
    assert b"\n" not in result + figures
    kept, plain = json.loads(result), json.loads(fit.run(body, Context()))
    del kept["diagnostics"]["seconds"], plain["diagnostics"]["seconds"]
    assert kept == plain


def test_the_path_is_scikit_learns_in_standard_deviations():
    x, y = regression()
    x *= np.logspace(3, -3, 8)
    result, figures = fitted(data={"x": x, "y": y}, penalty="lasso", lambdas=[4, 1, 0.1])
    standardised = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = np.array([Lasso(strength / 2, tol=1e-12).fit(standardised, y).coef_ for strength in (4, 1, 0.1)]).T
    path = figures["path"]
    assert path["positions"][path["chosen"]] == result["lambda"]
    assert path["entered"] == len(path["effects"]) == expected.any(axis=1).sum()
    for curve in path["effects"]:
        assert curve["values"] == pytest.approx(expected[int(curve["name"][1:])], abs=1e-2)
    # Its coefficient is tiny, because its feature is huge.
    first = figures["coefficients"]["largest"][0]
    assert (first["name"], first["value"]) == ("x0", result["coefficients"][0])


def test_fitted_values_are_the_held_out_ones_at_the_targets_own_level():
    x, y = regression()
    y, folds = y + 1e6, np.arange(120) % 4
    request = {"penalty": "ridge", "lambda": 0.5, "standardize": False, "validation": {"fold_ids": folds}}
    predictions = fitted(data={"x": x, "y": y}, **request)[1]["predictions"]
    expected = cross_val_predict(Ridge(0.5 * 90), x, y, cv=PredefinedSplit(folds))
    actual, shown = (np.array(predictions["scatter"][axis]) for axis in "xy")
    assert predictions["held_out"]
    assert shown[actual.argsort()] == pytest.approx(expected[y.argsort()], abs=1e-3, rel=0)


def test_test_rows_are_drawn_as_counts_under_poisson():
    x, _ = regression()
    y = np.random.default_rng(0).poisson(np.exp(x[:, 0]))
    data, test = {"x": x[:80], "y": y[:80]}, {"x": x[80:], "y": y[80:]}
    result, figures = fitted(data=data, test=test, penalty="ridge", loss="poisson", lambdas=[0.1])
    scatter = figures["predictions"]["scatter"]
    assert scatter["x"] == y[80:].tolist()
    assert scatter["y"] == pytest.approx(np.exp(x[80:] @ result["coefficients"] + result["intercept"]))


def test_the_roc_curve_has_scikit_learns_area_for_the_positive_class():
    x, y = regression(rows=3000)
    rare, weights = y + 3 * x[:, 7] > 8, 1.0 + np.arange(3000) % 3
    data = {"x": x[:, :5], "labels": np.where(rare, "a", "b"), "weights": weights}
    result, figures = fitted(data=data, penalty="ridge", lambdas=[0.1], positive_class="a", **ONCE)
    area, predictions = (
        roc_auc_score(rare, x[:, :5] @ result["coefficients"], sample_weight=weights),
        figures["predictions"],
    )
    (curve,) = predictions["roc"]
    assert (curve["name"], predictions["held_out"]) == ("a", False)
    assert predictions["areas"] == pytest.approx([area])
    assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(area, abs=2e-3)


def test_the_heat_map_follows_the_tasks_names():
    x, _ = regression()
    data = {"x": x, "y": np.tile([5, -5], 60) * x[:, 3], "task_ids": ["up", "down"] * 60}
    heat = fitted(data=data, penalty="task_mean", lambdas=[1e-6], **ONCE)[1]["heat_map"]
    assert heat["features"][0] == "x3"
    effects = {task: row[0] for task, row in zip(heat["outputs"], heat["effects"], strict=True)}
    assert effects == pytest.approx({"up": 5 * x[:, 3].std(), "down": -5 * x[:, 3].std()}, rel=1e-3)


def test_a_long_signal_is_thinned_without_losing_a_spike():
    y = np.random.default_rng(0).normal(size=100_003)
    y[[31_337, -1]] = 99, -99
    before = fitted(data={"y": y}, penalty="total_variation", lambdas=[1e-4], **ONCE)[1]["signal"]["before"]
    assert len(before["x"]) <= 2000
    assert {(31_337, 99), (100_002, -99)} <= set(zip(before["x"], before["y"], strict=True))


def test_a_large_image_is_averaged_in_blocks():
    image = np.arange(36.0).reshape(12, 3)
    assert shrunk(image, 4) == pytest.approx(image.reshape(4, 3, 3).mean(axis=1))


def test_the_record_of_20_000_features_is_small():
    assert json.loads(wide_figures())["path"]["entered"] == 20_000
    assert len(wide_figures()) < 200_000


def test_a_parquet_folder_has_the_effects_of_its_rows_and_no_scatter(tmp_path):
    x, y = regression()
    (tmp_path / "rows").mkdir()
    pq.write_table(pa.table({f"x{at}": 10 * x[:, at] for at in range(8)} | {"y": y}), tmp_path / "rows/0.parquet")
    body = body_of({"data": {"parquet_folder": "rows", "target": "y"}, "penalty": "lasso"})
    figures = json.loads(run_with_figures(body, Context(Limits(parquet_root=str(tmp_path))))[1])
    first = figures["coefficients"]["largest"][0]
    assert (first["name"], first["effect"]) == ("x0", pytest.approx(first["value"] * 10 * x[:, 0].std()))
    assert figures["path"]["validation"]
    assert figures["predictions"] is None
