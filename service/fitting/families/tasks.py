"""Fits of several tasks: a column of the target for each, or rows that each belong to one."""

from dataclasses import replace
from typing import Any

import numpy as np

from service.datasets.checks import listed, quoted
from service.datasets.encoding import Encoding
from service.datasets.load import load_training
from service.datasets.observations import Observations
from service.fitting.families.kernels import ThroughKernel
from service.fitting.families.linear import Linear
from service.fitting.model import write_model
from service.fitting.models.tasks import TaskHeader, task_positions
from service.fitting.options import check_choice
from service.fitting.target import Target
from service.fitting.task_options import ordered_names, read_columns, refuse_foreign_relations, relation_arguments
from service.schemas.areas.kernels import KernelName
from service.schemas.areas.tasks import TaskOptions
from service.schemas.fit import FitSpec
from service.work.context import Context
from solvers.arrays import Indices
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.feature_maps.expansion import KernelModel
from solvers.fit import Fit, Plan
from solvers.methods import tasks as table
from solvers.methods.base import Route, Task
from solvers.methods.feature_maps import default_landmarks
from solvers.path import Stretch
from solvers.problem import Rows
from solvers.selection.choice import RULES
from solvers.selection.folds import Validation
from solvers.tasks.errors import errors_by_task
from solvers.tasks.model import TaskStretch
from solvers.tasks.sample import TaskSample

_SEPARATE = ("none", "ridge", "lasso", "elastic_net")
_NO_TASKS = "Give `y_matrix` or `task_ids`; for a table, `targets` or `task_column`."
# Left free, the tasks' mean would pass through every row under an rbf kernel.
_RBF_RIDGE = 0.1
# For the fits in which each lambda takes many steps, or a factorisation of its own.
_SHORT_PATH = 30


