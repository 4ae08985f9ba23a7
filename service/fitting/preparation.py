"""Everything that is settled before any solving: the problem, the plan, and whether they are within the limits."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from service.datasets.checks import quoted
from service.datasets.encoding import Encoding
from service.datasets.load import load_matching, load_training
from service.datasets.observations import Observations
from service.fitting.cost import check_cost, check_limit
from service.fitting.options import (
    FAMILY_OPTIONS,
    check_choice,
    penalty_arguments,
    refuse,
    refuse_foreign_options,
    with_defaults,
)
from service.fitting.target import Target, read_target
from service.fitting.validation import filled_in, read_validation
from service.schemas.choices import LossName, SelectRule
from service.schemas.data import Data
from service.schemas.fit import FitSpec, SolverOptions
from service.work.context import Context
from solvers.arrays import Indices, Vector
from solvers.caching import cached_property
from solvers.design.matrix import design_of
from solvers.errors import Notice, ProblemError
from solvers.fit import Plan
from solvers.losses.base import Loss
from solvers.methods.base import Route, Task
from solvers.methods.routes import route_for, wrapped
from solvers.methods.table import METHODS
from solvers.penalties.base import Penalty
from solvers.problem import Problem, Rows
from solvers.selection.choice import RULES
from solvers.selection.criteria import check_criterion
from solvers.selection.folds import Folds, Validation, make_folds


class Preparation:
    """Each stage is worked out when it is first needed. A family of methods overrides those in which it differs."""

    default_path_length = 100
    default_validation = "kfold"
    default_select = "min"
    # Those of `FAMILY_OPTIONS` that this family reads.
    family_options: tuple[str, ...] = ()

    def __init__(self, spec: FitSpec, context: Context) -> None:
        self.spec, self.context, self.method = spec, context, METHODS[spec.penalty]
        self.notices: list[Notice] = []

    def prepare(self) -> tuple[Problem, Plan]:
        """Raises on every fault that shows before solving: first those that need no data, and before anything large."""
        self.check_options()
        self.check_data()
        self.check_cost()
        return self.problem, self.plan

    def check(self) -> None:
        """What is done before a job is accepted."""
        self.prepare()

    def check_options(self) -> None:
        spec, method = self.spec, self.method
        refuse_foreign_options(spec, method)
        unread = [name for name in FAMILY_OPTIONS if getattr(spec, name) and name not in self.family_options]
        refuse(spec, unread, "it does not go with this kind of fit")
        if spec.relax and not method.relaxes:
            refuse(spec, ["relax"], f"it is for {', '.join(row.name for row in METHODS.values() if row.relaxes)}")
        if spec.relax and spec.alpha == 0:
            refuse(spec, ["relax"], "with `alpha` at 0 no feature is left out, so the refit would undo the penalty")
        check_limit(
            "path_length" if self.lambdas is None else "lambdas",
            self.path_length,
            "lambdas",
            "max_path_length",
            self.context,
        )
        if (
            method.ordered
            and spec.data.records is not None
            and spec.data.features is None
            and self.observations.x.shape[1]
        ):
            message = f"`{method.name}` depends on the order of the features, which JSON objects lack. List them here."
            raise ProblemError("data.features", message)

    def check_data(self) -> None:
        check_choice("loss", self.target.loss.name, self.method.losses, f"The penalty `{self.method.name}`")
        refuse_foreign_options(self.spec, self.target.loss)
        check_criterion(self.select or "min", int(np.count_nonzero(self.weights)), self.observations.x.shape[1])

    def check_cost(self) -> None:
        check_cost(self.task, self.route, self.folds, bool(self.spec.return_path), self.context)

    # The data.

    def load(self) -> tuple[Observations, Encoding]:
        drop_first_level = self.method.drops_first_level and self.fit_intercept
        return load_training(self.spec.data, self.context, drop_first_level=drop_first_level, allow_sparse=True)

    @cached_property
    def _loaded(self) -> tuple[Observations, Encoding]:
        observations, encoding = self.load()
        self.notices += observations.notices
        return observations, encoding

    @property
    def observations(self) -> Observations:
        return self._loaded[0]

    @property
    def encoding(self) -> Encoding:
        return self._loaded[1]

    @cached_property
    def target(self) -> Target:
        target = read_target(self.spec, self.observations, target_field(self.spec.data, "data"))
        self.notices += target.notices
        return target

    @cached_property
    def weights(self) -> Vector:
        return weights_of(self.observations)

    def rows(self, observations: Observations, where: str) -> Rows:
        y = self.target.encode(observations, where)
        return Rows(y, weights_of(observations), design=design_of(observations.x), offset=observations.offset)

    def test_rows(self) -> Rows | None:
        if self.spec.test is None:
            return None
        observations = load_matching(self.spec.test, self.encoding, self.context, field="test", with_target=True)
        self.notices += observations.notices
        return self.rows(observations, target_field(self.spec.test, "test"))

    # The path, and the choice of one model from it.

    @cached_property
    def lambdas(self) -> Vector | None:
        """Those that were given, largest first."""
        spec = self.spec
        if not self.method.takes_lambda:
            refuse(spec, ["strength", "lambdas", "path_length"], f"`{self.method.name}` has no lambda")
            return np.zeros(1)
        if spec.strength is not None:
            refuse(spec, ["lambdas", "path_length"], "`lambda` is given")
            return np.array([spec.strength], float)
        if spec.lambdas is None:
            return None
        refuse(spec, ["path_length"], "`lambdas` is given")
        return np.unique(np.array(spec.lambdas, float))[::-1].copy()

    @cached_property
    def path_length(self) -> int:
        if self.lambdas is not None:
            return len(self.lambdas)
        return self.spec.path_length or min(self.default_path_length, self.context.limits.max_path_length)

    @cached_property
    def select(self) -> str | None:
        """None where there is nothing to choose, or nothing to choose by."""
        if self.path_length == 1:
            refuse(self.spec, ["select"], "there is only one model to choose from")
            return None
        select, loss = str(self.spec.select or self.default_select), self.target.loss
        rules = dict.fromkeys((*RULES, *loss.criteria, *self.method.criteria))
        check_choice("select", select, rules, f"`{self.method.name}` with the loss `{loss.name}`")
        if select in RULES and self.validation.method == "none":
            refuse(self.spec, ["select"], f"`{select}` needs validation errors, and the validation method is `none`")
            return None
        return select

    @cached_property
    def metric(self) -> str:
        metric = str((self.spec.validation and self.spec.validation.metric) or self.target.metrics[0])
        check_choice("validation.metric", metric, self.target.metrics, f"The loss `{self.target.loss.name}`")
        return metric

    @cached_property
    def class_codes(self) -> Indices | None:
        return self.target.codes(self.observations, "data") if self.target.classes else None

    @cached_property
    def validation(self) -> Validation:
        validation = read_validation(self.spec, self.observations, self.class_codes, self.default_validation)
        check_limit("validation.folds", validation.folds or 0, "folds", "max_folds", self.context)
        return validation

    @cached_property
    def folds(self) -> Folds:
        validation, classes = self.validation, self.target.classes
        folds = make_folds(validation, self.weights, chooses=self.select in RULES and self.spec.test is None)
        if validation.nested and not folds.nested:
            raise ProblemError("validation.nested", "`validation.nested` does not apply: the folds make no choice.")
        if not folds.count or classes is None or self.class_codes is None:
            return folds
        spare = folds.spare_parts(self.class_codes)
        if spare.min() < 1 + bool(validation.nested):
            message = (
                f"The class {quoted(classes[spare.argmin()])} is too rare for this validation: a fold would train "
                "without it. Merge it with another class, leave its rows out, or use the method `none`."
            )
            raise ProblemError("validation", message)
        return folds if spare.min() > 1 else replace(folds, nested=False)

    # What is minimised, and how.

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that build the penalty."""
        return penalty_arguments(self.spec, self.method, self.observations)

    @property
    def fit_intercept(self) -> bool:
        return self.method.fit_intercept if self.spec.fit_intercept is None else self.spec.fit_intercept

    @cached_property
    def task(self) -> Task:
        x, row_by_row = self.observations.x, self.metric not in ("auc", "average_precision")
        return Task(
            rows=x.shape[0],
            features=x.shape[1],
            stored=x.size,
            sparse=not isinstance(x, np.ndarray),
            outputs=self.target.outputs,
            loss=self.target.loss,
            options=self.arguments,
            lambdas=self.lambdas,
            path_length=self.path_length,
            leave_one_out=self.folds.one_row_each and self.select in (None, *RULES) and row_by_row,
            seed=self.validation.seed,
        )

    @cached_property
    def route(self) -> Route:
        route = route_for(self.task, self.method)
        return wrapped(route, "solvers.algorithms.relaxed:Relaxed") if self.relaxed else route

    @property
    def relaxed(self) -> bool:
        """A fit at lambda 0 is its own refit."""
        return bool(self.spec.relax) and (self.lambdas is None or bool(self.lambdas.any()))

    def loss(self) -> Loss:
        loss: Loss = resolve_name(self.target.loss.build)(**with_defaults(self.spec, self.target.loss))
        return loss

    def penalty(self) -> Penalty:
        penalty: Penalty = resolve_name(self.method.build)(self.task.features, **self.arguments)
        return penalty

    @cached_property
    def problem(self) -> Problem:
        levels = [feature for features in self.observations.level_features.values() for feature in features]
        return Problem(
            data=self.rows(self.observations, target_field(self.spec.data, "data")),
            loss=self.loss(),
            penalty=self.penalty(),
            standardize=self.method.standardize if self.spec.standardize is None else self.spec.standardize,
            fit_intercept=self.fit_intercept,
            level_features=np.array(levels) if levels else None,
        )

    @cached_property
    def plan(self) -> Plan:
        solver = self.spec.solver or SolverOptions()
        return Plan(
            route=self.route,
            folds=self.folds,
            metric=self.metric,
            tolerance=solver.tolerance or self.route.tolerance,
            max_iterations=solver.max_iterations or self.route.max_iterations,
            classifies=self.target.classes is not None,
            lambdas=self.lambdas,
            path_length=self.path_length,
            select=self.select or "min",
            sparse=self.method.sparse,
            test=self.test_rows(),
        )

    def defaults(self) -> dict[str, Any]:
        """What the request left unsaid, in a form that it could have been sent in."""
        spec, plan = self.spec, self.plan
        stopping = {"tolerance": plan.tolerance, "max_iterations": plan.max_iterations}
        return {
            **with_defaults(spec, self.method),
            **with_defaults(spec, self.target.loss),
            "loss": LossName(self.target.loss.name),
            "positive_class": self.target.positive_class,
            "path_length": self.path_length if self.lambdas is None else None,
            "relax": bool(spec.relax) if self.method.relaxes else None,
            "standardize": self.problem.standardize,
            "fit_intercept": self.problem.fit_intercept,
            "validation": filled_in(spec, self.validation, self.folds, self.metric),
            "select": self.select and SelectRule(self.select),
            "seed": self.validation.seed,
            "return_path": bool(spec.return_path),
            "solver": (spec.solver or SolverOptions()).model_copy(update=stopping),
        }


def target_field(data: Data, name: str) -> str:
    inline = data.x is not None or data.x_sparse is not None or data.y is not None
    return f"{name}.{'labels' if data.labels is not None else 'y' if inline else 'target'}"


def weights_of(observations: Observations) -> Vector:
    weights = observations.weights
    return np.ones(observations.x.shape[0]) if weights is None else np.asarray(weights / weights.max())
