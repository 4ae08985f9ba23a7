"""The algorithm. The problem's rows are the labelled nodes, so a fold hides labels and the graph stays whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Floats, Indices, Vector
from solvers.graphs.labels import Labels
from solvers.graphs.multigrid import column_products
from solvers.graphs.paths import ProjectedPath, among_labelled, spectral_path
from solvers.graphs.penalty import Laplacian, Space
from solvers.path import Inputs, Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.sample import Sample

_MOST_ROUNDS = 8


@dataclass(frozen=True)
class HiddenValues(Stretch):
    """A fold's models. `features` lists the rows whose labels were hidden, and `coefficients` holds their values."""

    kind: ClassVar[str] = "graph"
    has_coefficients: ClassVar[bool] = False

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        return self.coefficients[..., np.searchsorted(self.features, rows)]

    def moved_back(self, origin: Vector, level: float) -> Self:
        return self


@dataclass(frozen=True)
class NodeValues(HiddenValues):
    """The final model: `coefficients` holds the value of every node. New rows take theirs from their neighbours."""

    space: Space | None

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        assert self.space is not None
        width = inputs.design.feature_count
        x = inputs.design.columns(rows, np.arange(width), np.zeros(width), np.ones(width), np.float64).T
        return self.space.interpolate(x, self.coefficients[0])[None]


def build_graph(penalty: Laplacian, reduces: bool, max_iterations: int) -> None:
    """What all folds share, made before they start and while every core is free."""
    for part in ("labelled_places", "forest", "hierarchy"):
        checkpoint()
        getattr(penalty, part)
    if reduces:
        penalty.among_labelled = among_labelled(penalty, max_iterations)


class Propagation(Algorithm):
    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """From where the fit explains a hundredth of the labels' variance to where it all but holds them, then 0."""
        labels = Labels(sample)
        graph, unit = labels.penalty.graph, labels.penalty.unit
        balance = 1 / (len(labels.nodes) * (float(graph.degrees[labels.nodes].mean()) or 1.0))
        load = np.zeros((graph.size, len(sample.y)))
        load[labels.nodes] = labels.weights[:, None] * labels.deviations
        # At a large lambda, the variance that is explained is this over lambda.
        explained = column_products(load, labels.system(1e12 * balance / unit).estimate(load)).sum()
        variance = float(np.vdot(load[labels.nodes], labels.deviations))
        top = 100 * max(explained / variance if variance else 0, balance)
        first, last = np.clip([top / unit, 0.01 * balance / unit], 1e-300, 1e150)
        return np.append(np.geomspace(first, last, length - 1), 0.0)

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        hidden = np.setdiff1d(np.flatnonzero(sample.problem.data.weights), sample.rows, assume_unique=True)
        intercepts = np.zeros((len(lambdas), len(sample.y)))
        if not len(hidden):
            # With every label in view there is nothing to score, and `finish` solves for the lambda that is chosen.
            yield HiddenValues(hidden, np.empty((*intercepts.shape, 0)), intercepts)
            return
        labels = Labels(sample)
        if (weights := labels.penalty.among_labelled) is not None:
            values = spectral_path(labels, weights, hidden, lambdas)
        else:
            values = ProjectedPath(labels, hidden, lambdas, effort).values()
        yield HiddenValues(hidden, labels.restore(values), intercepts)

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        """The gap is held to a share of the objective itself, since at a small lambda any values have a small gap."""
        labels, strength = Labels(sample), float(strength)
        penalty, system = labels.penalty, labels.system(strength)
        values, own, reduction = labels.start(system), Effort(effort.limit), tolerance / 1e4
        for remaining in reversed(range(_MOST_ROUNDS)):
            state = labels.assess(system, values)
            gap = min(penalty.forest.gap(system.ground, state.residual), state.energy)
            goal = tolerance * (state.energy - gap)
            # Faintly linked nodes hardly show in the objective, so the values must have settled too.
            is_done = gap <= goal and np.abs(system.estimate(state.residual)).max() <= tolerance**0.5 / 10
            if is_done or not remaining or own.steps >= effort.limit:
                break
            if own.steps:
                reduction = max(0.05 * goal / gap, tolerance) if gap > goal else 1e-4
            own.limit = effort.limit - own.steps
            values += system.solve(state.residual, reduction, own)
            # The optimum lies within the labels' range, and moving there only lowers the objective.
            np.clip(values, labels.y.min(axis=0), labels.y.max(axis=0), out=values)
        effort.steps += own.steps

        fitted = np.clip(labels.restore(values), sample.y.min(axis=1)[:, None], sample.y.max(axis=1)[:, None])
        if not strength:
            fitted[:, labels.nodes] = sample.y
        eta, roughness = fitted[:, labels.nodes], float(penalty.value(fitted))
        roughness_gap = gap * penalty.unit * labels.spread * labels.spread
        unreachable = np.flatnonzero(~labels.reached[penalty.forest.components[penalty.places]])
        return Solution(
            NodeValues(model.features, fitted.take(penalty.places, axis=1)[None], model.intercepts, penalty.space),
            float(sample.mean_loss(eta)) + strength * roughness,
            eta,
            converged=gap <= goal,
            duality_gap=strength * roughness_gap,
            details={
                "roughness": roughness,
                "roughness_gap": None if strength else roughness_gap,
                "unreachable_nodes": unreachable.tolist(),
            },
        )
