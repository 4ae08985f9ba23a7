"""Gradient steps: both sides run the same epochs on the same objective. Also a network's accuracy on digits."""

import warnings
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier

from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.report import Row, verdict
from benchmarks.server import regfit_server

HIDDEN = [64, 64]
EPOCHS = 10
DIGITS_SHUFFLES, DIGITS_FOLDS = 3, 5


def network_arrays(batch_size: int, small: bool) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.normal(size=(500 if small else 20_000, 50))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + random.normal(0, 0.3, len(x))
    return {"x": x, "y": y, **_settings(1e-6, batch_size, HIDDEN)}


def linear_arrays(batch_size: int, small: bool) -> dict[str, np.ndarray]:
    """`SGDRegressor` has no batches: it steps on one row at a time."""
    random = np.random.default_rng(0)
    x = random.normal(size=(500 if small else 100_000, 100))
    y = x @ random.normal(0, 0.2, 100) + random.normal(size=len(x))
    return {"x": x, "y": y, **_settings(1e-4, batch_size, [])}


def _settings(strength: float, batch_size: int, hidden: list[int]) -> dict[str, np.ndarray]:
    settings = {"lambda": strength, "batch_size": batch_size, "epochs": EPOCHS, "hidden": np.array(hidden, int)}
    return {name: np.array(value) for name, value in settings.items()}


def request(arrays: Arrays) -> dict[str, Any]:
    hidden = arrays["hidden"].tolist()
    training = {"batch_size": int(arrays["batch_size"]), "max_epochs": EPOCHS, "early_stopping": False}
    return {
        "penalty": "ridge",
        "lambda": float(arrays["lambda"]),
        "standardize": False,
        "training": training,
        "network": {"hidden": hidden} if hidden else None,
        "validation": {"method": "none"},
    }


def answer(_arrays: Arrays, result: dict[str, Any], _server: object) -> np.ndarray:
    layers = result.get("layers") or [{"weights": [result["coefficients"]], "biases": [result["intercept"]]}]
    return np.concatenate([np.append(np.transpose(layer["weights"]), layer["biases"]) for layer in layers])


def objective(arrays: Arrays, parameters: np.ndarray) -> list[float]:
    values, squares = arrays["x"], 0.0
    for depth, (inputs, units) in enumerate(pairwise([values.shape[1], *arrays["hidden"], 1])):
        weights, biases, parameters = np.split(parameters, [inputs * units, (inputs + 1) * units])
        values = (np.maximum(values, 0) if depth else values) @ weights.reshape(inputs, units) + biases
        squares += weights @ weights
    return [np.mean((arrays["y"] - values[:, 0]) ** 2) + arrays["lambda"] * squares]


def digits_accuracy() -> list[Row]:
    """Both sides have the same folds and layers, and train on every row for up to 200 epochs."""
    x, y = load_digits(return_X_y=True)
    x, ours, theirs = x / 16, [], []
    with regfit_server() as server, warnings.catch_warnings(action="ignore"):
        for seed in range(DIGITS_SHUFFLES):
            splits = list(StratifiedKFold(DIGITS_FOLDS, shuffle=True, random_state=seed).split(x, y))
            fold_ids = np.empty(len(y), int)
            for fold, (_, rows) in enumerate(splits):
                fold_ids[rows] = fold
            body = {
                "data": {"x": x, "y": y},
                "loss": "multinomial",
                "penalty": "ridge",
                "lambda": 1e-4,
                "network": {"hidden": HIDDEN},
                "training": {"max_epochs": 200, "early_stopping": False},
                "validation": {"method": "kfold", "fold_ids": fold_ids},
                "seed": seed,
            }
            result = server.call("POST", "/v1/fit", orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY))[1]
            ours.append(result["held_out"]["metrics"]["accuracy"])
            theirs.append(cross_val_score(MLPClassifier(HIDDEN, random_state=seed), x, y, cv=splits).mean())
    mine, peer = np.mean(ours), np.mean(theirs)
    detail = f"accuracy over {DIGITS_SHUFFLES} shuffles of {DIGITS_FOLDS} folds; the limit is MLPClassifier's"
    return [Row(("digits", f"{mine:.2%}", f"{peer:.2%}", verdict(mine >= peer), detail))]


MLP = Library("scikit-learn", "with_sklearn_training.py", lambda _: ["float32", "float64"])
SGD = Library("scikit-learn", "with_sklearn_training.py", lambda _: ["linear"])

CASES = [
    CustomCase("perceptron", partial(network_arrays, 200), request, answer, objective, (MLP,), 2),
    CustomCase("sgd", partial(linear_arrays, 32), request, answer, objective, (SGD,), 1),
    CustomCase("sgd-row-by-row", partial(linear_arrays, 1), request, answer, objective, (SGD,), 1),
]
CHECKS = {"digits": digits_accuracy}
