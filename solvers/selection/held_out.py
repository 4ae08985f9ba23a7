"""The validation curve, and an estimate of the error on new rows that the choice of lambda has not flattered."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.errors import ProblemError
from solvers.problem import Rows
from solvers.sample import Sample
from solvers.selection.choice import RULES, choose, choose_from_other_folds
from solvers.selection.folds import Folds, Parts
from solvers.selection.metrics import Metric, standard_error
from solvers.selection.runs import Run


@dataclass(frozen=True)
class HeldOut:
    method: str
    error: float
    # NaN where one row, or one fold, is all there is.
    standard_error: float
    baseline_error: float
    metrics: dict[str, float]
    # The rows that were scored, and their predictors.
    rows: Indices
    eta: Matrix


@dataclass(frozen=True)
class Curve:
    errors: Vector
    standard_errors: Vector

    @classmethod
    def pooled(cls, errors: Matrix, weights: Vector) -> "Curve":
        if not weights.any():
            raise ProblemError("validation.metric", "No held-out set has both classes, so this metric is undefined.")
        return cls(weights @ errors / weights.sum(), standard_error(errors, weights))

    def choose(self, rule: str) -> int:
        return int(choose(rule, self.errors, self.standard_errors))


def score(method: str, metric: Metric, data: Rows, rows: Indices, eta: Matrix, baseline: Matrix) -> HeldOut:
    """One set of predictions for rows that had no part in making them."""
    y, weights, _ = data.outcomes(rows)
    error, baseline_error = (float(metric.mean(y, predictors, weights)) for predictors in (eta, baseline))
    spread = float(metric.standard_error(y, eta, weights))
    return HeldOut(method, error, spread, baseline_error, metric.summary(y, eta, weights), rows, eta)


@dataclass
class FoldScores:
    """The fits of every split, ready to be turned into a curve and a held-out error."""

    folds: Folds
    runs: list[Run]
    # Each nested fit, with the fold that each of its scored sets chooses for.
    inner: list[tuple[Run, Parts]]

    def __post_init__(self) -> None:
        self._errors = np.array([run.errors[0] for run in self.runs])
        self._weights = np.array([run.weights[0] for run in self.runs])
        self.curve = Curve.pooled(self._errors, self._weights)
        if len(self.runs) == 1:
            self.curve = Curve(self._errors[0], self.runs[0].standard_errors)

    def held_out(self, data: Rows, metric: Metric, select: str) -> HeldOut:
        choices = self.choices(select)
        runs = [self.runs[fold] for fold in choices]
        eta = np.hstack([self.runs[fold].predict(data, choice) for fold, choice in choices.items()])
        rows, baseline = np.concatenate([run.rows for run in runs]), np.hstack([run.baseline for run in runs])
        together = score(self.folds.method, metric, data, rows, eta, baseline)
        if len(runs) == 1:
            return together
        errors = [
            (run.errors[-1, choice], metric.mean(fold_y, run.baseline, fold_weights))
            for run, choice in zip(runs, choices.values(), strict=True)
            for fold_y, fold_weights, _ in [data.outcomes(run.rows)]
        ]
        pooled = Curve.pooled(np.array(errors), np.array([run.weights[-1] for run in runs]))
        error, baseline_error = pooled.errors.tolist()
        spread = float(pooled.standard_errors[0])
        return replace(together, error=error, standard_error=spread, baseline_error=baseline_error)

    def selection_frequency(self, index: int, feature_count: int) -> Vector:
        kept = np.concatenate([run.support(index) for run in self.runs])
        return np.bincount(kept, minlength=feature_count) / len(self.runs)

    def choices(self, select: str) -> dict[int, int]:
        """For each fold that can be scored fairly, a model that was chosen without it."""
        count, model_count = self._errors.shape
        if select not in RULES or model_count == 1:
            return {fold: run.choice for fold, run in enumerate(self.runs)}
        if self.folds.method == "holdout":
            return {0: self.curve.choose(select)}
        if self.folds.method == "time_series":
            return {
                fold: Curve.pooled(self._errors[:fold], self._weights[:fold]).choose(select)
                for fold in range(1, count)
                if self._weights[:fold].any()
            }
        if self.folds.nested:
            return nested_choices(select, count, self.inner)
        return dict(enumerate(choose_from_other_folds(select, self._errors, self._weights).tolist()))


def nested_choices(rule: str, fold_count: int, inner: list[tuple[Run, Parts]]) -> dict[int, int]:
    errors: list[list[Vector]] = [[] for _ in range(fold_count)]
    weights: list[list[float]] = [[] for _ in range(fold_count)]
    for run, folds in inner:
        for position, fold in enumerate(folds):
            errors[fold].append(run.errors[position])
            weights[fold].append(run.weights[position])
    return {
        fold: Curve.pooled(np.array(errors[fold]), np.array(weights[fold])).choose(rule) for fold in range(fold_count)
    }


class LeaveOneOutScores:
    """The same from a closed form, which gives every row's predictions at once."""

    def __init__(
        self, sample: Sample, metric: Metric, eta: Floats, baseline: Matrix, inner: list[tuple[Run, Parts]]
    ) -> None:
        self._sample, self._eta, self._baseline, self._inner = sample, eta, baseline, inner
        self._errors = metric.row_errors(sample.y, eta).T
        columns = [Curve.pooled(errors, sample.weights) for errors in np.array_split(self._errors, 10, axis=1)]
        self.curve = Curve(*(np.concatenate(arrays) for arrays in zip(*map(astuple, columns), strict=True)))

    def held_out(self, data: Rows, metric: Metric, select: str) -> HeldOut:
        sample = self._sample
        choices: Indices
        if self._inner:
            choices = np.array(list(nested_choices(select, len(sample.rows), self._inner).values()))
        else:
            choices = choose_from_other_folds(select, self._errors, sample.weights)
        eta = np.take_along_axis(self._eta, choices[None, None], axis=0)[0]
        return score("loo", metric, data, sample.rows, eta, self._baseline)
