"""LAPACK's symmetric factorisations, in place and without the GIL, which SciPy's own wrappers hold."""

import numpy as np

from solvers.arrays import Matrix, SmallIndices, Vector
from solvers.blas import _LOWER, _PLAIN, _TRANSPOSED, _double, _int, _letter, _routine
from solvers.compiled import kernel

_LEFT, _BLOCK = ord("L"), 32
_dsytrd = _routine("lapack", "dsytrd", 10)
_dormtr = _routine("lapack", "dormtr", 13)
_dpstrf = _routine("lapack", "dpstrf", 9)


# fmt: off
@kernel
def tridiagonalise(matrix: Matrix, bands: Matrix) -> None:
    """matrix = QTQᵀ. The rows of `bands` get T's diagonal, its next diagonal, and the scales of Q's reflectors."""
    size = len(matrix)
    work, info = np.empty(_BLOCK * size), np.empty(1, np.int32)
    _dsytrd(_letter(_LOWER), _int(size), matrix.ctypes.data, _int(size), bands[0].ctypes.data, bands[1].ctypes.data,
            bands[2].ctypes.data, work.ctypes.data, _int(len(work)), info.ctypes.data)


@kernel
def reflect(reflectors: Matrix, scales: Vector, vectors: Matrix, transposed: bool) -> None:
    """Multiplies each row of `vectors` by that Q, or by Qᵀ."""
    count, size = vectors.shape
    # Too little room for blocks makes LAPACK go without, which is faster for a few vectors.
    work, info = np.empty(count if count < 8 else _BLOCK * count + 65 * 64), np.empty(1, np.int32)
    _dormtr(_letter(_LEFT), _letter(_LOWER), _letter(_TRANSPOSED if transposed else _PLAIN), _int(size), _int(count),
            reflectors.ctypes.data, _int(size), scales.ctypes.data, vectors.ctypes.data, _int(size), work.ctypes.data,
            _int(len(work)), info.ctypes.data)


@kernel
def pivoted_cholesky(matrix: Matrix, tolerance: float, order: SmallIndices) -> int:
    """Returns the rank. matrix[:rank] becomes R, where RᵀR has the old rows and columns in `order`."""
    size = len(matrix)
    work, counts = np.empty(2 * size), np.empty(2, np.int32)
    _dpstrf(_letter(_LOWER), _int(size), matrix.ctypes.data, _int(size), order.ctypes.data, counts.ctypes.data,
            _double(tolerance), work.ctypes.data, counts[1:].ctypes.data)
    for row in range(size):
        order[row] -= 1
        if row < counts[0]:
            for column in range(row):
                matrix[row, column] = 0.0
    return int(counts[0])
# fmt: on
