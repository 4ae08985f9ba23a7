"""A request's options for its penalty and its loss, as the keyword arguments that build them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from service.datasets.load import feature_positions
from service.datasets.observations import Observations
from service.schemas.fit import FitSpec
from solvers.arrays import Vector
from solvers.errors import ProblemError
from solvers.methods.base import LossRow, Method
from solvers.methods.losses import LOSSES
from solvers.methods.table import METHODS

# Options with an entry for each feature, and the entry of a feature that the `_by_name` twin does not name.
_PER_FEATURE = {"penalty_factors": 1.0, "lower_bounds": -np.inf, "upper_bounds": np.inf}
# Options that a family of methods reads for itself. They are no part of building the penalty.
FAMILY_OPTIONS = ("kernel", "posterior", "tasks")


def refuse(options: BaseModel, names: Iterable[str], reason: str, prefix: str = "") -> None:
    """An option that would be ignored is an error: its sender believes something that is not so."""
    for name in names:
        if getattr(options, name) is not None:
            field = prefix + (type(options).model_fields[name].alias or name)
            raise ProblemError(field, f"`{field}` does not apply: {reason}.")


def check_choice(field: str, choice: str, choices: Iterable[str], subject: str) -> None:
    if choice not in choices:
        raise ProblemError(field, f"{subject} does not take `{choice}`. It takes {', '.join(choices)}.")


def refuse_foreign_options(spec: FitSpec, own: Method | LossRow) -> None:
    table: Mapping[str, Method | LossRow] = METHODS if isinstance(own, Method) else LOSSES
    for field in sorted(spec.model_fields_set):
        option = field.removesuffix("_by_name")
        # The elastic net's rows take `tasks.names` where the data has tasks, so its family decides.
        if option not in (*own.options, "tasks") and (
            takers := [row.name for row in table.values() if option in row.options]
        ):
            hint = ". The strength of a penalty is `lambda`" if option == "alpha" else ""
            refuse(spec, [field], f"it is for {', '.join(takers)}, not {own.name}{hint}")


def with_defaults(spec: FitSpec, own: Method | LossRow) -> dict[str, Any]:
    return {
        name: default if getattr(spec, name) is None else getattr(spec, name) for name, default in own.options.items()
    }


def penalty_arguments(spec: FitSpec, method: Method, observations: Observations) -> dict[str, Any]:
    arguments = {name: value for name, value in with_defaults(spec, method).items() if name not in FAMILY_OPTIONS}
    for name in _PER_FEATURE:
        if name in arguments:
            arguments[name] = _per_feature(spec, name, observations)
    return {**arguments, **method.fixed}


def _per_feature(spec: FitSpec, name: str, observations: Observations) -> Vector | None:
    listed, named, count = getattr(spec, name), getattr(spec, f"{name}_by_name"), observations.x.shape[1]
    if listed is not None:
        refuse(spec, [f"{name}_by_name"], f"`{name}` already has an entry for every feature")
        if len(listed) != count:
            raise ProblemError(name, f"Give one entry for each of the {count} features, not {len(listed)}.")
        return np.array(listed, float)
    if not named:
        return None
    values = np.full(count, _PER_FEATURE[name])
    # A level's own entry wins over its column's.
    for column in sorted(named, key=lambda column: column not in observations.level_features):
        values[feature_positions(column, observations, f"{name}_by_name")] = named[column]
    return values
