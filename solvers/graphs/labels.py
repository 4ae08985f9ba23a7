"""One training set on the graph, as the equations (L + diag(ground)) f = ground · y, where ground = v / lambda."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.graphs.multigrid import System
from solvers.graphs.penalty import Laplacian
from solvers.sample import Sample

# Beside edges of weight 1 or less, this much ground holds a node at its label to the last digit.
HELD = 1e40
_LOOSEST = 1e-250


class Labels:
    """`y` is labels × outputs: the targets, less `level`, as multiples of `spread`."""

    def __init__(self, sample: Sample) -> None:
        self.penalty = cast(Laplacian, sample.penalty)
        self.rows, self.nodes, self.weights = sample.rows, self.penalty.labelled_places[sample.rows], sample.weights
        self.level, self.spread = sample.y[:, :1], float(np.ptp(sample.y, axis=1).max()) or 1.0
        self.y = np.ascontiguousarray((sample.y - self.level).T) / self.spread
        forest = self.penalty.forest
        own = forest.components[self.nodes]
        totals = np.bincount(own, self.weights, forest.component_count)
        self.reached = totals > 0
        # For each component, the fit at an infinite lambda. It is exact where the labels there agree.
        self.means = np.tile(self.weights @ self.y, (forest.component_count, 1))
        self.means[own] = self.y
        np.add.at(self.means, own, (self.y - self.means[own]) * (self.weights / totals[own])[:, None])
        self.deviations = self.y - self.means[own]

    def restore(self, values: Matrix) -> Matrix:
        """From … × nodes × outputs to … × outputs × nodes, in the target's own units."""
        return np.asarray(self.level + self.spread * np.swapaxes(values, -1, -2))

    def grounds(self, strength: float) -> Vector:
        """Of the labelled nodes."""
        scaled = strength * self.penalty.unit
        with np.errstate(over="ignore"):
            return np.clip(self.weights / scaled, _LOOSEST, HELD) if scaled else np.full(len(self.rows), HELD)

    def system(self, strength: float) -> System:
        # A node that no label reaches starts at the labels' mean, and any ground keeps it there.
        ground = (~self.reached[self.penalty.forest.components]).astype(float)
        ground[self.nodes] = self.grounds(strength)
        return System(self.penalty.hierarchy, ground)

    def start(self, system: System) -> Matrix:
        """The components' means, with each labelled node moved to where its label and its edges balance."""
        values = self.means[self.penalty.forest.components]
        ground, degrees = system.ground[self.nodes, None], self.penalty.graph.degrees[self.nodes, None]
        # Measured from the nearer end, so that either limit is exact.
        shift = self.deviations * (np.minimum(ground, degrees) / (ground + degrees))
        values[self.nodes] = np.where(ground > degrees, self.y - shift, values[self.nodes] + shift)
        return np.asarray(values)

    def assess(self, system: System, values: Matrix) -> "Assessment":
        misses = self.y - values[self.nodes]
        pulls = system.ground[self.nodes, None] * misses
        residual = self.penalty.graph.product(values)
        # Taking off the means changes nothing but the rounding.
        roughness = np.vdot(values - self.means[self.penalty.forest.components], residual)
        np.negative(residual, out=residual)
        residual[self.nodes] += pulls
        return Assessment(residual, float(np.vdot(pulls, misses) + max(roughness, 0)))


@dataclass(frozen=True)
class Assessment:
    residual: Matrix
    # The objective over lambda, which still means something at lambda 0.
    energy: float
