"""Ridge at any positive lambda without eigenvectors, which are most of a decomposition's cost.

A few lambdas get a Cholesky factor each. More share one reduction to a tridiagonal matrix.
"""

import numpy as np

from solvers.algorithms.gram import Scaled, least_trusted
from solvers.arrays import Matrix, Vector
from solvers.compiled import kernel
from solvers.quadratic.shifted import Cholesky, Tridiagonal

_FEW_LAMBDAS = 4


class NormalEquations:
    def __init__(self, scaled: Scaled, lambdas: Vector) -> None:
        """Needs a penalty on every feature. Is of no use unless it turns out `trusted`."""
        self._scaled = scaled
        # The eigenvalue that is given to the intercept's direction, which the rows' Gram matrix is singular in.
        self._lift = 0.0
        if scaled.tall:
            gram, self._right = scaled.feature_gram()
        else:
            gram, self._right = scaled.row_gram(), scaled.target * scaled.roots
            if scaled.sample.problem.fit_intercept:
                self._lift = float(gram.trace()) / len(gram)
                _replace_direction(gram, scaled.roots, gram @ scaled.roots, self._lift)
        unit = gram.diagonal().max()
        self.trusted = bool(1e-100 < unit < 1e100 and lambdas[0] < 1e100)
        if self.trusted:
            floor = least_trusted(float(np.linalg.norm(gram)), lambdas[-1])
            self._system = Cholesky(gram) if len(lambdas) <= _FEW_LAMBDAS else Tridiagonal(gram)
            self.trusted = floor < 0 or self._system.is_definite(-floor)

    def coefficients(self, lambdas: Vector) -> Matrix:
        """Models × features."""
        scaled, solutions = self._scaled, self._system.solve(self._right[None], lambdas)
        if not scaled.tall:
            return scaled.from_duals(solutions)
        u = np.zeros((len(lambdas), scaled.sample.design.feature_count))
        u[:, scaled.penalised] = solutions * scaled.multiple
        return u

    def degrees_of_freedom(self, strength: float) -> float:
        lifted = self._lift / (self._lift + strength)
        return max(len(self._right) - strength * self._system.inverse_trace(strength) - lifted, 0.0)


@kernel
def _replace_direction(matrix: Matrix, direction: Vector, image: Vector, eigenvalue: float) -> None:
    """Projects a unit direction out, and puts it back as an eigenvector. `image` is matrix @ direction."""
    along = eigenvalue
    for row in range(len(matrix)):
        along += direction[row] * image[row]
    for row in range(len(matrix)):
        own, other = along * direction[row] - image[row], direction[row]
        for column in range(len(matrix)):
            matrix[row, column] += own * direction[column] - other * image[column]
