"""Models for rows that each belong to one task."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, blocks
from solvers.compiled import kernel
from solvers.path import Inputs, Stretch

UNSEEN = -1


@dataclass(frozen=True)
class TaskStretch(Stretch):
    """It has a row of coefficients for each task, but one output. A row of an `UNSEEN` task gets their mean."""

    kind: ClassVar[str] = "tasks"

    def runs(self, row_count: int) -> list[Self]:
        return [self[run] for run in blocks(len(self), 2**19 // row_count)]

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        assert inputs.tasks is not None
        tasks, coefficients, intercepts = inputs.tasks[rows], self.coefficients, self.intercepts
        if (tasks == UNSEEN).any():
            tasks = np.where(tasks == UNSEEN, intercepts.shape[1], tasks)
            coefficients, intercepts = (
                np.concatenate([own, own.mean(axis=1, keepdims=True)], axis=1) for own in (coefficients, intercepts)
            )
        count, eta = len(self.features), intercepts.take(tasks, axis=1)
        flat = np.ascontiguousarray(coefficients).reshape(len(self), -1)
        for block in blocks(len(rows), 2**20 // count) if count else []:
            columns = inputs.design.columns(rows[block], self.features, np.zeros(count), np.ones(count), np.float64)
            x = np.ascontiguousarray(columns.T if isinstance(columns, np.ndarray) else columns.T.toarray())
            eta[:, block] += own_products(x, tasks[block], flat)
        if inputs.offset is not None:
            eta += inputs.offset[rows]
        return eta[:, None]


@kernel
def own_products(rows: Matrix, owners: Indices, models: Matrix) -> Matrix:
    """Models × rows: each row times its own task's part of each flattened model."""
    products, width = np.empty((len(models), len(rows))), rows.shape[1]
    for index in range(len(rows)):
        row, first = rows[index], owners[index] * width
        for model in range(len(models)):
            part, total = models[model, first : first + width], 0.0
            for feature in range(width):
                total += row[feature] * part[feature]
            products[model, index] = total
    return products


@kernel
def own_sums(rows: Matrix, owners: Indices, amounts: Matrix, task_count: int) -> Matrix:
    """The transpose of `own_products`."""
    width = rows.shape[1]
    models = np.zeros((len(amounts), task_count * width))
    for index in range(len(rows)):
        row, first = rows[index], owners[index] * width
        for model in range(len(models)):
            part, amount = models[model, first : first + width], amounts[model, index]
            for feature in range(width):
                part[feature] += amount * row[feature]
    return models
