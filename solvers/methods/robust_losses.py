"""The losses that outliers do not sway."""

from solvers.methods.base import LossRow

ROBUST_LOSSES: list[LossRow] = []