class Tasks(Linear):
    family_options: tuple[str, ...] = ("tasks",)

    def __init__(self, spec: FitSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.options = spec.tasks or TaskOptions()
        self.default_ridge = 0.0
        by_row = spec.data.task_ids is not None or spec.data.task_column is not None
        dear_by_row = spec.penalty == "multitask_lasso" or (spec.kernel and spec.kernel.name != KernelName.linear)
        if spec.penalty == "nuclear" or self.options.cluster_count or (by_row and dear_by_row):
            self.default_path_length = _SHORT_PATH

    def check_options(self) -> None:
        check_choice("penalty", self.method.name, (*(row.name for row in table.METHODS), *_SEPARATE), "A fit of tasks")
        super().check_options()
        refuse_foreign_relations(self.options, self.method.name)
        check_choice("select", str(self.spec.select or "min"), RULES, "A fit of tasks")

    def check_data(self) -> None:
        names, target = self.task_names, self.target
        if target.classes and target.positive_class is None and len(target.classes) > 2:
            raise ProblemError(
                "loss", f"A task has numbers or two classes, and there are {len(target.classes)} classes."
            )
        check_choice("loss", target.loss.name, table.TASK_LOSSES, "A fit of tasks")
        super().check_data()
        if self.row_tasks is not None:
            if not (weights := np.bincount(self.row_tasks, self.weights, len(names))).all():
                raise ProblemError("data", f"Every row of the task {quoted(names[weights.argmin()])} has weight 0.")
        elif target.classes and not (varies := np.ptp(self.problem.data.y[:, self.weights > 0], axis=1)).all():
            raise ProblemError("data", f"Every row of the task {quoted(names[varies.argmin()])} is of the same class.")

    def load(self) -> tuple[Observations, Encoding]:
        drop_first_level = self.method.drops_first_level and self.fit_intercept
        return load_training(
            self.spec.data, self.context, drop_first_level=drop_first_level, allow_sparse=True, allow_tasks=True
        )

    @cached_property
    def task_names(self) -> list[str]:
        found = self.observations.tasks.names if self.observations.tasks else self.observations.target_names
        if found is None:
            raise ProblemError("data", f"`{self.method.name}` fits several tasks. {_NO_TASKS}")
        return ordered_names(self.options, found)

    @cached_property
    def row_tasks(self) -> Indices | None:
        """None where the tasks share their rows."""
        return task_positions(self.observations, self.task_names)

    @cached_property
    def target(self) -> Target:
        if self.row_tasks is not None:
            return super().target
        where = "data.targets" if self.spec.data.targets else "data.y_matrix"
        target = read_columns(self.spec, self.observations, self.task_names, where)
        self.notices += target.notices
        return target

    def rows(self, observations: Observations, where: str) -> Rows:
        known = len(observations.notices)
        rows = replace(super().rows(observations, where), tasks=task_positions(observations, self.task_names))
        self.notices += observations.notices[known:]
        return rows

    @cached_property
    def class_codes(self) -> Indices | None:
        return None if self.row_tasks is None else super().class_codes

    @cached_property
    def validation(self) -> Validation:
        """Dealt out task by task, and within a task class by class."""
        validation, tasks = super().validation, self.row_tasks
        if tasks is None:
            return validation
        return replace(validation, strata=2 * tasks + (0 if self.class_codes is None else self.class_codes))

    @property
    def ridge(self) -> float:
        return self.default_ridge if self.options.ridge is None else self.options.ridge

    @cached_property
    def arguments(self) -> dict[str, Any]:
        if self.method.name in table.QUADRATIC:
            return relation_arguments(self.options, self.method.name, len(self.task_names), self.ridge)
        return super().arguments

    @cached_property
    def task(self) -> Task:
        sizes = None if self.row_tasks is None else np.bincount(self.row_tasks)
        return replace(super().task, outputs=len(self.task_names), task_rows=sizes, leave_one_out=False)

    @cached_property
    def route(self) -> Route:
        if self.method.name in _SEPARATE and self.row_tasks is not None:
            return table.per_task(self.task, self.method, self.relaxed)
        if count := self.options.cluster_count:
            return table.learnt_clusters(self.task, count)
        return super().route

    @cached_property
    def plan(self) -> Plan:
        return replace(super().plan, multi_label=self.row_tasks is None and self.target.classes is not None)

    def defaults(self) -> dict[str, Any]:
        filled = {"names": self.task_names} | ({"ridge": self.ridge} if self.method.name in table.QUADRATIC else {})
        return super().defaults() | {"tasks": self.options.model_copy(update=filled)}

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        model, target, names = fit.model, self.target, self.observations.feature_names
        header = TaskHeader.model_construct(
            loss=target.loss.name,
            encoding=self.encoding,
            classes=target.classes,
            positive_class=target.positive_class,
            task_names=self.task_names,
        )
        fields = {"feature_names": names, "task_names": self.task_names, "model": write_model(header, _stored(model))}
        if not model.has_coefficients:
            return fields
        matrix, intercepts = model.spread(len(names))[0] + 0.0, model.intercepts[0] + 0.0
        return fields | {"coefficient_matrix": matrix.tolist(), "intercepts": intercepts.tolist()}

    def diagnostics(self, fit: Fit) -> dict[str, Any]:
        """The criteria are defined for one target."""
        return super().diagnostics(fit) | {"aic": None, "bic": None}

    def held_out(self, fit: Fit) -> dict[str, Any] | None:
        fields = super().held_out(fit)
        if fields is None or fit.held_out is None:
            return None
        data = self.plan.test or fit.sample.problem.data
        errors = errors_by_task(self.metric, fit.sample.loss, data, fit.held_out, len(self.task_names))
        by_task = zip(self.task_names, errors, strict=True)
        return fields | {
            "task_errors": [{"task": name, "rows": rows, "error": error} for name, (rows, error) in by_task]
        }

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = super().warnings(fit)
        if self.target.classes and (alone := np.flatnonzero(TaskSample(fit.sample).one_class)).size:
            message = (
                f"These tasks have rows of one class only: {listed([self.task_names[task] for task in alone])}. Their "
                "best intercepts are infinite, so the objective leaves their rows out, and their intercepts give the "
                "odds with half a row added to each class."
            )
            notices.append(Notice("one_class_task", message))
        return notices


class KernelTasks(ThroughKernel, Tasks):
    family_options = ("tasks", "kernel")

    def __init__(self, spec: FitSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.default_ridge = _RBF_RIDGE if self.kernel_options.name == KernelName.rbf else 0.0

    @cached_property
    def landmark_count(self) -> int:
        """Only tasks that share their rows have the closed form that makes many landmarks affordable."""
        if self.row_tasks is None or self.kernel_options.landmarks:
            return super().landmark_count
        return min(super().landmark_count, default_landmarks(self._row_count, closed_form=False))


class Classes(Linear):
    """`multitask_lasso` on the classes of one target."""

    def check_data(self) -> None:
        if self.target.loss.name != "multinomial":
            message = f"`multitask_lasso` needs several tasks, or the loss `multinomial`. {_NO_TASKS}"
            raise ProblemError("data", message)
        super().check_data()


def _stored(model: Stretch) -> Stretch:
    """Either layout is stored as the kind that names its tasks."""
    if isinstance(model, KernelModel):
        return model.expansion.under(_stored(model.linear))
    return TaskStretch(**vars(model))


def choose_family(spec: FitSpec, context: Context) -> Linear:
    has_tasks = not spec.data.model_fields_set.isdisjoint({"y_matrix", "targets", "task_ids", "task_column"})
    # A stored npz may hold its tasks' columns without the request saying so.
    if spec.penalty == "multitask_lasso" and not has_tasks:
        tasks = Tasks(spec, context)
        return tasks if tasks.observations.y_matrix is not None else Classes(spec, context)
    return (KernelTasks if spec.kernel else Tasks)(spec, context)


FAMILY = choose_family
