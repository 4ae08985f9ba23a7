"""A target with no features: the design is the identity, and the coefficients are the cleaned signal."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from service.datasets.encoding import Encoding
from service.datasets.load import load_training
from service.datasets.observations import Observations
from service.fitting.cost import check_cost
from service.fitting.families.ordered import Ordered
from service.fitting.options import check_choice, refuse
from service.fitting.target import Target
from service.schemas.fit import FitSpec
from service.work.context import Context
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit
from solvers.methods.base import Route, Task
from solvers.methods.losses import LOSSES
from solvers.methods.smoothing import MOST_HELD_VALUES, signal_route
from solvers.penalties.tikhonov import Tikhonov
from solvers.selection.choice import RULES
from solvers.selection.folds import Validation
from solvers.signals.denoising import Cleaned, Denoising

_LONG_SIGNAL = 50_000


class Signal(Ordered):
    family_options = ("posterior",)

    def __init__(self, spec: FitSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.method = replace(self.method, fit_intercept=False, sparse=False)
        self.default_select = "jump_price" if spec.penalty == "potts" else "sure"

    def check_options(self) -> None:
        super().check_options()
        spec = self.spec
        refuse(spec, ["test"], "a signal has no model to score on other rows")
        refuse(spec, [name for name in ("fit_intercept", "standardize") if getattr(spec, name)], "this is a signal")
        check_choice("loss", spec.loss or "squared", ["squared"], "A signal")

    def check_data(self) -> None:
        super().check_data()
        times = self.observations.times
        if times is not None and (np.diff(times) < 0).any():
            raise ProblemError("data.time_column", "A signal's rows must come in the order of their times.")
        if self.lambdas is not None and self.select not in ("sure", "jump_price", "evidence") and not self._posterior:
            refuse(self.signal, ["noise_sd"], "nothing is chosen by the noise level", "signal.")

    def check_noise(self) -> None:
        """A signal does take `noise_sd`."""

    def check_cost(self) -> None:
        """The path is charged for the solutions that it holds at once."""
        task, returned = self.task, bool(self.spec.return_path)
        held = task.path_length if returned or task.path_length * task.rows <= MOST_HELD_VALUES else 1
        route = replace(
            self.route,
            memory=self.route.memory + 8 * held * task.rows * self.folds.count // self.context.monitor.cores(),
            fits_per_model=self.route.fits_per_model * task.path_length // held,
        )
        # The reply has a number for each point, but no name.
        check_cost(replace(task, features=task.rows // 2, path_length=held), route, self.folds, returned, self.context)

    def load(self) -> tuple[Observations, Encoding]:
        data = self.spec.data
        return load_training(data, self.context, drop_first_level=False, allow_sparse=False, without_features=True)

    @cached_property
    def target(self) -> Target:
        refuse(self.spec, ["positive_class"], "a signal is numbers")
        if self.observations.y is None:
            raise ProblemError("data.labels" if self.spec.data.labels else "data.target", "A signal must be numbers.")
        return Target(LOSSES["squared"])

    @property
    def coefficient_count(self) -> int:
        return int(self.observations.x.shape[0])

    @property
    def _posterior(self) -> bool:
        return bool(self.spec.posterior)

    @property
    def default_path_length(self) -> int:  # type: ignore[override]
        if self.spec.penalty == "potts" and self.spec.select in (None, "jump_price"):
            return 1
        return 20 if self.shape or self.coefficient_count > _LONG_SIGNAL else 100

    @cached_property
    def select(self) -> str | None:
        spec, potts = self.spec, self.spec.penalty == "potts"
        if spec.select:
            rules = (*RULES, *self.method.criteria, *(() if potts else ("gcv",)))
            check_choice("select", spec.select, rules, f"`{self.method.name}` on a signal")
        if spec.select == "jump_price" and self.lambdas is None and self.path_length == 1:
            return None
        return super().select

    @cached_property
    def validation(self) -> Validation:
        """Folds are interleaved, so that a held-out point's neighbours are kept."""
        validation = super().validation
        if validation.method != "kfold" or validation.fold_ids is not None or validation.group_ids is not None:
            return validation
        weighted = self.weights > 0
        count = validation.folds or min(10, int(weighted.sum()))
        if not 2 <= count <= weighted.sum():
            return validation
        ranks = np.cumsum(weighted) - 1
        if self.shape:
            rows, columns = np.indices(self.shape).reshape(2, -1)
            staggered = (columns + round(count**0.5) * rows) % count
            if np.bincount(staggered[weighted], minlength=count).all():
                ranks = staggered
        return replace(validation, fold_ids=ranks % count)

    @cached_property
    def task(self) -> Task:
        return replace(super().task, features=self.coefficient_count, leave_one_out=False)

    @cached_property
    def route(self) -> Route:
        criterion = None if self.select in RULES else self.select
        tolerance = self.spec.solver.tolerance if self.spec.solver else None
        return signal_route(self.task, self.method.name, criterion, self.signal.noise_sd, self._posterior, tolerance)

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        fields: dict[str, Any] = {"coefficients": (cast(Cleaned, fit.model).values[0] + 0.0).tolist(), "intercept": 0.0}
        if self.select in ("sure", "jump_price") or (self.spec.penalty == "potts" and self.lambdas is None):
            fields["noise_sd"] = cast(Denoising, fit.algorithm).noise_sd
        return fields

    def diagnostics(self, fit: Fit) -> dict[str, Any]:
        return super().diagnostics(fit) | {"nonzero": int(cast(Cleaned, fit.model).figures["nonzero"][0])}

    def path_columns(self, fit: Fit) -> dict[str, Any]:
        path = cast(list[Cleaned], fit.path)
        figures = {name: np.concatenate([stretch.figures[name] for stretch in path]) for name in path[0].figures}
        columns = super().path_columns(fit) | {"nonzero": figures["nonzero"]}
        if "roughness" in figures:
            columns |= {"residual_norm": np.sqrt(figures["loss"]), "penalty_norm": np.sqrt(figures["roughness"])}
        return columns

    def path(self, fit: Fit) -> list[dict[str, Any]]:
        entries = super().path(fit)
        if self.spec.return_path:
            solutions = [values for stretch in cast(list[Cleaned], fit.path) for values in stretch.values]
            solutions[fit.chosen] = cast(Cleaned, fit.model).values[0]
            for entry, values in zip(entries, solutions, strict=True):
                entry |= {"indices": np.flatnonzero(values).tolist(), "values": values[values != 0].tolist()}
        return entries

    def level_warnings(self, fit: Fit) -> list[Notice]:
        return []

    def starts_at_null(self, fit: Fit) -> bool:
        penalty = self.problem.penalty
        if isinstance(penalty, Tikhonov) and penalty.order:
            return (fit.degrees_of_freedom or 0) < penalty.order + 0.5
        return not self.shape

    def grid_warnings(self, fit: Fit, empty: bool) -> list[Notice]:
        """Potts' price is always on its grid."""
        if self.lambdas is None and self.select == "jump_price":
            return []
        return super().grid_warnings(fit, empty)
