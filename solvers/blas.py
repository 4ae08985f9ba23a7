"""SciPy's BLAS and LAPACK for kernels, in place on parts of C-ordered matrices.

Fortran reads a C-ordered upper triangle as a lower one, which is why every call below says "L".
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from solvers.arrays import Matrix, Vector
from solvers.compiled import subroutine

_LOWER, _PLAIN, _TRANSPOSED, _RIGHT = (ord(letter) for letter in "LNTR")


def _routine(library: str, name: str, argument_count: int) -> Any:
    # Linked by name: an address compiled into a kernel would keep it out of the cache.
    symbol = f"regfit_{name}"
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.uintp] * argument_count))


def _by_reference(stored: Any) -> Any:
    def typed(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            slot = cgutils.alloca_once_value(builder, arguments[0])
            return builder.ptrtoint(slot, context.get_value_type(types.uintp))

        return types.uintp(stored), generate

    return intrinsic(typed)


_letter, _int, _double = _by_reference(types.uint8), _by_reference(types.int32), _by_reference(types.float64)
_dsyrk = _routine("blas", "dsyrk", 10)
_dtrsm = _routine("blas", "dtrsm", 11)
_dtrsv = _routine("blas", "dtrsv", 8)
_dgemm = _routine("blas", "dgemm", 13)
_dgemv = _routine("blas", "dgemv", 11)
_dpotrf = _routine("lapack", "dpotrf", 5)


@subroutine
def _cell(matrix: Matrix, row: int, column: int) -> Any:
    return matrix.ctypes.data + np.uintp(8 * (row * matrix.shape[1] + column))


# fmt: off
@subroutine
def add_gram(source: Matrix, rows: int, first: int, count: int, scale: float, target: Matrix) -> None:
    """With B = source[:rows, first:first + count], adds scale BᵀB to the upper triangle at target[first, first]."""
    _dsyrk(_letter(_LOWER), _letter(_PLAIN), _int(count), _int(rows), _double(scale), _cell(source, 0, first),
           _int(source.shape[1]), _double(1.0), _cell(target, first, first), _int(target.shape[1]))


@subroutine
def solve_columns(factor: Matrix, size: int, count: int) -> None:
    """With R = factor[:size, :size], replaces the `count` columns B to its right by R⁻ᵀB."""
    stride = _int(factor.shape[1])
    _dtrsm(_letter(_RIGHT), _letter(_LOWER), _letter(_TRANSPOSED), _letter(_PLAIN), _int(count), _int(size),
           _double(1.0), _cell(factor, 0, 0), stride, _cell(factor, 0, size), stride)


@subroutine
def solve_triangle(factor: Matrix, first: int, end: int, vector: Vector, transposed: bool) -> None:
    """With R = factor[first:end, first:end], replaces that range of `vector` by R⁻¹ or R⁻ᵀ times it."""
    _dtrsv(_letter(_LOWER), _letter(_PLAIN if transposed else _TRANSPOSED), _letter(_PLAIN), _int(end - first),
           _cell(factor, first, first), _int(factor.shape[1]), vector.ctypes.data + np.uintp(8 * first), _int(1))


@subroutine
def factorise(factor: Matrix, first: int, count: int) -> bool:
    """Cholesky factorisation of the square at factor[first, first]. False if it is not positive definite."""
    failed = np.zeros(1, np.int32)
    _dpotrf(_letter(_LOWER), _int(count), _cell(factor, first, first), _int(factor.shape[1]), failed.ctypes.data)
    return bool(failed[0] == 0)


@subroutine
def row_products(rows: Matrix, first: int, end: int, target: Matrix) -> None:
    """Sets target[:end, first:end] to rows[:end] rows[first:end]ᵀ."""
    length = _int(rows.shape[1])
    _dgemm(_letter(_TRANSPOSED), _letter(_PLAIN), _int(end - first), _int(end), length, _double(1.0),
           _cell(rows, first, 0), length, _cell(rows, 0, 0), length, _double(0.0), _cell(target, 0, first),
           _int(target.shape[1]))


@subroutine
def add_product(matrix: Matrix, vector: Vector, target: Vector) -> None:
    """Adds matrix @ vector to `target`."""
    width = _int(matrix.shape[1])
    _dgemv(_letter(_TRANSPOSED), width, _int(matrix.shape[0]), _double(1.0), matrix.ctypes.data, width,
           vector.ctypes.data, _int(1), _double(1.0), target.ctypes.data, _int(1))
# fmt: on
