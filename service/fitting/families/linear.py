"""A fit from request to result. Other families subclass this one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from service.datasets.checks import listed
from service.fitting.model import Header, write_model
from service.fitting.preparation import Preparation
from service.fitting.target import source_row
from solvers.arrays import Vector
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit, fit
from solvers.path import Stretch


class Linear(Preparation):
    """The methods below return fields of `FitResult`, under their names in JSON."""

    def solve(self) -> Fit:
        return fit(*self.prepare())

    def result(self, fit: Fit) -> dict[str, Any]:
        model = fit.model
        if not np.isfinite(fit.solution.objective + model.coefficients.sum() + model.intercepts.sum()):
            raise ProblemError("data", "The fit overflowed: some columns, or the target, need rescaling.")
        return {
            **self.model_fields(fit),
            **self.findings(fit),
            "classes": self.target.classes,
            "lambda": fit.lambdas[fit.chosen],
            "diagnostics": self.diagnostics(fit),
            "held_out": self.held_out(fit),
            "selection_frequency": None if fit.selection_frequency is None else fit.selection_frequency.tolist(),
            "path": self.path(fit),
            "spec": self.spec.model_copy(update=self.defaults() | fit.sample.loss.learnt_options()),
            "warnings": [vars(notice) for notice in (*self.notices, *self.warnings(fit))],
        }

    def findings(self, fit: Fit) -> dict[str, Any]:
        """What else the algorithm found. Its row numbers become the caller's, which count the rows left out."""
        details = fit.solution.details
        if "outliers" not in details:
            return details
        return details | {"outliers": [source_row(self.observations, row) for row in details["outliers"]]}

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        model, target, names = fit.model, self.target, self.observations.feature_names
        header = Header.model_construct(
            loss=target.loss.name, encoding=self.encoding, classes=target.classes, positive_class=target.positive_class
        )
        fields = {"feature_names": names, "model": write_model(header, model)}
        return fields | coefficient_fields(model, len(names)) if model.has_coefficients else fields

    def diagnostics(self, fit: Fit) -> dict[str, Any]:
        solution = fit.solution
        return {
            "converged": bool(solution.converged),
            "objective": solution.objective,
            "duality_gap": solution.duality_gap,
            "optimal": solution.optimal,
            "iterations": fit.iterations,
            "nonzero": int(fit.model.used().sum()) if fit.model.has_coefficients else None,
            "degrees_of_freedom": fit.degrees_of_freedom,
            "train_error": fit.train_error,
            "aic": fit.aic,
            "bic": fit.bic,
            "solver": self.route.name,
        }

    def held_out(self, fit: Fit) -> dict[str, Any] | None:
        if fit.held_out is None:
            return None
        metrics = {name: value for name, value in fit.held_out.metrics.items() if np.isfinite(value)}
        return vars(fit.held_out) | {"metric": self.metric, "metrics": metrics}

    def path_columns(self, fit: Fit) -> dict[str, Any]:
        """An array, or None, for each field of a path's entries."""
        nonzero = None
        if fit.model.has_coefficients:
            nonzero = np.concatenate([stretch.used().sum(axis=1) for stretch in fit.path])
            nonzero[fit.chosen] = fit.model.used().sum()
        return {
            "lambda": fit.lambdas,
            "nonzero": nonzero,
            "validation_error": fit.curve and fit.curve.errors,
            "standard_error": fit.curve and fit.curve.standard_errors,
            "criterion": fit.criteria,
        }

    def path(self, fit: Fit) -> list[dict[str, Any]]:
        columns = {name: values.tolist() for name, values in self.path_columns(fit).items() if values is not None}
        entries = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        if self.spec.return_path:
            lists = [fields for stretch in fit.path for fields in _sparse_fields(stretch, self.task.features)]
            lists[fit.chosen] = next(_sparse_fields(fit.model, self.task.features))
            return [entry | fields for entry, fields in zip(entries, lists, strict=True)]
        return entries

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = []
        if constant := [self.observations.feature_names[feature] for feature in np.flatnonzero(fit.sample.constant)]:
            message = f"These features never vary, so they explain nothing: {listed(constant)}."
            notices.append(Notice("constant_column", message))
        if not fit.solution.converged:
            message = (
                "The solver stopped short of `solver.tolerance`. `diagnostics.duality_gap` bounds what is missing."
            )
            notices.append(Notice("not_converged", message))
        empty = fit.model.has_coefficients and not fit.model.coefficients.any()
        if empty:
            notices.append(
                Notice("all_zero", "Every coefficient is zero: at this lambda no feature is worth its cost.")
            )
        return notices + self.grid_warnings(fit, empty)

    def grid_warnings(self, fit: Fit, empty: bool) -> list[Notice]:
        if self.select and fit.chosen == len(fit.lambdas) - 1 and fit.lambdas[-1] > 0:
            return [Notice("lambda_at_grid_edge", "The smallest lambda was chosen. A smaller one may do better.")]
        if self.select and fit.chosen == 0 and not empty and (self.lambdas is not None or not self.method.sparse):
            return [Notice("lambda_at_grid_edge", "The largest lambda was chosen. A larger one may do better.")]
        return []


def coefficient_fields(model: Stretch, feature_count: int) -> dict[str, Any]:
    # Adding zero turns -0.0 into 0.0.
    rows = (model.spread(feature_count)[0] + 0.0).tolist()
    return ({"coefficients": rows[0]} if len(rows) == 1 else {"coefficient_matrix": rows}) | _intercept_fields(
        model.intercepts[0] + 0.0
    )


def _sparse_fields(stretch: Stretch, feature_count: int) -> Iterator[dict[str, Any]]:
    positions = (np.arange(stretch.intercepts.shape[1])[:, None] * feature_count + stretch.features).ravel()
    flat = stretch.coefficients.reshape(len(stretch), len(positions))
    for values, used, intercepts in zip(flat, flat != 0, stretch.intercepts, strict=True):
        yield {"indices": positions[used].tolist(), "values": values[used].tolist()} | _intercept_fields(intercepts)


def _intercept_fields(intercepts: Vector) -> dict[str, Any]:
    return {"intercept": float(intercepts[0])} if len(intercepts) == 1 else {"intercepts": intercepts.tolist()}


FAMILY = Linear
