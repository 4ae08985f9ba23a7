"""Picking a model from its training rows alone, by its fit and its degrees of freedom."""

from math import lgamma, log

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Floats, Vector
from solvers.errors import ProblemError
from solvers.path import Stretch
from solvers.runtime import checkpoint
from solvers.sample import Sample

# Below this share of the null model's loss a fit is perfect, and what is left is rounding.
_PERFECT = 1e-20


def degrees_of_freedom(algorithm: Algorithm, sample: Sample, strength: float, model: Stretch) -> float | None:
    """With the intercepts."""
    size = algorithm.degrees_of_freedom(sample, strength, model)
    return (
        None
        if size is None
        else size + sample.problem.fit_intercept * (model.intercepts.size - sample.loss.redundant_outputs())
    )


def criterion(name: str, sample: Sample, mean_loss: Floats, size: float, nonzero: int) -> float | None:
    """None where the loss is not a likelihood. Infinite for a model that the criterion does not consider."""
    rows, features = sample.row_count, sample.design.feature_count
    excess = np.maximum(mean_loss - sample.least_loss, _PERFECT * sample.null_excess)
    if name == "gcv":
        return float(excess) / (1 - size / rows) ** 2 if size < rows - 1e-6 else np.inf
    deviance = sample.loss.deviance(excess, rows)
    if deviance is None:
        return None
    value = float(deviance) + size * (2 if name == "aic" else log(rows))
    if name != "mdl":
        return value
    if rows < 2 * features and 2 * log(rows) * nonzero > rows:
        return np.inf
    return value + 2 * (lgamma(features + 1) - lgamma(nonzero + 1) - lgamma(features - nonzero + 1))


def criterion_along(name: str, algorithm: Algorithm, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float]:
    if (own := algorithm.criterion(name, sample, lambdas, stretch)) is not None:
        return own
    if name not in ("aic", "bic", "mdl", "gcv"):
        raise ProblemError("select", f"`{name}` does not apply to this fit. Use `min` or `one_se`.")
    losses = np.concatenate([sample.mean_loss(sample.predict(run)) for run in stretch.runs(len(sample.rows))])
    values = []
    for index, nonzero in enumerate(stretch.used().sum(axis=1).tolist()):
        checkpoint()
        size = degrees_of_freedom(algorithm, sample, lambdas[index], stretch[index : index + 1])
        value = None if size is None else criterion(name, sample, losses[index], size, nonzero)
        if value is None:
            message = f"`{name}` needs degrees of freedom, which this fit does not have. Use `min` or `one_se`."
            raise ProblemError("select", message)
        values.append(value)
    return values


def check_criterion(name: str, rows: int, features: int) -> None:
    if name in ("aic", "bic") and rows < 2 * features:
        message = (
            f"`{name}` rewards a model that interpolates, so it needs twice as many rows as features; there are "
            f"{rows} rows and {features} features. Use `min`, `one_se` or `mdl`."
        )
        raise ProblemError("select", message)
