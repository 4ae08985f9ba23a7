"""The held-out error, task by task."""

import numpy as np

from solvers.losses.base import Loss
from solvers.problem import Rows
from solvers.selection.held_out import HeldOut
from solvers.selection.metrics import Metric


def errors_by_task(name: str, loss: Loss, data: Rows, held_out: HeldOut, count: int) -> list[tuple[int, float | None]]:
    """How many of each task's rows were scored, and their error where it is defined."""
    metric, (y, weights, _), eta = Metric(name, loss), data.outcomes(held_out.rows), held_out.eta
    if data.tasks is None:
        parts = [(y[task, None], eta[task, None], weights) for task in range(count)]
    else:
        tasks = data.tasks[held_out.rows]
        order = np.argsort(tasks, kind="stable")
        owned = np.split(order, np.searchsorted(tasks[order], np.arange(count)))[1:]
        parts = [(y[:, own], eta[:, own], weights[own]) for own in owned]
    return [
        (len(shares), float(metric.mean(y, eta, shares / shares.sum())) if y.size and metric.is_defined(y) else None)
        for y, eta, shares in parts
    ]
