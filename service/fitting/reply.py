"""A finished fit, as its result."""

from typing import Any

import numpy as np

from service.datasets.checks import listed
from service.fitting.model import StoredModel
from service.fitting.preparation import Prepared
from service.schemas.result import FitResult
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit


def build_result(prepared: Prepared, fit: Fit, seconds: float) -> FitResult:
    model, solution, names = fit.model, fit.solution, prepared.observations.feature_names
    if not np.isfinite(solution.objective + model.coefficients.sum() + model.intercepts.sum()):
        raise ProblemError("data", "The fit overflowed: some columns, or the target, need rescaling.")
    stored = StoredModel.model_construct(
        loss=prepared.target.loss.name,
        encoding=prepared.encoding,
        features=model.features.tolist(),
        coefficients=model.coefficients[0].tolist(),
        intercepts=model.intercepts[0].tolist(),
    )
    result = {
        "coefficients": (model.spread(len(names))[0, 0] + 0.0).tolist(),
        "intercept": model.intercepts[0, 0] + 0.0,
        "feature_names": names,
        "lambda": fit.lambdas[fit.chosen],
        "model": stored.text(),
        "diagnostics": {
            "converged": bool(solution.converged),
            "objective": solution.objective,
            "duality_gap": solution.duality_gap,
            "iterations": fit.iterations,
            "nonzero": int(model.used().sum()),
            "degrees_of_freedom": fit.degrees_of_freedom,
            "train_error": fit.train_error,
            "aic": fit.aic,
            "bic": fit.bic,
            "solver": prepared.plan.route.name,
            "seconds": seconds,
        },
        "path": _path(fit, len(names), bool(prepared.options.return_path)),
        "spec": prepared.options,
        "warnings": [vars(notice) for notice in (*prepared.notices, *_notices(prepared, fit))],
    }
    if fit.held_out:
        metrics = {name: value for name, value in fit.held_out.metrics.items() if np.isfinite(value)}
        result["held_out"] = vars(fit.held_out) | {"metric": prepared.plan.metric, "metrics": metrics}
    if fit.selection_frequency is not None:
        result["selection_frequency"] = fit.selection_frequency.tolist()
    return FitResult.model_validate(result)


def _path(fit: Fit, feature_count: int, with_coefficients: bool) -> list[dict[str, Any]]:
    columns = {
        "lambda": fit.lambdas,
        "nonzero": np.concatenate([stretch.used().sum(axis=1) for stretch in fit.path]),
        "validation_error": fit.curve and fit.curve.errors,
        "standard_error": fit.curve and fit.curve.standard_errors,
        "criterion": fit.criteria,
    }
    lists = {name: values.tolist() for name, values in columns.items() if values is not None}
    entries = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    entries[fit.chosen]["nonzero"] = int(fit.model.used().sum())
    if with_coefficients:
        models = [stretch[index : index + 1] for stretch in fit.path for index in range(len(stretch))]
        models[fit.chosen] = fit.model
        for entry, model in zip(entries, models, strict=True):
            outputs, positions = np.nonzero(model.coefficients[0])
            entry["indices"] = (outputs * feature_count + model.features[positions]).tolist()
            entry["values"] = model.coefficients[0, outputs, positions].tolist()
            entry["intercept"] = model.intercepts[0, 0]
    return entries


def _notices(prepared: Prepared, fit: Fit) -> list[Notice]:
    notices, plan = [], prepared.plan
    if fit.constant_features:
        names = [prepared.observations.feature_names[feature] for feature in fit.constant_features]
        notices.append(
            Notice("constant_column", f"These features never vary, so they explain nothing: {listed(names)}.")
        )
    if not fit.solution.converged:
        message = "The solver stopped short of `solver.tolerance`. `diagnostics.duality_gap` bounds what is missing."
        notices.append(Notice("not_converged", message))
    empty = not fit.model.coefficients.any()
    if empty:
        notices.append(Notice("all_zero", "Every coefficient is zero: at this lambda no feature is worth its cost."))
    chose = prepared.options.select is not None
    if chose and fit.chosen == len(fit.lambdas) - 1 and fit.lambdas[-1] > 0:
        notices.append(Notice("lambda_at_grid_edge", "The smallest lambda was chosen. A smaller one may do better."))
    elif chose and fit.chosen == 0 and not empty and (plan.lambdas is not None or not plan.sparse):
        notices.append(Notice("lambda_at_grid_edge", "The largest lambda was chosen. A larger one may do better."))
    return notices
