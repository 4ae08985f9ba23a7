"""The loss's curvature, which is block diagonal: each task has a few orthonormal directions, and a value for each."""

from abc import abstractmethod

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.caching import cached_property
from solvers.quadratic.hessian import Hessian
from solvers.runtime import checkpoint
from solvers.tasks.model import own_products, own_sums

Directions = tuple[Vector, Matrix]


def principal_directions(rows: Matrix, precise: bool) -> Directions:
    """The eigenvalues of rowsᵀrows that are not rounding, and their vectors. The Gram matrix keeps half the digits."""
    checkpoint()
    if not rows.size:
        return np.empty(0), np.empty((0, rows.shape[1]))
    tall = len(rows) > rows.shape[1]
    if tall and not precise:
        gram = rows.T @ rows
        squares = gram.diagonal()
        if squares.max() <= 1e6 * squares.min(where=squares > 0, initial=np.inf):
            values, vectors = np.linalg.eigh(gram)
            kept = values > 1e-13 * values[-1]
            return values[kept], vectors.T[kept]
    _, roots, vectors = np.linalg.svd(np.linalg.qr(rows, mode="r") if tall else rows, full_matrices=False)
    kept = roots > (1e-12 if precise else 1e-9) * roots[0] + 1e-150
    return roots[kept] ** 2, vectors[kept]


class TaskHessian(Hessian):
    """Coefficients are models × tasks × features here, and amounts are models × directions."""

    # Of each direction.
    values: Vector
    owners: Indices

    def __init__(self, means: Matrix, totals: Vector) -> None:
        """The intercepts are minimised out by each task's mean features and total curvature, 0 with no intercept."""
        self.means, self.shape, self.size = means, means.shape, means.size
        self._inverse_totals = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 1e-300)

    @abstractmethod
    def project(self, u: Floats) -> Matrix: ...

    @abstractmethod
    def expand(self, amounts: Matrix) -> Floats: ...

    @abstractmethod
    def pooled(self, tasks: Indices) -> Directions:
        """Of the sum of these tasks' blocks."""

    @property
    def typical(self) -> float:
        return float(self.values.mean()) if len(self.values) else 1.0

    def pulls(self, anchors: Floats, gradients: Floats) -> Matrix:
        """The downhill gradient at zero along each direction, from the gradients at `anchors`."""
        return np.asarray(self.values * self.project(anchors) - self.project(gradients))

    def dense(self) -> tuple[Matrix, bool]:
        return self.expand(np.diag(np.sqrt(self.values))).reshape(-1, self.size).T, True

    def affordable(self) -> bool:
        return False

    def times(self, change: Vector) -> Vector:
        return self.expand(self.values * self.project(change[None])).ravel()

    def reduce(self, gradients: Floats) -> Matrix:
        return np.asarray(gradients[..., :-1] - gradients[..., -1:] * self.means).reshape(len(gradients), -1)

    def intercept_changes(self, gradients: Floats, changes: Matrix) -> Matrix:
        follow = np.einsum("mtj,tj->mt", changes.reshape(len(changes), *self.shape), self.means)
        return np.asarray(-gradients[..., -1] * self._inverse_totals - follow)


class EqualBlocks(TaskHessian):
    def __init__(self, directions: Directions, means: Matrix, totals: Vector) -> None:
        super().__init__(means, totals)
        self._own_values, self._vectors = directions
        self.values = np.tile(self._own_values, len(means))
        self.owners = np.repeat(np.arange(len(means)), len(self._own_values))

    def project(self, u: Floats) -> Matrix:
        return np.asarray(u.reshape(-1, self.shape[1]) @ self._vectors.T).reshape(len(u), -1)

    def expand(self, amounts: Matrix) -> Floats:
        by_task = amounts.reshape(len(amounts) * self.shape[0], len(self._vectors))
        return np.asarray(by_task @ self._vectors).reshape(len(amounts), *self.shape)

    def pooled(self, tasks: Indices) -> Directions:
        return len(tasks) * self._own_values, self._vectors


class OwnBlocks(TaskHessian):
    def __init__(self, directions: list[Directions], means: Matrix, totals: Vector, precise: bool) -> None:
        super().__init__(means, totals)
        self.values = np.concatenate([values for values, _ in directions])
        self.vectors = np.ascontiguousarray(np.concatenate([vectors for _, vectors in directions]))
        self.owners = np.repeat(np.arange(len(means)), [len(values) for values, _ in directions])
        self._precise = precise

    def project(self, u: Floats) -> Matrix:
        return own_products(self.vectors, self.owners, np.ascontiguousarray(u).reshape(len(u), -1))

    def expand(self, amounts: Matrix) -> Floats:
        sums = own_sums(self.vectors, self.owners, np.ascontiguousarray(amounts), self.shape[0])
        return sums.reshape(len(amounts), *self.shape)

    def owned_by(self, tasks: Indices) -> Indices:
        chosen = np.zeros(self.shape[0], bool)
        chosen[tasks] = True
        return np.flatnonzero(chosen[self.owners])

    def pooled(self, tasks: Indices) -> Directions:
        own = self.owned_by(tasks)
        rows = self.vectors[own]
        rows *= np.sqrt(self.values[own, None])
        return principal_directions(rows, self._precise)

    @cached_property
    def overlaps(self) -> Matrix:
        """Between every two directions, each times the root of its value."""
        roots = np.sqrt(self.values)
        return np.asarray(self.vectors @ self.vectors.T * roots * roots[:, None])
