"""Everything that is settled before any solving: the problem, the plan, and whether they are within the limits."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from service.datasets.encoding import Encoding
from service.datasets.load import load_matching, load_training
from service.datasets.observations import Observations
from service.fitting.cost import check_cost, check_limit
from service.fitting.options import penalty_arguments, refuse, refuse_foreign_options, with_defaults
from service.fitting.target import Target, read_target
from service.fitting.validation import filled_in, read_validation
from service.schemas.choices import LossName, SelectRule
from service.schemas.fit import FitOptions, FitSpec, SolverOptions
from service.work.context import Context
from solvers.arrays import Matrix, Vector
from solvers.design.matrix import design_of
from solvers.errors import Notice, ProblemError
from solvers.fit import Plan
from solvers.methods.losses import LossRow
from solvers.methods.penalties import METHODS, Method
from solvers.methods.routes import Task
from solvers.problem import Problem, Rows
from solvers.selection.choice import RULES
from solvers.selection.criteria import check_criterion
from solvers.selection.folds import make_folds


@dataclass(frozen=True)
class Prepared:
    method: Method
    problem: Problem
    plan: Plan
    target: Target
    observations: Observations
    encoding: Encoding
    # The request with its defaults filled in.
    options: FitOptions
    notices: list[Notice]


def prepare(spec: FitSpec, context: Context) -> Prepared:
    method = METHODS[spec.penalty]
    refuse_foreign_options(spec, method)
    lambdas, path_length = _lambdas(spec, method, context)
    observations, encoding = load_training(
        spec.data,
        context,
        drop_first_level=method.drops_first_level and spec.fit_intercept is not False,
        allow_sparse=True,
    )
    target = read_target(spec, observations)
    loss = target.loss
    _check_choice("loss", loss.name, method.losses, f"The penalty `{method.name}`")
    refuse_foreign_options(spec, loss)
    y, (row_count, feature_count) = target.encode(observations, "data"), observations.x.shape
    weights = _weights(observations)
    metric = str((spec.validation and spec.validation.metric) or loss.metrics[0])
    _check_choice("validation.metric", metric, loss.metrics, f"The loss `{loss.name}`")

    validation = read_validation(spec, observations, None)
    select = _select(spec, loss, path_length, validation.method)
    check_criterion(select or "min", np.count_nonzero(weights), feature_count)
    check_limit("validation.folds", validation.folds or 0, "folds", "max_folds", context)
    folds = make_folds(validation, weights, chooses=select in RULES and spec.test is None)
    if validation.nested and not folds.nested:
        raise ProblemError("validation.nested", "`validation.nested` does not apply: the folds make no choice to hide.")

    arguments = penalty_arguments(spec, method, observations)
    sparse = not isinstance(observations.x, np.ndarray)
    leave_one_out = folds.one_row_each and select in (None, *RULES) and not spec.relax
    task = Task(
        row_count,
        feature_count,
        observations.x.size,
        sparse,
        len(y),
        loss,
        arguments,
        lambdas,
        path_length,
        leave_one_out,
    )
    route = method.route(task)
    check_cost(task, route, folds, bool(spec.return_path), context)

    notices = [*observations.notices, *target.notices]
    test = None
    if spec.test is not None:
        scored = load_matching(spec.test, encoding, context, field="test", with_target=True)
        test = _rows(scored, target.encode(scored, "test"), _weights(scored))
        notices += scored.notices
    solver = spec.solver or SolverOptions()
    plan = Plan(
        route=route,
        folds=folds,
        metric=metric,
        lambdas=lambdas,
        path_length=path_length,
        select=select or "min",
        relax=bool(spec.relax),
        sparse=method.sparse,
        tolerance=solver.tolerance or Plan.tolerance,
        max_iterations=solver.max_iterations or Plan.max_iterations,
        test=test,
    )
    levels = [feature for features in observations.level_features.values() for feature in features]
    problem = Problem(
        data=_rows(observations, y, weights),
        loss=resolve_name(loss.build)(**with_defaults(spec, loss)),
        penalty=resolve_name(method.build)(feature_count, **arguments),
        standardize=method.standardize if spec.standardize is None else spec.standardize,
        fit_intercept=method.fit_intercept if spec.fit_intercept is None else spec.fit_intercept,
        level_features=np.array(levels) if levels else None,
    )
    defaults: dict[str, Any] = {
        **with_defaults(spec, method),
        **with_defaults(spec, loss),
        "loss": LossName(loss.name),
        "path_length": path_length if lambdas is None else None,
        "relax": plan.relax if method.relaxes else None,
        "standardize": problem.standardize,
        "fit_intercept": problem.fit_intercept,
        "validation": filled_in(spec, validation, folds, metric),
        "select": select and SelectRule(select),
        "seed": validation.seed,
        "return_path": bool(spec.return_path),
        "solver": solver.model_copy(update={"tolerance": plan.tolerance, "max_iterations": plan.max_iterations}),
    }
    return Prepared(method, problem, plan, target, observations, encoding, spec.model_copy(update=defaults), notices)


def _lambdas(spec: FitSpec, method: Method, context: Context) -> tuple[Vector | None, int]:
    """Those that were given, largest first, and the length of the path."""
    if spec.relax and not method.relaxes:
        refuse(spec, ["relax"], f"it is for {', '.join(row.name for row in METHODS.values() if row.relaxes)}")
    if not method.takes_lambda:
        refuse(spec, ["strength", "lambdas", "path_length"], f"`{method.name}` has no lambda")
        return np.zeros(1), 1
    if spec.strength is not None:
        refuse(spec, ["lambdas", "path_length"], "`lambda` is given")
        return np.array([spec.strength], float), 1
    if spec.lambdas is not None:
        refuse(spec, ["path_length"], "`lambdas` is given")
        check_limit("lambdas", len(spec.lambdas), "lambdas", "max_path_length", context)
        lambdas = np.unique(np.array(spec.lambdas, float))[::-1].copy()
        return lambdas, len(lambdas)
    length = spec.path_length or min(Plan.path_length, context.limits.max_path_length)
    check_limit("path_length", length, "lambdas", "max_path_length", context)
    return None, length


def _select(spec: FitSpec, loss: LossRow, path_length: int, validation_method: str) -> str | None:
    """None where there is nothing to choose, or nothing to choose by."""
    if path_length == 1:
        refuse(spec, ["select"], "there is only one model to choose from")
        return None
    select = str(spec.select or "min")
    _check_choice("select", select, (*RULES, *loss.criteria), f"The loss `{loss.name}`")
    if select in RULES and validation_method == "none":
        refuse(spec, ["select"], f"`{select}` needs validation errors, and the validation method is `none`")
        return None
    return select


def _check_choice(field: str, choice: str, choices: tuple[str, ...], subject: str) -> None:
    if choice not in choices:
        raise ProblemError(field, f"{subject} does not take `{choice}`. It takes {', '.join(choices)}.")


def _weights(observations: Observations) -> Vector:
    weights = observations.weights
    return np.ones(observations.x.shape[0]) if weights is None else np.asarray(weights / weights.max())


def _rows(observations: Observations, y: Matrix, weights: Vector) -> Rows:
    return Rows(design_of(observations.x), y, weights, observations.offset)
