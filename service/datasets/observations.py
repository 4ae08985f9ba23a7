"""A request's data as arrays, whichever way it arrived."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from solvers.errors import Notice


@dataclass(frozen=True)
class Categories:
    """Text as positions in `names`, which are distinct and sorted (numbers as numbers)."""

    names: list[str]
    codes: NDArray[np.int64]


@dataclass(frozen=True)
class Needs:
    """What a method asks of its training data."""

    drop_first_level: bool
    allow_sparse: bool
    allow_tasks: bool
    without_features: bool
    keep_unlabelled: bool


@dataclass
class Observations:
    """Finite numbers with one entry per row. Arrays may be read-only maps of a stored dataset."""

    # Dense matrices are C-ordered float64.
    x: NDArray[np.float64] | csr_array
    feature_names: list[str]
    # Each text column's name, with the features that are its levels.
    level_features: dict[str, list[int]] = field(default_factory=dict)
    y: NDArray[np.float64] | None = None
    labels: Categories | None = None
    # Not negative, and not all zero.
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    group_ids: NDArray[np.int64] | None = None
    fold_ids: NDArray[np.int64] | None = None
    # Only their order matters.
    times: NDArray[np.float64] | None = None
    ids: list[str] | None = None
    # Each row's number in the caller's table, where some were left out.
    source_rows: NDArray[np.int64] | None = None
    # For training on a table: how many rows it has, with those that were left out.
    table_rows: int | None = None
    # In place of `y`: a column for each of `target_names`.
    y_matrix: NDArray[np.float64] | None = None
    target_names: list[str] | None = None
    # Each row's task, beside `y` or `labels`.
    tasks: Categories | None = None
    # Set where unlabelled rows are kept. Their numbers (target, weight, offset, time) are 0 and their codes -1.
    labelled: NDArray[np.bool_] | None = None
    notices: list[Notice] = field(default_factory=list)

    @cached_property
    def positions_by_name(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.feature_names)}
