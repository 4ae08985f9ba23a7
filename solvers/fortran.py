"""Calling SciPy's BLAS and LAPACK from kernels. Every argument goes by its address."""

from typing import Any

import llvmlite.binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

LOWER, PLAIN, TRANSPOSED, RIGHT = (ord(letter) for letter in "LNTR")


def routine(library: str, name: str, argument_count: int) -> Any:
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


letter, integer, double = _by_reference(types.uint8), _by_reference(types.int32), _by_reference(types.float64)
