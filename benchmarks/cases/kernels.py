"""Kernel ridge with a cross-validated lambda."""

from typing import Any

import numpy as np
import orjson
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.server import Server

COLUMNS, FOLDS = 10, 5


def arrays(small: bool) -> dict[str, np.ndarray]:
    random, rows = np.random.default_rng(0), 200 if small else 2000
    x = random.normal(size=(rows, COLUMNS))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * random.normal(size=rows)
    lambdas, folds = np.geomspace(1e-1, 1e-7, 20), random.permutation(rows) % FOLDS
    return {"x": x, "y": y, "gamma": np.array(1 / COLUMNS), "lambdas": lambdas, "folds": folds}


def request(arrays: Arrays) -> dict[str, Any]:
    return {
        "penalty": "ridge",
        "kernel": {"name": "rbf", "gamma": float(arrays["gamma"])},
        "lambdas": arrays["lambdas"],
        "validation": {"fold_ids": arrays["folds"].astype(int), "nested": False},
    }


def answer(arrays: Arrays, result: dict[str, Any], server: Server) -> np.ndarray:
    body = orjson.dumps({"model": result["model"], "data": {"x": arrays["x"].tolist()}})
    return np.append(result["lambda"], server.call("POST", "/v1/predict", body)[1]["predictions"])


def objective(arrays: Arrays, answer: np.ndarray) -> list[float]:
    """Each side chooses its own lambda, so this is its objective there over the optimum there."""
    strength, fitted, y = answer[0], answer[1:], arrays["y"]
    points = arrays["x"] / arrays["x"].std(axis=0)
    kernel = np.exp(-arrays["gamma"] * cdist(points, points, "sqeuclidean"))

    def least_norm(values: np.ndarray, ridge: float) -> float:
        """The least of (values − b)ᵀ(K + ridge)⁻¹(values − b) over b."""
        sides = np.column_stack([values, np.ones(len(y))])
        products = sides.T @ solve(kernel + ridge * np.eye(len(y)), sides, assume_a="pos")
        return products[0, 0] - products[0, 1] ** 2 / products[1, 1]

    reached = np.mean((y - fitted) ** 2) + strength * least_norm(fitted, 0.0)
    return [reached / (strength * least_norm(y, len(y) * strength))]


GRID_SEARCH = Library("GridSearchCV(KernelRidge)", "with_kernel_ridge.py", lambda _: ["parallel folds", "serial folds"])

CASES = [CustomCase("kernel-ridge-cv", arrays, request, answer, objective, (GRID_SEARCH,), 4)]
