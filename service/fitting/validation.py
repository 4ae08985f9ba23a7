"""A request's `validation`, as folds."""

import numpy as np

from service.datasets.checks import refuse_options
from service.datasets.observations import Observations
from service.fitting.options import refuse
from service.schemas.choices import MetricName, ValidationMethod
from service.schemas.fit import FitSpec, ValidationOptions
from solvers.arrays import Indices
from solvers.errors import ProblemError
from solvers.selection.folds import Folds, Validation

_OPTIONS = {
    "kfold": {"folds", "fold_ids", "group_ids", "nested"},
    "loo": {"group_ids", "nested"},
    "holdout": {"fraction", "group_ids"},
    "time_series": {"folds", "gap"},
    "none": set(),
}
_EVERY_OPTION = {option for options in _OPTIONS.values() for option in options}
# A table's column, and the option that it goes with.
_COLUMNS = {"fold_column": "fold_ids", "group_column": "group_ids", "time_column": "gap"}


def read_validation(spec: FitSpec, observations: Observations, strata: Indices | None, default: str) -> Validation:
    options = spec.validation or ValidationOptions()
    method = str(options.method or (default if observations.times is None else "time_series"))
    reason = f"the validation method is `{method}`"
    refuse(options, sorted(_EVERY_OPTION - _OPTIONS[method]), reason, "validation.")
    refuse_options(
        spec.data, [name for name, option in _COLUMNS.items() if option not in _OPTIONS[method]], "data", reason
    )
    fold_ids, group_ids = (_ids(options, name, observations) for name in ("fold_ids", "group_ids"))
    if fold_ids is not None and options.folds is not None:
        # `spec` does not count a fold that has no weight.
        weighted = fold_ids if observations.weights is None else fold_ids[observations.weights > 0]
        if options.folds not in (len(np.unique(ids)) for ids in (fold_ids, weighted)):
            refuse(options, ["folds"], "the rows' own folds are given, and their number is another", "validation.")
    return Validation(
        method=method,
        folds=options.folds,
        fraction=options.fraction or Validation.fraction,
        gap=options.gap or 0,
        nested=options.nested,
        seed=spec.seed or 0,
        fold_ids=fold_ids,
        group_ids=group_ids,
        times=observations.times,
        strata=strata,
    )


def filled_in(spec: FitSpec, validation: Validation, folds: Folds, metric: str) -> ValidationOptions:
    used = {"folds": folds.count, "fraction": validation.fraction, "gap": validation.gap, "nested": folds.nested}
    applicable = {name: value for name, value in used.items() if name in _OPTIONS[validation.method]}
    options = spec.validation or ValidationOptions()
    return options.model_copy(
        update={
            "method": ValidationMethod(validation.method),
            "metric": MetricName(metric),
            "fold_ids": None,
            "group_ids": None,
            **applicable,
        }
    )


def _ids(options: ValidationOptions, name: str, observations: Observations) -> Indices | None:
    from_column: Indices | None = getattr(observations, name)
    listed = getattr(options, name)
    if listed is None:
        return from_column
    if from_column is not None:
        refuse(options, [name], "the table has a column for it", "validation.")
    kept = observations.source_rows
    # Rows with no target were left out, and their ids go with them.
    if len(listed) != (count := observations.table_rows or observations.x.shape[0]):
        raise ProblemError(f"validation.{name}", f"Give one id for each of the {count} rows, not {len(listed)}.")
    ids = np.array(listed, np.int64)
    return ids if kept is None else ids[kept]
