"""Several tasks at once: the multitask lasso's path, two coupled fits beside CVXPY, and memory."""

import io
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.report import Row, duration, verdict
from benchmarks.resources import idle_and_peak_bytes
from benchmarks.server import Server

MEMORY_LIMIT = 1e9
NO_VALIDATION = {"validation": {"method": "none"}}


def related_targets(rows: int, features: int, tasks: int) -> dict[str, np.ndarray]:
    """Twenty features matter, much alike in every task, and explain three quarters of the variance."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features))
    signal = x[:, :20] @ (random.normal(size=(20, 1)) + random.normal(size=(20, tasks)) / 2)
    return {"x": x, "y": signal + signal.std() / 3**0.5 * random.normal(size=signal.shape)}


def lasso_arrays(small: bool) -> dict[str, np.ndarray]:
    arrays = related_targets(*((30, 40, 3) if small else (500, 2000, 20)))
    x, y = arrays["x"], arrays["y"]
    top = 2 * np.linalg.norm(((x - x.mean(axis=0)) / x.std(axis=0)).T @ y / len(x), axis=1).max()
    return arrays | {"lambdas": np.geomspace(top, top / 100, 100)}


def coupled_arrays(strength: float, small: bool) -> dict[str, np.ndarray]:
    rows, features, tasks = (30, 20, 3) if small else (500, 100, 50)
    links = np.triu(np.random.default_rng(1).random((tasks, tasks)), 1)
    links *= links > 0.7
    return related_targets(rows, features, tasks) | {"lambdas": np.array([strength]), "similarity": links + links.T}


def request(penalty: str, arrays: Arrays) -> dict[str, Any]:
    options = {"tasks": {"similarity": arrays["similarity"]}} if penalty == "task_graph" else {}
    return {"penalty": penalty, "lambdas": arrays["lambdas"], "return_path": True, **options, **NO_VALIDATION}


def path_models(arrays: Arrays, result: dict[str, Any], _server: Server) -> np.ndarray:
    """An answer is the coefficients, as lambdas x tasks x features. Each task takes its best intercept."""
    models = np.zeros((len(result["path"]), arrays["y"].shape[1] * arrays["x"].shape[1]))
    for model, point in zip(models, result["path"], strict=True):
        model[point["indices"]] = point["values"]
    return models


def objectives(penalty: str, arrays: Arrays, answer: np.ndarray) -> list[float]:
    x, y, lambdas = arrays["x"], arrays["y"], arrays["lambdas"]
    values = []
    for strength, coefficients in zip(lambdas, answer.reshape(len(lambdas), y.shape[1], -1), strict=True):
        u = coefficients * x.std(axis=0)
        if penalty == "task_graph":
            cost = (arrays["similarity"] * np.square(u - u[:, None]).sum(axis=2)).sum()
        else:
            cost = np.linalg.norm(u, "nuc") if penalty == "nuclear" else np.linalg.norm(u, axis=0).sum()
        values.append((y - x @ coefficients.T).var(axis=0).sum() + strength * cost)
    return values


def case(name: str, penalty: str, arrays: Any, peers: tuple[Library, ...], target: float) -> CustomCase:
    return CustomCase(name, arrays, partial(request, penalty), path_models, partial(objectives, penalty), peers, target)


SKLEARN = Library("scikit-learn", "with_sklearn_tasks.py")
GLMNET = Library("glmnet", "with_glmnet_tasks.R")
CVXPY_NUCLEAR = Library("CVXPY", "with_cvxpy_tasks.py", lambda _: ["nuclear SCS", "nuclear CLARABEL"])
CVXPY_GRAPH = Library("CVXPY", "with_cvxpy_tasks.py", lambda _: ["graph CLARABEL", "graph OSQP", "graph SCS"])
CASES = [
    case("multitask-lasso", "multitask_lasso", lasso_arrays, (SKLEARN, GLMNET), 2),
    case("task-nuclear", "nuclear", partial(coupled_arrays, 2.0), (CVXPY_NUCLEAR,), 20),
    case("task-graph", "task_graph", partial(coupled_arrays, 0.01), (CVXPY_GRAPH,), 20),
]


def many_tasks(name: str, penalty: str) -> list[Row]:
    """Rows that each belong to one of 1,000 tasks, 50 to a task, with 100 features. A holdout chooses lambda."""
    random, count = np.random.default_rng(0), 1000
    x, tasks = random.normal(size=(50 * count, 100)), np.repeat(np.arange(count), 50)
    coefficients = random.normal(size=100) + random.normal(size=(count, 100)) / 4
    y = np.einsum("ij,ij->i", x, coefficients[tasks]) + 3 * random.normal(size=len(x))
    table, seconds = io.BytesIO(), []
    pl.from_numpy(x, orient="row").with_columns(y=y, task=tasks).write_parquet(table)
    options = {"tasks": {"similarity": np.eye(count, k=1) + np.eye(count, k=-1)}} if penalty == "task_graph" else {}

    def work(server: Server) -> None:
        stored = server.call("POST", "/v1/datasets?format=parquet", table.getvalue())[1]["id"]
        data = {"dataset_id": stored, "target": "y", "task_column": "task"}
        spec = {"data": data, "penalty": penalty, "validation": {"method": "holdout"}, **options}
        seconds.append(server.call("POST", "/v1/fit", orjson.dumps(spec, option=orjson.OPT_SERIALIZE_NUMPY))[0])

    idle, peak = idle_and_peak_bytes(work)
    detail = f"above the idle service's {idle / 1e9:.2f} GB; 1,000 tasks x 100 features in {duration(seconds[0])}"
    used = peak - idle
    return [Row((name, f"{used / 1e9:.2f} GB", "1 GB", verdict(used <= MEMORY_LIMIT), detail))]


_MEMORY_CHECKS = {"many-tasks-mean": "task_mean", "many-tasks-graph": "task_graph", "many-tasks-rank": "nuclear"}
CHECKS = {name: partial(many_tasks, name, penalty) for name, penalty in _MEMORY_CHECKS.items()}
