"""A whole fit: the path, its validation, the choice of one model, and that model's certificate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Vector
from solvers.errors import ProblemError
from solvers.methods.base import Route
from solvers.moments import MomentSource
from solvers.path import Solution, Stretch, model_at
from solvers.problem import Problem, Rows
from solvers.quadratic.minimiser import Effort
from solvers.runtime import current_monitor, parallel_map
from solvers.sample import Sample
from solvers.selection.criteria import criterion, degrees_of_freedom
from solvers.selection.folds import Folds
from solvers.selection.held_out import Curve, FoldScores, HeldOut, LeaveOneOutScores, score
from solvers.selection.metrics import Metric, MultiLabelMetric
from solvers.selection.runs import Runner, best_by_criterion

_MOST_UNPLANNED_REFITS = 2000


@dataclass(frozen=True)
class Plan:
    route: Route
    folds: Folds
    metric: str
    tolerance: float
    max_iterations: int
    # The target is classes.
    classifies: bool = False
    # Each output is a task with two classes of its own.
    multi_label: bool = False
    # Largest first. Without them, a grid of `path_length`.
    lambdas: Vector | None = None
    path_length: int = 100
    select: str = "min"
    # The penalty sets coefficients to zero, so it is worth counting which.
    sparse: bool = False
    test: Rows | None = None


@dataclass(frozen=True)
class Fit:
    lambdas: Vector
    path: list[Stretch]
    chosen: int
    model: Stretch
    solution: Solution
    # All the rows, and what fitted them. `solution` is in the sample's shifted coordinates; `model` and `path` are not.
    sample: Sample
    algorithm: Algorithm
    iterations: int
    train_error: float
    degrees_of_freedom: float | None
    aic: float | None
    bic: float | None
    criteria: Vector | None
    curve: Curve | None
    held_out: HeldOut | None
    selection_frequency: Vector | None


def fit(problem: Problem, plan: Plan) -> Fit:
    """Call it under `runtime.supervised` to share cores, report progress or stop it."""
    problem, origin, level = problem.near_origin()
    partition = plan.folds.partition
    rows = partition.rows_without(())
    algorithm = build_algorithm(plan.route)
    moments = MomentSource(problem, partition, plan.route.uses_covariance)
    sample = Sample(problem, rows, moments.without((), rows))
    effort = Effort(plan.max_iterations)
    metric = (MultiLabelMetric if plan.multi_label else Metric)(plan.metric, sample.loss, plan.classifies)
    lambdas = algorithm.grid(sample, plan.path_length, effort) if plan.lambdas is None else plan.lambdas
    path_count = 1 + plan.folds.count + plan.folds.inner_count()
    runner = Runner(
        problem,
        algorithm,
        partition,
        moments,
        lambdas,
        plan.select,
        metric,
        plan.max_iterations,
        plan.sparse,
        path_count,
    )
    path, criteria, scores = _run_paths(runner, sample, effort, plan)
    if criteria is not None:
        chosen = best_by_criterion(plan.select, criteria)
    else:
        chosen = scores.curve.choose(plan.select) if scores else len(lambdas) - 1
    solution = algorithm.finish(sample, lambdas[chosen], model_at(path, chosen), plan.tolerance, effort)
    model = solution.model.moved_back(origin, level)
    size = degrees_of_freedom(algorithm, sample, lambdas[chosen], solution.model)
    mean_loss = sample.mean_loss(solution.eta)
    aic, bic = (None if size is None else criterion(name, sample, mean_loss, size, 0) for name in ("aic", "bic"))
    held_out = None
    if plan.test:
        held_out = score_test(plan.test, metric, model, algorithm.baseline(sample).moved_back(origin, level))
    elif scores:
        held_out = scores.held_out(problem.data, metric, plan.select)
    frequency = (
        scores.selection_frequency(chosen, len(origin)) if isinstance(scores, FoldScores) and plan.sparse else None
    )
    return Fit(
        lambdas=lambdas,
        path=[stretch.moved_back(origin, level) for stretch in path],
        chosen=chosen,
        model=model,
        solution=solution,
        sample=sample,
        algorithm=algorithm,
        iterations=effort.steps,
        train_error=float(metric.mean(sample.y, solution.eta, sample.weights)),
        degrees_of_freedom=size,
        aic=aic,
        bic=bic,
        criteria=criteria,
        curve=scores.curve if scores else None,
        held_out=held_out,
        selection_frequency=frequency,
    )


def _run_paths(
    runner: Runner, sample: Sample, effort: Effort, plan: Plan
) -> tuple[list[Stretch], Vector | None, FoldScores | LeaveOneOutScores | None]:
    folds = plan.folds
    inner_splits = folds.inner_splits()
    inner_tasks = [partial(runner.run, split, reported=False) for split, _ in inner_splits]

    def run_all(tasks: list[Callable[[], Any]]) -> list[Any]:
        return parallel_map(lambda task: task(), tasks, plan.route.work_per_call)

    whole = partial(runner.whole, sample, effort)
    if plan.route.closed_form_leave_one_out:
        path, criteria = whole()
        if predictions := runner.algorithm.leave_one_out(sample, runner.lambdas):
            inner = list(zip(run_all([*inner_tasks]), (owners for _, owners in inner_splits), strict=True))
            return path, criteria, LeaveOneOutScores(sample, runner.metric, *predictions, inner)
        if folds.count > _MOST_UNPLANNED_REFITS:
            message = "Some row alone decides a coefficient, so leave-one-out has no closed form here. Use `kfold`."
            raise ProblemError("validation.method", message)
    splits = [(split, True, folds.count == 1) for split in folds.splits()]
    splits += [(split, False, False) for split, _ in inner_splits]

    def beside_the_whole(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """The path on every row is always fitted here, as the certificate goes on from it."""
        nonlocal path, criteria
        (path, criteria), *outcomes = run_all([whole, *(partial(function, item) for item in items)])
        return outcomes

    arrived = partial(runner.count_models, len(runner.lambdas))
    runs = current_monitor().spread(lambda split: runner.run(*split), splits, beside_the_whole, arrived)
    inner = list(zip(runs[folds.count :], (owners for _, owners in inner_splits), strict=True))
    return path, criteria, FoldScores(folds, runs[: folds.count], inner) if runs else None


def score_test(test: Rows, metric: Metric, model: Stretch, baseline: Stretch) -> HeldOut:
    rows = np.flatnonzero(test.weights)
    if not metric.is_defined(test.y[:, rows]):
        raise ProblemError("test", f"`{metric.name}` needs rows of both classes.")
    return score("test", metric, test, rows, model.predict(test, rows)[0], baseline.predict(test, rows)[0])


def build_algorithm(route: Route) -> Algorithm:
    inner = [build_algorithm(route.inner)] if route.inner else []
    algorithm: Algorithm = resolve_name(route.algorithm)(*inner, **route.arguments)
    return algorithm
