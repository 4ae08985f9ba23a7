"""The last digits, for groups that overlap.

Along a chain of groups, each at the edge of the model can be a small fraction of the one before. The smallest are
worth nothing to the objective, but no duality gap closes without them, and first-order steps do not find them. Newton's
method does, on norms that are rounded to √(‖u_g‖² + μ²) as μ falls, with each group's direction as a further unknown.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from solvers.arrays import Matrix, Vector
from solvers.groups.descent import BlockDescent
from solvers.groups.layout import Groups
from solvers.runtime import checkpoint

LARGEST_SMOOTHED = 1500
# The values of μ, beside the largest coefficient.
_ROUNDINGS = np.geomspace(1e-5, 1e-17, 9)


class SmoothedFinish(BlockDescent):
    """Goes on from block descent when it is asked for more than the objective can show."""

    def minimise(self, anchors: Matrix, gradients: Matrix, lambdas: Vector, slacks: Vector, share: float) -> Matrix:
        points = super().minimise(anchors, gradients, lambdas, slacks, share)
        point, groups, strength = points[0], self._groups, lambdas[0]
        if len(points) == 1 and slacks[0] < 1e-14 * strength * (np.sqrt(groups.sums(point**2)) @ groups.weights):
            gram = self._matrix @ self._matrix.T if self._factored else self._matrix
            slope = gradients[0] + gram @ (point - anchors[0])
            points[0] = solve_smoothed(gram, slope, point, groups, self._l1, strength)[0]
        return points


def solve_smoothed(
    gram: Matrix, slope: Vector, start: Vector, groups: Groups, l1: float, strength: float
) -> tuple[Vector, Vector]:
    """Minimises from a close `start`. Returns the point, and a point of the dual ball that balances its slope."""
    count = len(start)
    # The L1 term is one more group for each coefficient.
    singles = np.arange(count if l1 else 0)
    members, sizes = np.append(groups.members, singles), np.append(groups.sizes, np.ones_like(singles))
    bounds = np.repeat(strength * np.append(groups.weights, np.full(len(singles), l1)), sizes)
    starts, u, scale = np.append(0, np.cumsum(sizes)), start.copy(), np.abs(start).max()

    def totals(values: Vector) -> Vector:
        return np.repeat(np.add.reduceat(values, starts[:-1]), sizes)

    directions = np.zeros(len(members))
    for rounding in scale * _ROUNDINGS:
        for _ in range(20):
            checkpoint()
            parts = u[members]
            norms = np.sqrt(totals(parts**2) + rounding**2)
            turning, radial = (csr_array((each / norms, members, starts)) for each in (bounds * directions, parts))
            coupling = (turning.T @ radial).toarray()
            system = gram + np.diag(np.bincount(members, bounds / norms)) - (coupling + coupling.T) / 2
            system.flat[:: count + 1] += 1e-13 * system.diagonal() + 1e-300
            downhill = -slope - gram @ (u - start) - np.bincount(members, bounds * parts / norms)
            _, step, failed = lapack.dposv(system, downhill)
            if failed or not np.abs(step).max() < scale:
                return start, np.zeros(count)
            u += step
            directions = (u[members] - directions * totals(parts * step[members]) / norms) / norms
            directions /= np.maximum(np.sqrt(totals(directions**2)), 1)
            if np.abs(step[members] / norms).max() < (1e-6 if rounding == scale * _ROUNDINGS[-1] else 0.1):
                break
    u[members[totals(u[members] ** 2) < (1e3 * rounding) ** 2]] = 0
    return u, np.bincount(members, bounds * directions)
