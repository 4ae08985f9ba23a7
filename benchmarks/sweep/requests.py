"""The least that must be said to ask for each method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from benchmarks.sweep.inputs import Input
from service.schemas.methods import list_methods

_TASKS, _GROUP_SIZE = 4, 4
_CLASS_COUNTS = {"logistic": 2, "hinge": 2, "squared_hinge": 2, "multinomial": 3}
_TASK_PENALTIES = ("multitask_lasso", "nuclear", "task_mean", "task_clusters", "task_graph")
_TASK_OPTIONS = {"task_clusters": {"cluster_count": 2}, "task_graph": {"similarity": 1 - np.eye(_TASKS)}}


@dataclass(frozen=True)
class Pair:
    penalty: str
    loss: str
    # An option that changes the algorithm altogether.
    variant: dict[str, Any] = field(default_factory=dict)

    @property
    def words(self) -> tuple[str, ...]:
        return (self.penalty, self.loss, *self.variant)

    @property
    def has_tasks(self) -> bool:
        return self.penalty in _TASK_PENALTIES and self.loss != "multinomial"


_SIGNAL_PAIRS = [Pair(penalty, "squared") for penalty in ("total_variation", "tikhonov", "fused_lasso", "potts")]


def suits(pair: Pair, source: Input) -> bool:
    return source.x is not None or pair in _SIGNAL_PAIRS


def lasso_for(source: Input) -> Pair:
    """A signal's is the lasso on its jumps."""
    return _SIGNAL_PAIRS[0] if source.x is None else Pair("lasso", "squared")


def pairs() -> list[Pair]:
    listed = [Pair(method.name, loss) for method in list_methods().methods for loss in method.losses]
    kernels = [Pair("ridge", loss, {"kernel": {"name": "rbf"}}) for loss in ("squared", "logistic", "hinge")]
    trained = [Pair("ridge", "squared", {"training": {}}), Pair("ridge", "logistic", {"network": {"hidden": [32]}})]
    return [*listed, *kernels, *trained]


def fit_request(pair: Pair, source: Input, one_path: bool) -> dict[str, Any]:
    request = {"penalty": pair.penalty, "loss": pair.loss, **pair.variant}
    # Early stopping needs its rows, and takes only one path.
    if one_path and not request.keys() & {"training", "network"}:
        request["validation"] = {"method": "none"}
    if pair.penalty in _TASK_OPTIONS:
        request["tasks"] = _TASK_OPTIONS[pair.penalty]
    if pair.penalty.endswith("group_lasso") and not isinstance(source.x, pl.DataFrame):
        count, size = source.x.shape[1], _GROUP_SIZE + (pair.penalty == "latent_group_lasso")
        starts = range(0, count, _GROUP_SIZE)
        request["feature_groups"] = [{"features": list(range(start, min(start + size, count)))} for start in starts]
    y, data = _target(source.y, pair.loss), new_rows(pair, source, slice(None))
    if "records" not in data:
        return {**request, "data": {**data, "y": y}}
    for record, value in zip(data["records"], y.tolist(), strict=True):
        record["target"] = value
    roles = {"target": "target", "features": source.x.columns} | ({"task_column": "task"} if pair.has_tasks else {})
    return {**request, "data": data | roles}


def new_rows(pair: Pair, source: Input, rows: slice) -> dict[str, Any]:
    """As a prediction takes them."""
    data, tasks = source.features(rows), [str(row % _TASKS) for row in range(len(source.y))[rows]]
    if not pair.has_tasks:
        return data
    if "records" in data:
        return {"records": [record | {"task": task} for record, task in zip(data["records"], tasks, strict=True)]}
    return data | {"task_ids": tasks}


def _target(y: np.ndarray, loss: str) -> np.ndarray:
    if loss in _CLASS_COUNTS and len(np.unique(y)) > _CLASS_COUNTS[loss]:
        cuts = np.quantile(y, np.linspace(0, 1, _CLASS_COUNTS[loss] + 1)[1:-1])
        return np.digitize(y, cuts, right=True).astype(float)
    if loss == "poisson" and y.min() < 0:
        return np.asarray(np.exp(np.clip((y - y.mean()) / y.std(), -4, 4)).round())
    return y
