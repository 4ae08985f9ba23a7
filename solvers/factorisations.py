"""LAPACK's symmetric factorisations, in place and without the GIL, which SciPy's own wrappers hold."""

import numpy as np

from solvers.arrays import Matrix, SmallIndices, Vector
from solvers.compiled import kernel
from solvers.fortran import LOWER, PLAIN, TRANSPOSED, double, integer, letter, routine

_LEFT, _BLOCK = ord("L"), 32
_dsytrd = routine("lapack", "dsytrd", 10)
_dormtr = routine("lapack", "dormtr", 13)
_dpstrf = routine("lapack", "dpstrf", 9)


# fmt: off
@kernel
def tridiagonalise(matrix: Matrix, bands: Matrix) -> None:
    """matrix = QTQᵀ. The rows of `bands` get T's diagonal, its next diagonal, and the scales of Q's reflectors."""
    size = len(matrix)
    work, info = np.empty(_BLOCK * size), np.empty(1, np.int32)
    _dsytrd(letter(LOWER), integer(size), matrix.ctypes.data, integer(size), bands[0].ctypes.data, bands[1].ctypes.data,
            bands[2].ctypes.data, work.ctypes.data, integer(len(work)), info.ctypes.data)


@kernel
def reflect(reflectors: Matrix, scales: Vector, vectors: Matrix, transposed: bool) -> None:
    """Multiplies each row of `vectors` by that Q, or by Qᵀ."""
    count, size = vectors.shape
    # Too little room for blocks makes LAPACK go without, which is faster for a few vectors.
    work, info = np.empty(count if count < 8 else _BLOCK * count + 65 * 64), np.empty(1, np.int32)
    _dormtr(letter(_LEFT), letter(LOWER), letter(TRANSPOSED if transposed else PLAIN), integer(size),
            integer(count), reflectors.ctypes.data, integer(size), scales.ctypes.data, vectors.ctypes.data,
            integer(size), work.ctypes.data, integer(len(work)), info.ctypes.data)


@kernel
def pivoted_cholesky(matrix: Matrix, tolerance: float, order: SmallIndices) -> int:
    """Returns the rank. matrix[:rank] becomes R, where RᵀR has the old rows and columns in `order`."""
    size = len(matrix)
    work, counts = np.empty(2 * size), np.empty(2, np.int32)
    _dpstrf(letter(LOWER), integer(size), matrix.ctypes.data, integer(size), order.ctypes.data, counts.ctypes.data,
            double(tolerance), work.ctypes.data, counts[1:].ctypes.data)
    for row in range(size):
        order[row] -= 1
        if row < counts[0]:
            for column in range(row):
                matrix[row, column] = 0.0
    return int(counts[0])
# fmt: on
