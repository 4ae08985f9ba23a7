"""The working set algorithm, on a grid for penalties that tie neighbours together."""

import numpy as np

from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Vector
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample


class DeepGrid(WorkingSet):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """The top is set by whole runs of features pulling together, which is far above any detail's lambda."""
        top = super().grid(sample, 1, effort)[0]
        return np.geomspace(top, 1e-5 * top, length)
