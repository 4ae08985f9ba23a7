"""A fit of each family, with the plots that its report should have."""

import json
from functools import cache

import numpy as np

from service.report.collect import run_with_figures
from service.work.context import Context

HOSTILE = [
    "<script>document.title='owned'</script>",
    "</text></svg><img src=x>",
    "$\\notacommand{$ & co",
    "_underscored",
    "[/bold]\x1b[2J\u202e\x00",
    "価格 😀",
    '<g id="a">{{ 7*7 }}',
    "wide" * 500,
]
PATH = ["Validation curve", "Coefficient path", "Largest coefficients"]
SCATTER, ROC = "Fitted against actual", "ROC curve"


def regression(rows=120, features=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    return x, x[:, :5] @ [3, -2, 1.5, 1, -1] + rng.normal(size=rows)


def _requests():
    rng = np.random.default_rng(1)
    x, y = regression()
    numbers, classes = {"x": x, "y": y + 1000}, {"x": x, "labels": np.where(y + 2 * rng.normal(size=120) > 0, "b", "a")}
    three = np.array(HOSTILE)[np.digitize(y, [-2, 2])]
    steps = np.repeat([0.0, 3, 1, 4], 50) + rng.normal(size=200) / 2
    picture = np.kron([[0, 1, 0], [2, 0, 1]], np.ones((12, 12))) + rng.normal(size=(24, 36)) / 3
    few = {"validation": {"folds": 3, "nested": False}, "path_length": 20}
    once = {"validation": {"method": "none"}}
    tasks = np.column_stack([y, -y + x[:, 5], y / 2, x[:, 0]])
    return {
        "classes": (
            {"data": {"x": x, "labels": three, "feature_names": HOSTILE}, "penalty": "lasso", **few},
            [*PATH, ROC, "Heat map of the classes"],
        ),
        "lambda_zero": ({"data": numbers, "penalty": "ridge", "lambdas": [10, 1, 0.1, 0]}, [*PATH, SCATTER]),
        "subsets": (
            {"data": numbers, "penalty": "l0", "select": "bic", **once},
            ["Criterion", "Coefficient path", "Largest coefficients", SCATTER],
        ),
        "all_zero": ({"data": numbers, "penalty": "lasso", "lambda": 1e6}, [SCATTER]),
        "kernel": ({"data": classes, "penalty": "ridge", "kernel": {"name": "rbf"}, **few}, ["Validation curve", ROC]),
        "potts": ({"data": {"y": steps}, "penalty": "potts"}, ["Signal before and after"]),
        "smoothing": (
            {"data": {"y": steps}, "penalty": "tikhonov", "select": "l_curve", **once},
            ["Signal before and after", "Criterion", "L-curve"],
        ),
        "image": (
            {
                "data": {"y": picture.ravel()},
                "penalty": "total_variation",
                "signal": {"shape": picture.shape},
                "lambda": 6e-4,
                **once,
            },
            ["Image before and after"],
        ),
        "fused": (
            {"data": numbers, "penalty": "fused_lasso", "lambda": 0.3, **once},
            ["Coefficients in order", "Largest coefficients", SCATTER],
        ),
        "tasks": (
            {"data": {"x": x, "y_matrix": tasks}, "penalty": "multitask_lasso", "lambda": 0.3, **once},
            ["Largest coefficients", SCATTER, "Heat map of the tasks"],
        ),
        "graph": (
            {"data": classes | {"x_unlabelled": x[:20] + 0.1}, "penalty": "laplacian", "lambda": 0.01},
            [ROC],
        ),
        "network": (
            {"data": numbers, "penalty": "none", "network": {"hidden": [16]}, "training": {"max_epochs": 60}},
            [SCATTER, "Training history"],
        ),
    }


FAMILIES = _requests()


def body_of(request):
    return json.dumps(request, default=lambda array: array.tolist()).encode()


def fitted(**request):
    """The result and the figures, parsed."""
    return tuple(map(json.loads, run_with_figures(body_of(request), Context())))


@cache
def figures_of(family):
    return run_with_figures(body_of(FAMILIES[family][0]), Context())[1]


@cache
def wide_figures():
    x, y = regression(30, 20_000)
    names = [f"gene_{number}_in_a_tissue_with_a_long_name" for number in range(20_000)]
    request = {"data": {"x": x.round(2), "y": y, "feature_names": names}, "penalty": "ridge"}
    return run_with_figures(body_of(request | {"validation": {"folds": 3, "nested": False}}), Context())[1]
