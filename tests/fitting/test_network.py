"""ReLU networks. Their gradients are checked in tests/solvers/training."""

import json
from base64 import b64decode, b64encode
from zlib import crc32

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits

from solvers.methods.training import TRAINED_LOSSES
from tests.fitting.calls import NO_VALIDATION, as_sparse, fit, predict, refusal

SMALL = {"hidden": [16, 8]}


def curved(loss="squared", count=400):
    """No linear model beats the baseline on it."""
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 3))
    eta = np.abs(x[:, 0]) - np.abs(x[:, 1])
    if loss in ("logistic", "hinge", "squared_hinge", "multinomial"):
        return {"x": x, "labels": np.digitize(eta, [-0.4, 0.4] if loss == "multinomial" else [0]).astype(str)}
    return {"x": x, "y": random.poisson(np.exp(eta + 2)) if loss == "poisson" else eta + random.normal(0, 0.1, count)}


def forward(result, values):
    for depth, layer in enumerate(result["layers"]):
        values = (np.maximum(values, 0) if depth else values) @ np.transpose(layer["weights"]) + layer["biases"]
    return values


def assert_learns(result):
    assert result["held_out"]["error"] < 0.35 * result["held_out"]["baseline_error"]


@pytest.mark.parametrize("loss", TRAINED_LOSSES)
def test_every_loss_learns_a_curve(loss):
    assert_learns(fit(curved(loss), loss=loss, penalty="none", network=SMALL, training={"max_epochs": 60}))


@pytest.mark.parametrize("optimizer", ["gradient_descent", "accelerated", "sgd", "adam"])
@pytest.mark.parametrize("standardize", [True, False])
def test_derived_rates_suit_any_units(optimizer, standardize):
    data = {"x": 1e4 * curved()["x"] + 1e9, "y": 1e7 * curved()["y"] + 1e10}
    training = {"optimizer": optimizer, "max_epochs": 60 if optimizer in ("sgd", "adam") else 200}
    result = fit(data, penalty="none", network=SMALL, training=training, standardize=standardize)
    assert_learns(result)
    errors = forward(result, data["x"])[:, 0] - data["y"]
    assert result["diagnostics"]["train_error"] == pytest.approx(np.mean(errors**2), rel=1e-6)


def test_the_layers_are_the_model_and_the_objective_is_theirs():
    data, random = curved(), np.random.default_rng(1)
    data |= {"x": 5 * data["x"] + 3, "weights": random.uniform(0, 2, 400), "offset": random.normal(0, 0.1, 400)}
    options = {"network": SMALL | {"dropout": 0.2}, "training": {"max_epochs": 20, "early_stopping": False}}
    result = fit(data, penalty="elastic_net", lambda_=1e-3, standardize=False, **options)
    eta = forward(result, data["x"])[:, 0] + data["offset"]
    np.testing.assert_allclose(predict(result["model"], {"x": data["x"], "offset": data["offset"]})["predictions"], eta)
    u = np.concatenate([np.ravel(layer["weights"]) for layer in result["layers"]])
    objective = np.average((eta - data["y"]) ** 2, weights=data["weights"]) + 5e-4 * (np.abs(u).sum() + u @ u)
    assert result["diagnostics"]["objective"] == pytest.approx(objective, rel=1e-5)
    assert "coefficients" not in result


def test_probabilities_come_from_the_layers():
    data = curved("multinomial")
    result = fit(data, penalty="none", network=SMALL, training={"max_epochs": 5})
    expected = softmax(forward(result, data["x"]), axis=1)
    for rows in ({"x": data["x"]}, as_sparse({"x": data["x"]})):
        np.testing.assert_allclose(predict(result["model"], rows)["probabilities"], expected)


def overfitted_error(seed, early_stopping=False, dropout=0.0, **penalty):
    random = np.random.default_rng(seed)
    x = random.normal(size=(1150, 10))
    y = x[:, 0] + np.abs(x[:, 1]) + random.normal(size=1150)
    result = fit(
        {"x": x[:150], "y": y[:150]},
        test={"x": x[150:], "y": y[150:]},
        network={"hidden": [32, 32], "dropout": dropout},
        training={"max_epochs": 150, "early_stopping": early_stopping},
        validation=NO_VALIDATION,
        **(penalty or {"penalty": "none"}),
    )
    return result["held_out"]["error"]


