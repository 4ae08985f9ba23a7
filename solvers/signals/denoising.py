"""A smoother as an algorithm, so that signals share the folds, the selection and the held-out error of every fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar, Self, cast

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.methods.smoothing import MOST_HELD_VALUES
from solvers.path import Inputs, Solution, Stretch
from solvers.problem import Problem
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample
from solvers.signals.smoother import Signal, Smoothed, Smoother

_VALUES_PER_BATCH = 2**16


@dataclass
class _Batch:
    """Solutions that a long path lets go of once they are scored. The one that is chosen is solved again."""

    held: Matrix | None
    solve: Callable[[], Matrix]

    def values(self) -> Matrix:
        return self.solve() if self.held is None else self.held


@dataclass(frozen=True)
class Cleaned(Stretch):
    """Cleaned signals. The design has no columns: a row's prediction is the signal's value there."""

    kind: ClassVar[str] = "signal"
    has_coefficients: ClassVar[bool] = False

    batch: _Batch
    positions: Indices
    # Each has an entry for every model: `loss`, `nonzero`, `criterion`, and whatever the smoother adds.
    figures: dict[str, Vector]

    @classmethod
    def of(cls, batch: _Batch, figures: dict[str, Vector]) -> Self:
        count = len(figures["loss"])
        return cls(
            np.empty(0, np.int64), np.empty((count, 1, 0)), np.zeros((count, 1)), batch, np.arange(count), figures
        )

    def __getitem__(self, models: slice) -> Self:
        figures = {name: values[models] for name, values in self.figures.items()}
        return replace(super().__getitem__(models), positions=self.positions[models], figures=figures)

    @property
    def values(self) -> Matrix:
        return self.batch.values()[self.positions[0] : self.positions[-1] + 1]

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        eta = self.values.take(rows, axis=1)[:, None]
        return eta if inputs.offset is None else eta + inputs.offset[rows]


class Denoising(Algorithm):
    """`smoother` is the import path of a `Smoother` that takes `options`. `criterion` selects, if any does."""

    def __init__(self, smoother: str, noise_sd: float | None, criterion: str | None, options: dict[str, Any]) -> None:
        self._build, self._noise_sd, self._criterion = partial(resolve_name(smoother), **options), noise_sd, criterion
        self._whole: Smoother | None = None

    @property
    def noise_sd(self) -> float:
        assert self._whole
        return self._whole.noise_sd

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        return self._smoother(sample.problem, sample.rows, effort).grid(length)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        problem, rows, count = sample.problem, sample.rows, sample.design.row_count
        smoother = self._smoother(problem, rows, effort)
        for run in blocks(len(lambdas), _VALUES_PER_BATCH // count):
            solved = self._solve(smoother, lambdas[run])
            figures = solved.figures | _measures(smoother.signal, solved.values)
            if self._criterion:
                figures["criterion"] = smoother.criterion(self._criterion, lambdas[run], figures)
            batch = _Batch(solved.values, partial(self._solve_again, problem, rows, lambdas[run], effort.limit))
            yield Cleaned.of(batch, figures)
            if len(lambdas) > 1 and len(lambdas) * count > MOST_HELD_VALUES:
                batch.held = None

    def criterion(self, name: str, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float]:
        return cast(list[float], cast(Cleaned, stretch).figures["criterion"].tolist())

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        smoother, cleaned = self._smoother(sample.problem, sample.rows, effort), cast(Cleaned, model)
        signal = smoother.signal
        # A signal has no intercept, but a gap that is small only beside its level would say little.
        null_loss = float(signal.losses(np.array([[signal.mean]]))[0])
        allowed = tolerance * (null_loss or sample.null_excess)
        proof = smoother.prove(Smoothed(cleaned.values, cleaned.figures), strength, allowed)
        values = proof.values[None]
        figures = cleaned.figures | _measures(signal, values)
        final = Cleaned.of(_Batch(values, lambda: values), figures)
        objective = float(figures["loss"][0]) + strength * proof.roughness
        converged = proof.gap is None or proof.gap <= (allowed or tolerance * objective)
        optimal = True if proof.gap is None else None
        return Solution(final, objective, sample.predict(final)[0], converged, proof.gap, optimal, proof.details)

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        sizes = cast(Cleaned, model).figures.get("size")
        return None if sizes is None else float(sizes[0])

    def _smoother(self, problem: Problem, rows: Indices, effort: Effort) -> Smoother:
        data = problem.data
        whole = len(rows) == np.count_nonzero(data.weights)
        if whole and self._whole:
            return self._whole
        weights = data.weights
        if not whole:
            weights = np.zeros(len(weights))
            weights[rows] = data.weights[rows]
        signal = Signal(data.y[0] if data.offset is None else data.y[0] - data.offset, weights / weights.sum(), rows)
        smoother: Smoother = self._build(signal, problem.penalty, self._noise_sd, effort)
        if whole:
            self._whole = smoother
        return smoother

    def _solve(self, smoother: Smoother, lambdas: Vector) -> Smoothed:
        solved = smoother.solve(lambdas)
        if smoother.needs_bridges and smoother is not self._whole:
            smoother.signal.bridge(solved.values)
        return solved

    def _solve_again(self, problem: Problem, rows: Indices, lambdas: Vector, limit: int) -> Matrix:
        return self._solve(self._smoother(problem, rows, Effort(limit)), lambdas).values


def _measures(signal: Signal, values: Matrix) -> dict[str, Vector]:
    return {"loss": signal.losses(values), "nonzero": np.count_nonzero(values, axis=1)}
