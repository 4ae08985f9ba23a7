"""The `l0` penalty. Unless a lambda is given, its path runs over the sizes of the subset."""

from math import log
from typing import Any

import numpy as np

from service.fitting.families.linear import Linear
from service.fitting.options import refuse
from service.schemas.areas.sparse_recovery import SubsetOptions
from solvers.arrays import Vector
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit
from solvers.methods.sparse_recovery import LARGEST_SUPPORT, MOST_BRANCHED, default_node_budget

# The largest size that is compared unless `path_length` asks for more, where rows are many and where they are few.
_TALL_SIZES, _WIDE_SIZES = 300, 100
# Under the logistic loss, where each move is a fit.
_LOGISTIC_SIZES = 60


class Subsets(Linear):
    @property
    def by_size(self) -> bool:
        return self.spec.strength is None and self.spec.lambdas is None

    @cached_property
    def subset(self) -> SubsetOptions:
        """With its defaults filled in."""
        given, (rows, features) = self.spec.subset or SubsetOptions(), self.observations.x.shape
        if (given.size or 0) > min(features, LARGEST_SUPPORT):
            message = f"There are {features:,} features, and a subset holds {LARGEST_SUPPORT:,} at most."
            raise ProblemError("subset.size", message)
        if given.max_nodes and features > MOST_BRANCHED:
            message = f"Branch and bound takes {MOST_BRANCHED} features at most, and there are {features:,}."
            raise ProblemError("subset.max_nodes", message)
        budget = default_node_budget(rows, features, self.target.loss.name)
        max_nodes = budget if given.max_nodes is None else given.max_nodes
        return given.model_copy(update={"ridge": given.ridge or 0.0, "max_nodes": max_nodes})

    @cached_property
    def lambdas(self) -> Vector | None:
        if self.spec.subset is None or self.spec.subset.size is None:
            return super().lambdas
        refuse(self.spec, ["strength", "lambdas", "path_length"], "`subset.size` is given")
        return np.array([self.spec.subset.size], float)

    @cached_property
    def path_length(self) -> int:
        """Sizes count from 0."""
        if self.lambdas is not None:
            return len(self.lambdas)
        rows, features = int(np.count_nonzero(self.weights)), self.observations.x.shape[1]
        if self.spec.path_length:
            return min(self.spec.path_length, features + 1, LARGEST_SUPPORT + 1)
        largest = _TALL_SIZES if 4 * features <= 3 * rows else min(rows // 2, _WIDE_SIZES)
        if self.spec.select in ("mdl", "ebic") and rows < 2 * features:
            largest = int(rows / (2 * log(max(rows, 2))))
        most = _TALL_SIZES if self.target.loss.name == "squared" else _LOGISTIC_SIZES
        return min(max(min(largest, features, most), 1) + 1, self.context.limits.max_path_length)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return {"subset": self.subset, "by_size": self.by_size}

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"subset": self.subset}

    def result(self, fit: Fit) -> dict[str, Any]:
        fields = super().result(fit)
        return fields | {"lambda": None, "subset_size": int(fit.lambdas[fit.chosen])} if self.by_size else fields

    def path_columns(self, fit: Fit) -> dict[str, Any]:
        columns = super().path_columns(fit)
        return columns | {"lambda": None, "size": fit.lambdas.astype(int)} if self.by_size else columns

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = super().warnings(fit)
        if self.subset.max_nodes and not fit.solution.optimal:
            message = "Branch and bound ran out of nodes, so a better subset may exist. Raise `subset.max_nodes`."
            notices.append(Notice("not_proven", message))
        return notices

    def grid_warnings(self, fit: Fit, empty: bool) -> list[Notice]:
        if not self.by_size:
            return super().grid_warnings(fit, empty)
        if self.select and fit.chosen == len(fit.lambdas) - 1 < self.task.features:
            return [Notice("size_at_grid_edge", "The largest size was chosen. A larger one may do better.")]
        return []


FAMILY = Subsets
