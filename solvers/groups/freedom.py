"""Degrees of freedom under a group penalty: the trace of H(H + B)⁺ on the non-zeros.

B is the penalty's curvature. A group resists being turned, by lambda · weight / norm, and stretches freely.
"""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csr_array, diags_array

from solvers.arrays import Matrix, Vector
from solvers.groups.layout import Groups
from solvers.methods.base import LARGEST_SQUARE
from solvers.quadratic.hessian import Hessian
from solvers.runtime import blas_threads

# Makes a direction that nothing bends count for nothing.
_FLOOR = 1e-10


def effective_size(hessian: Hessian, groups: Groups, u: Vector, strength: float) -> float | None:
    """None where it is too costly."""
    if not hessian.affordable():
        return None
    (matrix, factored), chosen = hessian.dense(), np.flatnonzero(u)
    if len(chosen) < len(u):
        matrix, groups, u = (
            matrix[chosen] if factored else matrix[np.ix_(chosen, chosen)],
            groups.restrict(chosen),
            u[chosen],
        )
    norms = np.sqrt(groups.sums(u * u))
    bends = strength * groups.weights / norms
    directions = u[groups.members] / np.repeat(norms, groups.sizes)
    radial = csr_array((directions, groups.members, groups.starts), shape=(len(norms), len(u)))
    diagonal = np.bincount(groups.members, np.repeat(bends, groups.sizes))
    by_rows = factored and len(u) > matrix.shape[1] and strength > 0 and not groups.overlap
    side = matrix.shape[1] if by_rows else len(u)
    if max(side, len(norms)) > LARGEST_SQUARE:
        return None
    with blas_threads(side**2 * len(u)):
        if by_rows:
            size = _from_rows(matrix, radial, diagonal)
        else:
            bend = np.diag(diagonal) - (radial.T @ diags_array(bends) @ radial).toarray()
            size = _from_coefficients(matrix @ matrix.T if factored else matrix, bend)
    return None if size is None else round(size, 6)


def _from_coefficients(gram: Matrix, bend: Matrix) -> float | None:
    bend.flat[:: len(bend) + 1] += _FLOOR * (gram.diagonal() + bend.diagonal()) + 1e-300
    inverse = _inverse_factor(gram + bend)
    if inverse is None:
        return None
    lower = lapack.dlauum(inverse, lower=True, overwrite_c=True)[0]
    return len(bend) - float(2 * np.vdot(lower.T, bend) - lower.diagonal() @ bend.diagonal())


def _from_rows(root: Matrix, radial: csr_array, diagonal: Vector) -> float | None:
    """The same fit as a ridge regression with one free feature for each group, from matrices of rows × rows."""
    scaled = root * np.divide(1, np.sqrt(diagonal), out=np.zeros(len(diagonal)), where=diagonal > 0)[:, None]
    whitener = _inverse_factor(scaled.T @ scaled + np.eye(root.shape[1]))
    if whitener is None:
        return None
    free = blas.dtrmm(1.0, whitener, (radial @ root).T, lower=True)
    products = free.T @ free
    basis = _inverse_factor(products + np.diag(_FLOOR * products.diagonal() + 1e-300))
    if basis is None:
        return None
    freed = blas.dtrmm(
        1.0, whitener, blas.dtrmm(1.0, basis, free, side=1, lower=True, trans_a=True), lower=True, trans_a=True
    )
    return len(whitener) - float(np.vdot(whitener.T, whitener.T)) + float(np.vdot(freed.T, freed.T))


def _inverse_factor(matrix: Matrix) -> Matrix | None:
    """L⁻¹, where matrix = LLᵀ. The matrix is overwritten."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=True, overwrite_a=True)
    return None if failed else np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
