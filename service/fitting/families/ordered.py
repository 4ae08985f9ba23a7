"""Penalties on how neighbouring coefficients differ: their `signal` options, and what they share with a design."""

from typing import Any

import numpy as np

from service.fitting.families.linear import Linear
from service.fitting.options import refuse
from service.schemas.areas.smoothing import SignalOptions, TikhonovOptions
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit

_TAKERS = {"shape": "total_variation", "min_segment": "potts"}


class Ordered(Linear):
    @property
    def signal(self) -> SignalOptions:
        return self.spec.signal or SignalOptions()

    @property
    def coefficient_count(self) -> int:
        return int(self.observations.x.shape[1])

    @cached_property
    def shape(self) -> tuple[int, int] | None:
        """None also for an image of one row or column, which is a plain signal."""
        if self.signal.shape is None:
            return None
        rows, columns = self.signal.shape
        if rows * columns != self.coefficient_count:
            message = f"This shape has {rows * columns:,} pixels, and the data has {self.coefficient_count:,}."
            raise ProblemError("signal.shape", message)
        return (rows, columns) if min(rows, columns) > 1 else None

    @property
    def default_path_length(self) -> int:  # type: ignore[override]
        return 20 if self.shape else 100

    def check_options(self) -> None:
        for option, taker in _TAKERS.items():
            if self.method.name != taker:
                refuse(self.signal, [option], f"it is for {taker}, not {self.method.name}", "signal.")
        self.check_noise()
        super().check_options()

    def check_data(self) -> None:
        super().check_data()
        if self.method.name == "potts" and self.target.outputs > 1:
            raise ProblemError("penalty", "`potts` finds one set of change points, so it takes two classes at most.")

    def check_noise(self) -> None:
        reason = "it is for a signal, and this data has features"
        refuse(self.signal, ["noise_sd"], reason, "signal.")
        if self.spec.select in ("sure", "jump_price"):
            refuse(self.spec, ["select"], f"`{self.spec.select}` is for a signal, and this data has features")

    @cached_property
    def arguments(self) -> dict[str, Any]:
        arguments = {name: value for name, value in super().arguments.items() if name not in ("signal", "posterior")}
        if self.method.name == "tikhonov":
            return arguments | {"tikhonov": self.spec.tikhonov or TikhonovOptions()}
        if self.method.name == "potts":
            shortest = self.signal.min_segment or 1
            if shortest > self.coefficient_count:
                message = f"A segment cannot be longer than all {self.coefficient_count:,} coefficients."
                raise ProblemError("signal.min_segment", message)
            return {"min_segment": shortest}
        return arguments | {"shape": self.shape} if self.shape else arguments

    def defaults(self) -> dict[str, Any]:
        defaults = super().defaults()
        if self.method.name == "tikhonov" and self.arguments["tikhonov"] == TikhonovOptions():
            defaults["tikhonov"] = TikhonovOptions(order=1)
        return defaults

    def warnings(self, fit: Fit) -> list[Notice]:
        return super().warnings(fit) + self.level_warnings(fit)

    def starts_at_null(self, fit: Fit) -> bool:
        """Whether no lambda above the automatic grid would give another model."""
        return bool(self.method.name != "tikhonov")

    def grid_warnings(self, fit: Fit, empty: bool) -> list[Notice]:
        if self.lambdas is None and fit.chosen == 0 and self.starts_at_null(fit):
            return []
        return super().grid_warnings(fit, empty)

    def level_warnings(self, fit: Fit) -> list[Notice]:
        sample = fit.sample
        if self.method.name == "tikhonov" or self.arguments.get("alpha") or not sample.problem.fit_intercept:
            return []
        sums = sample.design.predict(sample.rows, np.arange(self.coefficient_count), 1 / sample.scale[None])
        if np.ptp(sums) > 1e-12 * np.abs(sums).max():
            return []
        message = (
            "The rows of `x` all have one sum, as under a blur, so the intercept took the coefficients' level and "
            "their mean is 0. To keep it in them, set `fit_intercept` to false."
        )
        return [Notice("not_identified", message)]
