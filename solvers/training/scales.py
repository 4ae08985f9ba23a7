"""The sizes in a sample that safe learning rates come from."""

import numpy as np

from solvers.arrays import Vector
from solvers.caching import cached_property
from solvers.losses.bounded_slope import BoundedSlope
from solvers.losses.row_slopes import EXPONENTIAL, LOGISTIC, slope_form
from solvers.runtime import checkpoint
from solvers.sample import Sample

_PROBED_CELLS, _FEWEST_PROBED_ROWS = 2**18, 1000
_POWER_STEPS = 20


class Scales:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.loss_unit = sample.null_excess or 1.0

    @cached_property
    def spread(self) -> float:
        """How far the predictors have to move from the null model's."""
        sample = self._sample
        if not sample.loss.shifts_with_target:
            return 1.0
        if isinstance(sample.loss, BoundedSlope):
            return float(np.abs(sample.y - sample.null_eta).mean(axis=0) @ sample.weights) or 1.0
        return float(np.sqrt(self.loss_unit / len(sample.y)))

    @cached_property
    def curvature(self) -> float:
        """The loss's largest second derivative. At a kink, or where it has no bound, a typical one."""
        sample = self._sample
        kind, terms = slope_form(sample.loss)
        if len(terms):
            return float(1 / max(terms[0], self.spread / (terms[2] - terms[1])))
        if kind == EXPONENTIAL:
            counts = sample.y[0]
            return float(counts**2 @ sample.weights / (counts @ sample.weights)) if counts.any() else 1.0
        return 0.25 if kind == LOGISTIC else 0.5

    @cached_property
    def mean_square(self) -> float:
        """Of a feature that varies."""
        squares = self._sample.mean_squares
        return float(squares.sum() / max(np.count_nonzero(squares), 1)) or 1.0

    def stiffness(self, batch_size: int, multiple: float = 1.0) -> float:
        """The largest eigenvalue to expect of a batch's second moments: of the features times `multiple`, and a 1."""
        count, intercept = len(self._sample.rows), float(self._sample.problem.fit_intercept)
        whole, one_row = (multiple**2 * extreme for extreme in self._extremes)
        whole, one_row = max(whole, intercept) or 1.0, one_row + intercept
        noise = max(count - batch_size, 0) / (batch_size * max(count - 1, 1))
        return max((1 - noise) * whole + noise * one_row, whole)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """The features' eigenvalue for all rows, and for the worst single row. Some rows of a tall matrix will do."""
        sample = self._sample
        count = sample.design.feature_count
        stride = len(sample.rows) // max(_PROBED_CELLS // count, _FEWEST_PROBED_ROWS)
        some = Sample(sample.problem, sample.rows[:: 1 if sample.design.sparse else stride or 1].copy(), sample.moments)
        columns, means = some.columns(np.arange(count))
        weights, rows = some.weights, columns.T
        direction: Vector = np.random.default_rng(0).standard_normal(count)
        largest = 1.0
        for _ in range(_POWER_STEPS):
            checkpoint()
            direction /= np.linalg.norm(direction) or 1.0
            image = weights * (rows @ direction - means @ direction)
            direction = columns @ image - means * image.sum()
            largest = float(np.linalg.norm(direction))
        lengths = (rows * rows).sum(axis=1) - 2 * (rows @ means) + means @ means
        return largest, float((lengths * weights).max() * len(weights))
