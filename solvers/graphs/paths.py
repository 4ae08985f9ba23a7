"""Two ways to the values of hidden labels at every lambda. Both return lambdas × hidden × outputs."""

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.graphs.elimination import without_nodes
from solvers.graphs.labels import HELD, Labels
from solvers.graphs.multigrid import System, column_products
from solvers.graphs.penalty import Laplacian
from solvers.methods.graphs import columns_at_once
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint, parallel_map

# Errors in energy, as shares: of a solution that others are built from, and of one that is only scored.
_EXACT, _SOLVED, _CLOSE = 1e-17, 1e-9, 1e-8
# Projection serves lambdas within this factor of the path's middle, and spans no wider than this between checks.
_PROJECTED_RANGE, _WIDEST_SPAN = 1e6, 100


def among_labelled(penalty: Laplacian, max_iterations: int) -> Matrix:
    """The weights of a graph on the labelled nodes alone, whose penalty is the least that the whole graph's can be."""
    graph, nodes, components = penalty.graph, penalty.labelled_places, penalty.forest.components
    ground = np.isin(components, components[nodes], invert=True).astype(float)
    ground[nodes] = HELD
    system, adjacent = System(penalty.hierarchy, ground), graph.weights[nodes]

    def flows(block: slice) -> Matrix:
        """Into each labelled node, when one is held at 1 and the others at 0."""
        load = np.ascontiguousarray(adjacent[block].toarray().T)
        direct = load[nodes]
        load[nodes] = 0
        return np.asarray(direct + adjacent @ system.solve(load, _EXACT, Effort(max_iterations)))

    width = columns_at_once(graph.size)
    weights = np.hstack(parallel_map(flows, blocks(len(nodes), width), 4 * width * graph.weights.nnz))
    # Nodes of one component must stay joined, however faintly.
    weights = np.maximum((weights + weights.T) / 2, 1e-280) * (components[nodes] == components[nodes, None])
    np.fill_diagonal(weights, 0)
    return np.asarray(weights)


def spectral_path(labels: Labels, weights: Matrix, hidden: Indices, lambdas: Vector) -> Floats:
    """From `among_labelled`, with one eigendecomposition."""
    components = labels.penalty.forest.components[labels.penalty.labelled_places[hidden]]
    reached = labels.reached[components]
    reduced, mixes = without_nodes(weights, hidden[reached], labels.rows)
    roots = np.sqrt(np.maximum(labels.weights, 1e-200))[:, None]
    stiffness, modes = np.linalg.eigh((np.diag(reduced.sum(axis=1)) - reduced) / roots / roots.T)
    with np.errstate(over="ignore"):
        kept = 1 / (1 + np.outer(lambdas * labels.penalty.unit, np.maximum(stiffness, 0)))
    values = np.tile(labels.means[components], (len(lambdas), 1, 1))
    values[:, reached] += mixes @ (modes / roots) @ (kept[:, :, None] * (modes.T @ (roots * labels.deviations)))
    return values


class ProjectedPath:
    """Solves at a few lambdas, and at the others minimises over the span of those solutions.

    The solutions vary smoothly with log lambda. A run of lambdas is halved until the span serves its middle one.
    """

    def __init__(self, labels: Labels, hidden: Indices, lambdas: Vector, effort: Effort) -> None:
        self._labels, self._lambdas, self._effort = labels, lambdas, effort
        self._hidden = labels.penalty.labelled_places[hidden]
        self._means = labels.means[labels.penalty.forest.components]
        # The lambda whose energy is the inner product.
        self._middle = float(lambdas[(np.count_nonzero(lambdas) - 1) // 2])
        self._grounds = labels.grounds(self._middle)[:, None]
        # Orthonormal for each output.
        self._basis: list[Matrix] = []

    def values(self) -> Floats:
        lambdas, middle = self._lambdas, self._middle
        near = (lambdas < middle * _PROJECTED_RANGE) & (lambdas > middle / _PROJECTED_RANGE)
        inside = np.flatnonzero(near).tolist()
        spans = [(inside[0], inside[-1])] if inside else []
        values = np.empty((len(lambdas), len(self._hidden), self._means.shape[1]))
        solved = sorted({*np.flatnonzero(~near).tolist(), *inside[:1], *inside[-1:]})
        for index in solved:
            values[index] = self._solve(lambdas[index], near[index])[0]
        for first, last in spans:
            if last - first > 1:
                index = (first + last) // 2
                values[index], served = self._solve(lambdas[index], True)
                solved.append(index)
                if not served or lambdas[first] > _WIDEST_SPAN * lambdas[last]:
                    spans += [(first, index), (index, last)]
        rest = np.setdiff1d(np.arange(len(lambdas)), solved)
        values[rest] = self._project(lambdas[rest], self._hidden)
        return values

    def _solve(self, strength: float, near: bool) -> tuple[Matrix, bool]:
        """The hidden values, and whether the span had them already."""
        labels, steps = self._labels, self._effort.steps
        system = labels.system(strength)
        values = self._project(np.array([strength]), slice(None))[0] if near and self._basis else labels.start(system)
        while True:
            state = labels.assess(system, values)
            scale = state.energy / values.shape[1]
            if column_products(state.residual, system.estimate(state.residual)).max() <= _CLOSE * scale:
                break
            values += system.solve(state.residual, 0, self._effort, _SOLVED * scale)
            # The goal was a share of the energy at the start, and stands unless that has fallen far.
            if labels.assess(system, values).energy >= state.energy / 10:
                break
        if near and (self._effort.steps > steps or not self._basis):
            self._extend(values - self._means)
        return values[self._hidden], self._effort.steps == steps

    def _extend(self, vector: Matrix) -> None:
        ground = np.zeros(len(vector))
        ground[self._labels.nodes] = self._grounds[:, 0]
        graph = self._labels.penalty.graph
        pushed = graph.product(vector, ground)
        whole = column_products(vector, pushed)
        for _ in range(2):
            checkpoint()
            for earlier in self._basis:
                vector -= earlier * column_products(earlier, pushed)
            pushed = graph.product(vector, ground)
        squares = column_products(vector, pushed)
        is_new = squares > np.maximum(1e-20 * whole, 0)
        self._basis.append(vector * (is_new / np.sqrt(np.where(is_new, squares, 1))))

    def _project(self, lambdas: Vector, nodes: Indices | slice) -> Floats:
        labels = self._labels
        values = np.tile(self._means[nodes], (len(lambdas), 1, 1))
        if not len(lambdas):
            return values
        # Outputs × basis × labels.
        basis = np.array([vector[labels.nodes] for vector in self._basis]).transpose(2, 0, 1)
        weighted = basis * self._grounds.T
        # Of each mode's energy, the share that is loss. The rest is penalty.
        shares, modes = np.linalg.eigh(weighted @ basis.transpose(0, 2, 1))
        shares = np.clip(shares, 0, 1)[..., None]
        pulls = modes.transpose(0, 2, 1) @ (weighted @ labels.deviations.T[..., None])
        amounts = modes @ (pulls / (shares + (1 - shares) * (lambdas / self._middle)))
        for vector, amount in zip(self._basis, amounts.transpose(1, 2, 0), strict=True):
            values += vector[nodes] * amount[:, None]
        return values
