"""A request's target, in the coding that its loss takes."""

from dataclasses import dataclass

import numpy as np

from service.datasets.observations import Observations
from service.schemas.fit import FitSpec
from solvers.arrays import Matrix
from solvers.errors import Notice, ProblemError
from solvers.methods.losses import LOSSES, LossRow


@dataclass(frozen=True)
class Target:
    loss: LossRow
    notices: list[Notice]

    def encode(self, observations: Observations, field: str) -> Matrix:
        if observations.y is None:
            raise ProblemError(f"{field}.y", "The target must be numbers.")
        return np.array(observations.y[None])


def read_target(spec: FitSpec, observations: Observations) -> Target:
    return Target(LOSSES[spec.loss or "squared"], [])
