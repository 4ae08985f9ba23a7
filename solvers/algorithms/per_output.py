"""Several outputs that share nothing but their features and their lambda, such as each class against the rest."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from solvers.algorithms.base import Algorithm
from solvers.arrays import Vector
from solvers.path import Solution, Stretch
from solvers.quadratic.minimiser import Effort
from solvers.sample import Sample


class PerOutput(Algorithm):
    def __init__(self, single: Algorithm) -> None:
        self._single = single
        self._samples: WeakKeyDictionary[Sample, list[Sample]] = WeakKeyDictionary()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        grids = [self._single.grid(output, length, effort) for output in self._outputs(sample)]
        return max(grids, key=lambda grid: grid[0])

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        yield side_by_side([list(self._single.path(output, lambdas, effort)) for output in self._outputs(sample)])

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        solutions = [
            self._single.finish(output, strength, _output_of(model, index), tolerance, effort)
            for index, output in enumerate(self._outputs(sample))
        ]
        gaps = [solution.duality_gap for solution in solutions if solution.duality_gap is not None]
        return Solution(
            side_by_side([[solution.model] for solution in solutions]),
            sum(solution.objective for solution in solutions),
            np.vstack([solution.eta for solution in solutions]),
            all(solution.converged for solution in solutions),
            sum(gaps) if len(gaps) == len(solutions) else None,
            None if solutions[0].optimal is None else all(solution.optimal for solution in solutions),
            {
                name: sorted({position for solution in solutions for position in solution.details[name]})
                for name, found in solutions[0].details.items()
                if isinstance(found, list)
            },
        )

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        sizes = [
            self._single.degrees_of_freedom(output, strength, _output_of(model, index))
            for index, output in enumerate(self._outputs(sample))
        ]
        return None if None in sizes else sum(size or 0.0 for size in sizes)

    def _outputs(self, sample: Sample) -> list[Sample]:
        """The same objects each time, since the inner algorithm may remember them."""
        if sample not in self._samples:
            self._samples[sample] = [sample.output(index) for index in range(len(sample.y))]
        return self._samples[sample]


def side_by_side(paths: list[list[Stretch]]) -> Stretch:
    """One stretch with an output for each of these paths."""
    features = np.unique(np.concatenate([stretch.features for path in paths for stretch in path]))
    intercepts = np.hstack([np.vstack([stretch.intercepts for stretch in path]) for path in paths])
    coefficients = np.zeros((*intercepts.shape, len(features)))
    for output, path in enumerate(paths):
        done = 0
        for stretch in path:
            positions = np.searchsorted(features, stretch.features)
            coefficients[done : done + len(stretch), output, positions] = stretch.coefficients[:, 0]
            done += len(stretch)
    return Stretch(features, coefficients, intercepts)


def _output_of(model: Stretch, index: int) -> Stretch:
    return Stretch(model.features, model.coefficients[:, index : index + 1], model.intercepts[:, index : index + 1])
