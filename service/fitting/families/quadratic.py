"""Ridge and Tikhonov, whose closed form under the squared loss has a Bayesian reading and an L-curve."""

from typing import Any

import numpy as np

from service.fitting.families.linear import Linear
from solvers.errors import Notice, ProblemError
from solvers.feature_maps.base import OnFeatureMap
from solvers.feature_maps.operator import Rotation
from solvers.feature_maps.posterior import posterior_of
from solvers.fit import Fit
from solvers.methods.base import LARGEST_SQUARE
from solvers.path import Stretch


class Quadratic(Linear):
    family_options: tuple[str, ...] = ("posterior",)

    def check_data(self) -> None:
        super().check_data()
        by_criterion = self.select in self.method.criteria
        if (by_criterion or self.spec.posterior) and (self.route.name != "spectral" or self.target.outputs > 1):
            field, name = ("select", self.select) if by_criterion else ("posterior", "posterior")
            message = (
                f"`{name}` needs the closed form: the squared loss, one output, no bounds, and data with at most "
                f"{LARGEST_SQUARE:,} rows or features that is not too sparse to hold densely."
            )
            raise ProblemError(field, message)

    def result(self, fit: Fit) -> dict[str, Any]:
        if not self.spec.posterior:
            return super().result(fit)
        posterior = posterior_of(fit)
        if posterior.noise_sd is None or (posterior.coefficient_sd is None and fit.model.has_coefficients):
            message = "The data does not determine all that is unpenalised, so the posterior has no finite spread."
            self.notices.append(Notice("improper_posterior", message))
        figures = {name: np.asarray(value) for name, value in vars(posterior).items() if value is not None}
        return super().result(fit) | {
            name: value.tolist() for name, value in figures.items() if np.isfinite(value).all()
        }

    def path_columns(self, fit: Fit) -> dict[str, Any]:
        columns = super().path_columns(fit)
        if self.select != "l_curve" and self.method.name != "tikhonov":
            return columns
        runs = [run for stretch in fit.path for run in stretch.runs(len(fit.sample.rows))]
        norms = np.hstack([self._norms(fit, run) for run in runs])
        norms[:, fit.chosen] = self._norms(fit, fit.model)[:, 0]
        return columns | {
            "residual_norm": norms[0] if self.target.loss.name == "squared" else None,
            "penalty_norm": norms[1],
        }

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = super().warnings(fit)
        feature_map = fit.algorithm.map_of(fit.sample) if isinstance(fit.algorithm, OnFeatureMap) else None
        if isinstance(feature_map, Rotation) and (feature_map.mapped.constant & (feature_map.factors == 0)).any():
            message = (
                "Some change of the coefficients alters neither the fit nor the penalty, so the smallest were "
                "returned. If the rows of `x` all have one sum, as under a blur, the intercept took their "
                "level: set `fit_intercept` to false."
            )
            notices.append(Notice("not_identified", message))
        return notices

    def _norms(self, fit: Fit, models: Stretch) -> np.ndarray:
        data, sample = self.problem.data, fit.sample
        squares = np.square(data.y[0, sample.rows] - models.predict(data, sample.rows)[:, 0]) @ sample.weights
        if isinstance(fit.algorithm, OnFeatureMap) and not models.has_coefficients:
            feature_map = fit.algorithm.map_of(sample)
            sample, models = feature_map.mapped, feature_map.inward(sample, models)
        return np.sqrt([squares, sample.penalty.value(sample.standardised(models)[0])])


FAMILY = Quadratic
