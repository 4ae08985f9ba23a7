"""Fits through a kernel."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from service.fitting.cost import check_limit
from service.fitting.families.linear import Linear
from service.fitting.families.quadratic import Quadratic
from service.fitting.options import refuse
from service.schemas.areas.kernels import KernelName, KernelOptions
from solvers.caching import cached_property
from solvers.errors import Notice
from solvers.feature_maps.base import sample_of
from solvers.feature_maps.expansion import Kernel
from solvers.feature_maps.kernel import default_gamma
from solvers.fit import Fit
from solvers.methods.base import Route, Task
from solvers.methods.feature_maps import default_landmarks
from solvers.methods.mapped import on_dense, on_feature_map
from solvers.penalties.base import Penalty
from solvers.selection.criteria import check_criterion

_PER_FEATURE = ("penalty_factors", "lower_bounds", "upper_bounds")
_DEFAULT_DEGREE = 3
# A number and its comma, in base64.
_BYTES_PER_ENTRY = 28


class ThroughKernel(Linear):
    """Listed before another family as a base, it runs that family's route on the kernel's features.

    The linear kernel's features are the columns themselves, so then it changes nothing.
    """

    @cached_property
    def kernel_options(self) -> KernelOptions:
        options = self.spec.kernel or KernelOptions()
        return options.model_copy(update={"name": options.name or KernelName.rbf})

    @property
    def curved(self) -> bool:
        return self.kernel_options.name != KernelName.linear

    def check_options(self) -> None:
        super().check_options()
        spec, options = self.spec, self.kernel_options
        switches = [name for name in ("nonnegative", *["return_path"] * self.curved) if getattr(spec, name)]
        names = [*switches, *_PER_FEATURE, *(f"{name}_by_name" for name in _PER_FEATURE)]
        refuse(spec, names, "a kernel's coefficients belong to rows, not to features")
        foreign = {"rbf": ["degree"], "polynomial": [], "linear": ["gamma", "degree", "landmarks"]}
        refuse(options, foreign[str(options.name)], f"the kernel is `{options.name}`", "kernel.")

    def check_data(self) -> None:
        super().check_data()
        if self.curved and self.select == "mdl":
            refuse(self.spec, ["select"], "`mdl` counts features, and a kernel selects none")
        check_criterion(self.select or "min", self._row_count, self.task.features)

    def check_cost(self) -> None:
        if self.curved:
            entries = self.landmark_count * (self.observations.x.shape[1] + self.task.outputs + 1)
            check_limit(
                "kernel.landmarks", _BYTES_PER_ENTRY * entries, "bytes of reply", "max_reply_bytes", self.context
            )
        super().check_cost()

    @cached_property
    def landmark_count(self) -> int:
        closed_form = self.target.loss.name == "squared"
        return min(self.kernel_options.landmarks or default_landmarks(self._row_count, closed_form), self._row_count)

    @cached_property
    def kernel(self) -> Kernel:
        """The default gamma depends on the features alone, so one serves every fold."""
        options, polynomial = self.kernel_options, self.kernel_options.name == KernelName.polynomial
        gamma = options.gamma
        if gamma is None:
            sample = sample_of(self.problem.near_origin()[0], np.flatnonzero(self.problem.data.weights))
            gamma = default_gamma(sample, polynomial, self.validation.seed)
        return Kernel(gamma, (options.degree or _DEFAULT_DEGREE) if polynomial else None)

    @cached_property
    def task(self) -> Task:
        task = super().task
        # The features have no more dimensions than the rows, so their Gram matrix is never the larger one.
        return on_dense(task, max(min(self.landmark_count, task.rows - 1), 1)) if self.curved else task

    @cached_property
    def route(self) -> Route:
        inner = super().route
        if not self.curved:
            return inner
        count, x = self.landmark_count, self.observations.x
        memory = 8 * (count * (4 * count + self.task.rows + 6 * x.shape[1]) + 2**23)
        return on_feature_map(
            replace(inner, work_per_call=max(inner.work_per_call, count**2 * self.task.rows)),
            "solvers.feature_maps.kernel:OnKernel",
            memory + 8 * x.size,
            kernel=self.kernel,
            penalty=self.penalty_for,
            landmark_count=count,
            seed=self.validation.seed,
        )

    def penalty_for(self, feature_count: int) -> Penalty:
        penalty: Penalty = resolve_name(self.method.build)(feature_count, **self.arguments)
        return penalty

    def penalty(self) -> Penalty:
        return self.penalty_for(self.observations.x.shape[1])

    def defaults(self) -> dict[str, Any]:
        filled = vars(self.kernel) | {"landmarks": self.landmark_count} if self.curved else {}
        return super().defaults() | {"kernel": self.kernel_options.model_copy(update=filled)}

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        return super().model_fields(fit) | {"landmarks": self.landmark_count if self._approximated else None}

    def warnings(self, fit: Fit) -> list[Notice]:
        message = (
            f"The kernel was approximated from {self.landmark_count:,} of the {self._row_count:,} rows (Nyström). "
            "The objective and the gap are those of the approximation. `kernel.landmarks` sets how many."
        )
        return super().warnings(fit) + [Notice("kernel_approximated", message)] * self._approximated

    @property
    def _approximated(self) -> bool:
        return self.curved and self.landmark_count < self._row_count

    @property
    def _row_count(self) -> int:
        return int(np.count_nonzero(self.weights))


class Kernels(ThroughKernel, Quadratic):
    family_options = ("kernel", "posterior")


FAMILY = Kernels
