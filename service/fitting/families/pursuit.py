"""Basis pursuit, which has a limit on the residual in place of a lambda."""

from typing import Any

from service.fitting.families.linear import Linear
from solvers.fit import Fit


class WithoutLambda(Linear):
    def result(self, fit: Fit) -> dict[str, Any]:
        return super().result(fit) | {"lambda": None}

    def path_columns(self, fit: Fit) -> dict[str, Any]:
        return super().path_columns(fit) | {"lambda": None}


FAMILY = WithoutLambda
