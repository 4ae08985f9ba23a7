"""SciPy's BLAS and LAPACK for kernels, in place on parts of C-ordered matrices.

Fortran reads a C-ordered upper triangle as a lower one, which is why every call below says "L".
"""

from typing import Any

import numpy as np

from solvers.arrays import Matrix, Vector
from solvers.compiled import subroutine
from solvers.fortran import LOWER, PLAIN, RIGHT, TRANSPOSED, double, integer, letter, routine

_dsyrk = routine("blas", "dsyrk", 10)
_dtrsm = routine("blas", "dtrsm", 11)
_dtrsv = routine("blas", "dtrsv", 8)
_dgemm = routine("blas", "dgemm", 13)
_dgemv = routine("blas", "dgemv", 11)
_dpotrf = routine("lapack", "dpotrf", 5)


@subroutine
def _cell(matrix: Matrix, row: int, column: int) -> Any:
    return matrix.ctypes.data + np.uintp(8 * (row * matrix.shape[1] + column))


# fmt: off
@subroutine
def add_gram(source: Matrix, rows: int, first: int, count: int, scale: float, target: Matrix) -> None:
    """With B = source[:rows, first:first + count], adds scale BᵀB to the upper triangle at target[first, first]."""
    _dsyrk(letter(LOWER), letter(PLAIN), integer(count), integer(rows), double(scale), _cell(source, 0, first),
           integer(source.shape[1]), double(1.0), _cell(target, first, first), integer(target.shape[1]))


@subroutine
def solve_columns(factor: Matrix, size: int, count: int) -> None:
    """With R = factor[:size, :size], replaces the `count` columns B to its right by R⁻ᵀB."""
    stride = integer(factor.shape[1])
    _dtrsm(letter(RIGHT), letter(LOWER), letter(TRANSPOSED), letter(PLAIN), integer(count), integer(size),
           double(1.0), _cell(factor, 0, 0), stride, _cell(factor, 0, size), stride)


@subroutine
def solve_triangle(factor: Matrix, first: int, end: int, vector: Vector, transposed: bool) -> None:
    """With R = factor[first:end, first:end], replaces that range of `vector` by R⁻¹ or R⁻ᵀ times it."""
    _dtrsv(letter(LOWER), letter(PLAIN if transposed else TRANSPOSED), letter(PLAIN), integer(end - first),
           _cell(factor, first, first), integer(factor.shape[1]), vector.ctypes.data + np.uintp(8 * first), integer(1))


@subroutine
def factorise(factor: Matrix, first: int, count: int) -> bool:
    """Cholesky factorisation of the square at factor[first, first]. False if it is not positive definite."""
    failed = np.zeros(1, np.int32)
    _dpotrf(letter(LOWER), integer(count), _cell(factor, first, first), integer(factor.shape[1]), failed.ctypes.data)
    return bool(failed[0] == 0)


@subroutine
def row_products(rows: Matrix, first: int, end: int, target: Matrix) -> None:
    """Sets target[:end, first:end] to rows[:end] rows[first:end]ᵀ."""
    length = integer(rows.shape[1])
    _dgemm(letter(TRANSPOSED), letter(PLAIN), integer(end - first), integer(end), length, double(1.0),
           _cell(rows, first, 0), length, _cell(rows, 0, 0), length, double(0.0), _cell(target, 0, first),
           integer(target.shape[1]))


@subroutine
def add_product(matrix: Matrix, vector: Vector, target: Vector) -> None:
    """Adds matrix @ vector to `target`."""
    width = integer(matrix.shape[1])
    _dgemv(letter(TRANSPOSED), width, integer(matrix.shape[0]), double(1.0), matrix.ctypes.data, width,
           vector.ctypes.data, integer(1), double(1.0), target.ctypes.data, integer(1))
# fmt: on
