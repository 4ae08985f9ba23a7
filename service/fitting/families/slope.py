"""SLOPE: the weights of the ranks."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from service.fitting.families.linear import Linear
from service.fitting.options import refuse
from service.schemas.areas.structured import SlopeOptions
from solvers.arrays import Vector
from solvers.errors import ProblemError

_DEFAULT_FDR = 0.1


class Ranked(Linear):
    @cached_property
    def slope(self) -> SlopeOptions:
        given = self.spec.slope or SlopeOptions()
        if given.weights is None:
            return SlopeOptions(fdr=given.fdr or _DEFAULT_FDR)
        refuse(given, ["fdr"], "`slope.weights` is given", "slope.")
        return given

    @cached_property
    def arguments(self) -> dict[str, Any]:
        count = self.observations.x.shape[1] * (self.target.outputs if self.target.loss.couples_outputs else 1)
        if self.slope.fdr:
            return {"slope": -ndtri_exp(np.log(self.slope.fdr) + np.log(np.arange(1, count + 1) / (2 * count)))}
        return {"slope": _checked(np.array(self.slope.weights, float), count)}

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"slope": self.slope}


def _checked(weights: Vector, count: int) -> Vector:
    if len(weights) != count:
        raise ProblemError(
            "slope.weights", f"Give one weight for each of the {count} coefficients, not {len(weights)}."
        )
    if (rises := np.diff(weights) > 0).any():
        message = f"The weights must never rise, and weight {rises.argmax() + 1} is above the one before it."
        raise ProblemError("slope.weights", message)
    if not weights[0]:
        raise ProblemError("slope.weights", "Every weight is 0. For no penalty, use the penalty `none`.")
    return weights


FAMILY = Ranked
