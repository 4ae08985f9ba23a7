"""Logistic and Poisson fits to a stream. At each stage, every fold and lambda shares the same passes."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from solvers.algorithms.restricted import PATH_PRECISION
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Matrix, Vector
from solvers.fit import Fit, Plan
from solvers.losses.base import SmoothLoss
from solvers.moments import MomentSource
from solvers.path import Solution, Stretch, model_at
from solvers.penalties.base import ConvexPenalty
from solvers.penalties.elastic_net import no_penalty
from solvers.problem import Problem
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.selection.criteria import criterion
from solvers.selection.folds import Parts, Split
from solvers.selection.grid import geometric_grid
from solvers.selection.held_out import Curve, FoldScores, HeldOut
from solvers.selection.runs import Run
from solvers.streaming.lockstep import Ask, in_lockstep
from solvers.streaming.newton import OnStream
from solvers.streaming.questions import Answer, Errors, Question, Slopes, add_up, answer_all
from solvers.streaming.summary import Streamed, Summary, total_of

NO_ROWS, NO_ETA = np.empty(0, np.int64), np.empty((1, 0))
# How many lambdas share a Hessian, and the largest ratio among them. A fold starts from the whole path, so close by.
_FROM_AFAR, _FROM_NEARBY = (5, 1.5), (10, 2.5)
# A validation error is of first order in a model's error, and a shared Hessian leaves a share of the last step.
_FOLD_PRECISION = PATH_PRECISION / 100
_INTERCEPT_STEPS = 60


class ByPasses:
    def __init__(self, problem: Problem, plan: Plan, data: Streamed) -> None:
        self._problem, self._plan, self._data = problem, plan, data
        self._loss, self._count = cast(SmoothLoss, problem.loss), problem.data.design.feature_count
        self._moments = MomentSource(problem, plan.folds.partition, with_covariance=False)
        self._every_part = tuple(range(len(data.summaries)))
        self._sample, self._effort = self._sample_without(()), Effort(plan.max_iterations)

    def fit(self) -> tuple[Fit, Stretch]:
        """With the model that has an intercept alone."""
        plan, sample = self._plan, self._sample
        (constant, null_excess, least_loss), *fold_constants = self._together(
            [partial(self._best_constant, parts) for parts in [(), *(split.excluded for split in plan.folds.splits())]]
        )
        sample.least_loss, sample.null_excess = least_loss, null_excess
        [(start, lambdas)] = self._together([partial(self._start, constant)])
        batches = _batches(lambdas, *_FROM_AFAR)
        path = self._together([partial(self._from_afar, lambdas[batch], start) for batch in batches])
        scores, fold_paths = self._validate(lambdas, _joined(path, self._count))
        chosen = scores.curve.choose(plan.select) if scores else len(lambdas) - 1
        choices = scores.choices(plan.select) if scores else {}
        (solution, size, train_error), *fold_errors = self._together(
            [
                partial(self._finish, lambdas[chosen], model_at(path, chosen)),
                *(
                    partial(self._score_fold, fold, fold_paths[fold][choice : choice + 1], fold_constants[fold][0])
                    for fold, choice in choices.items()
                ),
            ]
        )
        size = None if size is None else size + self._problem.fit_intercept
        u = sample.standardised(solution.model)[0][0]
        mean_loss = np.array(solution.objective - lambdas[chosen] * sample.penalty.value(u))
        aic, bic = (None if size is None else criterion(name, sample, mean_loss, size, 0) for name in ("aic", "bic"))
        found = Fit(
            lambdas=lambdas,
            path=path,
            chosen=chosen,
            model=solution.model,
            solution=solution,
            sample=sample,
            algorithm=WorkingSet(),
            iterations=self._effort.steps,
            train_error=train_error,
            degrees_of_freedom=size,
            aic=aic,
            bic=bic,
            criteria=None,
            curve=scores.curve if scores else None,
            held_out=self._held_out(np.array(fold_errors)) if scores else None,
            selection_frequency=scores.selection_frequency(chosen, self._count) if scores and plan.sparse else None,
        )
        return found, constant_model(constant)

    def _together(self, tasks: list[Callable[[Ask], Any]]) -> list[Any]:
        def one_pass(questions: list[Question]) -> list[Answer]:
            work = partial(answer_all, self._loss, self._data.origin, questions)
            return add_up(self._data.sweep(work, sum(question.answer_bytes() for question in questions)))

        return in_lockstep(tasks, one_pass, self._data.most_questions)

    def _summary_without(self, excluded: Parts) -> Summary:
        return total_of([summary for part, summary in enumerate(self._data.summaries) if part not in excluded])

    def _sample_without(self, excluded: Parts) -> Sample:
        rows, summary = self._plan.folds.partition.rows_without(excluded), self._summary_without(excluded)
        sample = Sample(self._problem, rows, self._moments.without(excluded, rows))
        sample.least_weight = summary.least_weight / summary.weight
        if excluded:
            # They are only the yardsticks of precision, so those of all the rows serve.
            sample.least_loss, sample.null_excess = self._sample.least_loss, self._sample.null_excess
        return sample

    def _solver(self, ask: Ask, penalty: ConvexPenalty | None = None) -> OnStream:
        penalty = penalty or cast(ConvexPenalty, self._sample.penalty)
        return OnStream(self._sample, (), self._summary_without(()).weight, penalty, self._effort, ask)

    def _best_constant(self, excluded: Parts, ask: Ask) -> tuple[float, float, float]:
        """The intercept that is best alone, the excess loss of the null model, and the least possible loss."""
        summary, has_offset = self._summary_without(excluded), self._problem.data.offset is not None
        offset = summary.mean[-2] if has_offset else 0.0
        target = summary.mean[-1] + offset
        # Rows that have this mean for a target, which is all that matters without an offset.
        y, shares = ([1.0, -1.0], [1 + target, 1 - target]) if self._plan.classifies else ([target], [2.0])
        models = np.zeros((2, self._count + 1))
        models[0, -1] = self._loss.best_constant(np.array([y]), np.array(shares) / 2, None)[0] - offset
        for _ in range(_INTERCEPT_STEPS):
            if excluded and not has_offset:
                return models[0, -1], np.nan, np.nan
            excess, gradients, hessian, least = ask(Slopes(models, excluded, 0))
            step = -gradients[0, -1] / (hessian[-1, -1] + 1e-300)
            # The curvature changes at most by a factor of e for each unit, so a step this short always helps.
            models[0, -1] += np.sign(step) * np.log1p(abs(step))
            if abs(step) < 1e-6:
                break
        null_excess = excess[int(not self._problem.fit_intercept)]
        return models[0, -1], null_excess / summary.weight, float(least) / summary.weight

    def _start(self, constant: float, ask: Ask) -> tuple[Matrix, Vector]:
        """The solution for an infinite lambda, and the grid."""
        sample, penalty = self._sample, cast(ConvexPenalty, self._sample.penalty)
        u = penalty.start(1, self._count)
        points = np.append(u, constant * self._problem.fit_intercept)[None, None]
        if self._plan.lambdas is not None:
            return points[0], self._plan.lambdas
        unpenalised = penalty.unpenalised(self._count)
        lower, upper = (np.where(unpenalised, bound, u[0]) for bound in penalty.bounds(np.arange(self._count)))
        solver = self._solver(ask, no_penalty(self._count, lower, upper))
        gradient = solver.full_gradients(np.append(0 * u, points[..., -1])[None, None])[0]
        curvature = solver.mean_curvature
        if unpenalised.any() or u.any():
            points = solver.improve(np.zeros(1), points, 1e-16)
            gradient = solver.full_gradients(points)[0]
        return points[0], geometric_grid(sample, penalty.dual_norm(gradient), curvature, self._plan.path_length)

    def _from_afar(self, lambdas: Vector, start: Matrix, ask: Ask) -> Stretch:
        solver = self._solver(ask)
        return solver.stretch(solver.improve(lambdas, np.repeat(start[None], len(lambdas), 0), PATH_PRECISION))

    def _validate(self, lambdas: Vector, path: Stretch) -> tuple[FoldScores | None, list[Stretch]]:
        """The scores, and each fold's own path."""
        folds, batches = self._plan.folds, _batches(lambdas, *_FROM_NEARBY)
        inner = folds.inner_splits()
        splits = [*folds.splits(), *(split for split, _ in inner)]
        samples = [self._sample_without(split.excluded) for split in splits]
        pieces = iter(
            self._together(
                [
                    partial(self._from_nearby, sample, split, lambdas[batch], path[batch])
                    for sample, split in zip(samples, splits, strict=True)
                    for batch in batches
                ]
            )
        )
        runs, paths = [], []
        for split in splits:
            stretches, errors = zip(*(next(pieces) for _ in batches), strict=True)
            paths.append(models := _joined(list(stretches), self._count))
            weights = np.array([self._weight_of(parts) for parts in split.scored])
            supports = [(models.features, models.used())]
            runs.append(Run(np.hstack(errors), weights, np.full(len(lambdas), np.nan), supports=supports))
        owned = list(zip(runs[folds.count :], (owners for _, owners in inner), strict=True))
        return FoldScores(folds, runs[: folds.count], owned) if runs else None, paths

    def _from_nearby(
        self, sample: Sample, split: Split, lambdas: Vector, starts: Stretch, ask: Ask
    ) -> tuple[Stretch, Matrix]:
        """One split's models for these lambdas, and scored sets × their errors."""
        weight, effort = self._summary_without(split.excluded).weight, Effort(self._plan.max_iterations)
        solver = OnStream(sample, split.excluded, weight, cast(ConvexPenalty, sample.penalty), effort, ask)
        models = solver.stretch(solver.improve(lambdas, solver.points(starts), _FOLD_PRECISION))
        return models, np.vstack([self._errors(models, parts, (self._plan.metric,), ask) for parts in split.scored])

    def _finish(self, strength: float, model: Stretch, ask: Ask) -> tuple[Solution, float | None, float]:
        solver = self._solver(ask)
        solution, size = solver.finish(strength, solver.points(model)[0], self._plan.tolerance)
        return solution, size, float(self._errors(solution.model, self._every_part, (self._plan.metric,), ask)[0, 0])

    def _score_fold(self, fold: int, model: Stretch, constant: float, ask: Ask) -> Matrix:
        """The metric and the two other figures that users quote, for the model and for the baseline."""
        others = ("error_rate", "log_loss") if self._plan.classifies else ("mse", "mae")
        models = _joined([model, constant_model(constant)], self._count)
        return self._errors(models, (fold,), (self._plan.metric, *others), ask)

    def _held_out(self, errors: Matrix) -> HeldOut:
        """From folds × `_score_fold`."""
        weights = np.array([summary.weight for summary in self._data.summaries])
        pooled = Curve.pooled(errors[:, 0], weights)
        first, second = (weights @ errors[:, 1:, 0] / weights.sum()).tolist()
        metrics = {"accuracy": 1 - first, "log_loss": second}
        if not self._plan.classifies:
            y, shares = self._sample.y[0], self._sample.weights
            variance = float((y - y @ shares) ** 2 @ shares)
            metrics = {"mse": first, "mae": second} | ({"r2": 1 - first / variance} if np.ptp(y) else {})
        error, baseline = pooled.errors.tolist()
        spread = float(pooled.standard_errors[0])
        return HeldOut(self._plan.folds.method, error, spread, baseline, metrics, NO_ROWS, NO_ETA)

    def _errors(self, models: Stretch, parts: Parts, metrics: tuple[str, ...], ask: Ask) -> Matrix:
        flat = np.hstack([models.spread(self._count)[:, 0], models.intercepts])
        return np.asarray(ask(Errors(flat, parts, metrics))[0] / self._weight_of(parts))

    def _weight_of(self, parts: Parts) -> float:
        return sum(self._data.summaries[part].weight for part in parts)


def _batches(lambdas: Vector, size: int, span: float) -> list[slice]:
    batches, first = [], 0
    while first < len(lambdas):
        length = max(1, int(np.count_nonzero(lambdas[first : first + size] * span > lambdas[first])))
        batches.append(slice(first, first := first + length))
    return batches


def _joined(stretches: list[Stretch], count: int) -> Stretch:
    coefficients = np.concatenate([stretch.spread(count) for stretch in stretches])
    return Stretch(np.arange(count), coefficients, np.concatenate([stretch.intercepts for stretch in stretches]))


def constant_model(intercept: float) -> Stretch:
    return Stretch(np.empty(0, np.int64), np.empty((1, 1, 0)), np.array([[intercept]]))