@pytest.mark.parametrize("seed", range(3))
def test_each_regulariser_lowers_the_test_error_of_a_network_that_overfits(seed):
    unregularised = overfitted_error(seed)
    assert overfitted_error(seed, early_stopping=True) < 0.85 * unregularised
    assert overfitted_error(seed, dropout=0.5) < 0.85 * unregularised
    assert overfitted_error(seed, penalty="ridge", lambda_=0.05) < 0.85 * unregularised
    assert overfitted_error(seed, penalty="lasso", lambda_=0.02) < 0.85 * unregularised


def test_l1_leaves_exact_zeros():
    result = fit(curved(), penalty="lasso", lambda_=3e-3, network=SMALL, training={"optimizer": "accelerated"})
    assert_learns(result)
    assert np.mean(np.array(result["layers"][1]["weights"]) == 0) > 0.5


def test_weight_decay_is_chosen_from_a_grid():
    result = fit(curved(), penalty="ridge", network=SMALL, training={"max_epochs": 30})
    assert len(result["path"]) == 8
    assert result["lambda"] == min(result["path"], key=lambda entry: entry["validation_error"])["lambda"]


def test_digits():
    x, y = load_digits(return_X_y=True)
    assert fit({"x": x, "labels": y.astype(str)}, penalty="none", network={})["held_out"]["metrics"]["accuracy"] > 0.95


def test_the_seed_decides_and_sparse_rows_change_nothing():
    data = curved()
    data["x"] = data["x"] * (np.random.default_rng(1).random((400, 3)) < 0.15)
    options = {"penalty": "none", "network": SMALL | {"dropout": 0.1}, "training": {"max_epochs": 3}}
    first = fit(data, **options)
    assert fit(data, **options)["model"] == first["model"] != fit(data, **options, seed=1)["model"]
    assert fit(data, **first["spec"])["model"] == first["model"]
    np.testing.assert_allclose(
        forward(fit(as_sparse(data), **options), data["x"]), forward(first, data["x"]), atol=1e-4
    )


def test_a_constant_target_is_returned_as_it_is():
    result = fit(curved() | {"y": np.full(400, 3.5)}, penalty="ridge", lambda_=0.1, loss="absolute", network=SMALL)
    assert predict(result["model"], {"x": [[1, 2, 3]]})["predictions"] == [3.5]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("rate", [1e3, 1e300])
def test_divergence_names_the_learning_rate(optimizer, rate):
    training = {"optimizer": optimizer, "learning_rate": rate}
    assert refusal(fit, curved(), penalty="none", network=SMALL, training=training).field == "training.learning_rate"


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("penalty", {"penalty": "slope"}),
        ("nonnegative", {"nonnegative": True}),
        ("penalty_factors", {"penalty_factors": [1, 1, 0]}),
        ("fit_intercept", {"fit_intercept": False}),
        ("return_path", {"return_path": True}),
        ("network.dropout", {"network": {"dropout": 1}}),
        ("network.hidden", {"network": {"hidden": [100_000, 100_000]}}),
    ],
)
def test_refusals(field, options):
    assert refusal(fit, curved(), **{"penalty": "ridge", "network": {}, **options}).field == field


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["layers"].pop(),
        lambda model: model["layers"].pop(0),
        lambda model: model["layers"][1]["weights"][0].pop(),
        lambda model: model["layers"][0]["biases"].pop(),
        lambda model: model.update(features=[0, 1, 3]),
        lambda model: model.update(layers=[]),
    ],
    ids=["outputs", "inputs", "ragged", "biases", "features", "empty"],
)
def test_a_model_of_the_wrong_shape_is_refused(damage):
    prefix, _, payload = fit(curved(), penalty="none", network=SMALL, training={"max_epochs": 1})["model"].rpartition(
        "."
    )
    damage(model := json.loads(b64decode(payload)[:-4]))
    content = json.dumps(model).encode()
    text = f"{prefix}.{b64encode(content + crc32(content).to_bytes(4)).decode()}"
    assert refusal(predict, text, {"x": [[1, 2, 3]]}).field == "model"
