"""Picking a model from validation errors. Ties go to the earlier, more penalised one."""

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks

RULES = ("min", "one_se")


def first_best(values: Floats) -> Indices:
    """Along the last axis. Rounding alone does not make a later value better."""
    best = values.min(axis=-1, keepdims=True)
    return np.asarray((values <= best + 1e-11 * np.abs(best)).argmax(axis=-1))


def choose(rule: str, errors: Floats, standard_errors: Floats) -> Indices:
    best = first_best(errors)
    if rule == "min":
        return best
    limit = np.take_along_axis(errors + np.nan_to_num(standard_errors), best[..., None], axis=-1)
    return np.asarray((errors <= limit).argmax(axis=-1))


def choose_from_other_folds(rule: str, errors: Matrix, weights: Vector) -> Indices:
    """For each fold, the choice that the rest of the folds × models errors make."""
    unit = errors.max() or 1.0
    batches = blocks(len(errors), 1024)

    def terms(batch: slice) -> Floats:
        scaled = errors[batch] / unit
        weighted = scaled * weights[batch, None]
        return np.stack([weighted, weighted * scaled]) if rule == "one_se" else weighted[None]

    totals = sum(terms(batch).sum(axis=1, keepdims=True) for batch in batches)
    choices = []
    for batch in batches:
        means = (totals - terms(batch)) / np.maximum(weights.sum() - weights[batch, None], 1e-300)
        variances = np.maximum(means[1] - means[0] ** 2, 0) if rule == "one_se" else np.zeros(())
        choices.append(choose(rule, means[0], np.sqrt(variances / max(len(errors) - 2, 1))))
    return np.concatenate(choices)
