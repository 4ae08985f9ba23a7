"""Best subset, the Dantzig selector and basis pursuit."""

from typing import Any

from service.schemas.base import Reply, Request
from service.schemas.example_data import CLASSES, NUMBERS, example
from service.schemas.numbers import Magnitude, Position


class SubsetOptions(Request):
    """The search for the best subset of the features."""

    size: Position | None = None
    """How many features to use, in place of `lambda`. With neither, `select` compares the best subset of each size."""
    ridge: Magnitude | None = None
    """Adds this multiple of ‖u‖² to the objective. By default 0."""
    max_nodes: Position | None = None
    """The budget of branch and bound; 0 for local search alone. By default a few seconds' worth, up to 32 features."""


class SparseRecoveryFields(Request):
    subset: SubsetOptions | None = None
    """For `l0`."""
    noise: Magnitude | None = None
    """For `basis_pursuit`: the longest that the vector of residuals may be. By default 0, an exact fit."""


class SparseRecoveryFindings(Reply):
    subset_size: int | None = None
    """For `l0` without a lambda: the size that was given or chosen. Features that would gain nothing are left out."""


class SubsetPathFields(Reply):
    size: int | None = None
    """For `l0` without a lambda: the most features that it may use."""


_ALONE = {"method": "none"}

EXAMPLES: dict[str, Any] = {
    "l0": example(
        "The best subset, with its size chosen by BIC", data=NUMBERS, penalty="l0", select="bic", validation=_ALONE
    ),
    "l0_logistic": example(
        "The best two features for two classes",
        data=CLASSES,
        penalty="l0",
        subset={"size": 2, "ridge": 0.01},
        validation=_ALONE,
    ),
    "dantzig": example("The Dantzig selector", data=NUMBERS, penalty="dantzig", strength=0.5, validation=_ALONE),
    "basis_pursuit": example(
        "The sparse solution of three equations in five unknowns",
        data={"x": [[1, 0, 2, -1, 1], [0, 1, 1, 3, -1], [1, 1, -2, 0, 1]], "y": [4, 2, -4]},
        penalty="basis_pursuit",
        validation=_ALONE,
    ),
}
