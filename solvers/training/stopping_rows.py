"""Setting some of a fit's own rows aside, to say when it should stop."""

from dataclasses import replace

import numpy as np

from solvers.arrays import Indices
from solvers.errors import ProblemError
from solvers.selection.folds import Validation, make_folds


def split_for_stopping(
    rows: Indices, row_count: int, validation: Validation, fraction: float
) -> tuple[Indices, Indices]:
    """The rows that train and those that stop. As in `validation`, groups stay whole and time runs forwards."""
    present = np.zeros(row_count)
    present[rows] = 1
    plans = [replace(validation, method="holdout", fraction=fraction)]
    if validation.method == "time_series":
        plans = [replace(validation, folds=count) for count in (min(round(1 / fraction), len(rows)) - 1, 1)]
    for plan in plans:
        try:
            folds = make_folds(plan, present, chooses=False)
        except ProblemError:
            continue
        split = folds.splits()[-1]
        training, stopping = folds.partition.rows_without(split.excluded), folds.partition.rows_of(split.scored[0])
        if validation.method != "time_series":
            training, stopping = _with_every_class(training, stopping, validation)
        if len(stopping):
            return training, stopping
    message = "A fit has too few rows, or groups, to set some aside for early stopping. Turn it off."
    raise ProblemError("training.early_stopping", message)


def _with_every_class(training: Indices, stopping: Indices, validation: Validation) -> tuple[Indices, Indices]:
    """A class that would only stop trains instead."""
    strata, groups = validation.strata, validation.group_ids
    if strata is None:
        return training, stopping
    needed = ~np.isin(strata[stopping], strata[training])
    if groups is not None:
        needed = np.isin(groups[stopping], groups[stopping[needed]])
    return np.sort(np.concatenate([training, stopping[needed]])), stopping[~needed]
