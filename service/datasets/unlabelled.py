"""Rows with no target, for the methods that learn from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.datasets.observations import Categories, Observations

_FILLERS = {"y": 0, "y_matrix": 0, "weights": 0, "offset": 0, "times": 0, "group_ids": -1, "fold_ids": -1}


def spread_over(observations: Observations, labelled: NDArray[np.bool_]) -> None:
    """Gives what was read for the labelled rows an entry for every row of the matrix."""
    for name, filler in _FILLERS.items():
        if (values := getattr(observations, name)) is not None:
            setattr(observations, name, _spread(values, labelled, filler))
    for name in ("labels", "tasks"):
        if (categories := getattr(observations, name)) is not None:
            setattr(observations, name, Categories(categories.names, _spread(categories.codes, labelled, -1)))
    observations.labelled = labelled


def _spread(values: NDArray[Any], labelled: NDArray[np.bool_], filler: int) -> NDArray[Any]:
    spread = np.full((len(labelled), *values.shape[1:]), filler, values.dtype)
    spread[labelled] = values
    return spread
