"""The one way that functions are compiled."""

from collections.abc import Callable
from hashlib import sha256
from inspect import ismodule
from itertools import product
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

from numba import njit, types
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums vectorise. The other fast-math flags would hide NaN and break infinite bounds.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def kernel(function: Function, **options: Any) -> Function:
    """Compiles on import for the annotated types alone, so that no call can ever wait for the compiler."""
    hints = get_type_hints(function, include_extras=True)
    choices = [_numba_types(hint) for name, hint in hints.items() if name != "return"]
    dispatcher = njit(cache=True, **_OPTIONS, **options)(function)
    # The cache watches only the kernel's own file, so after an upgrade it would keep other files' old subroutines.
    index = dispatcher._cache._cache_file
    for path in sorted(_source_files(function.__globals__, set()) - {function.__globals__["__file__"]}):
        index._source_stamp = (index._source_stamp, sha256(Path(path).read_bytes()).digest())
    for signature in product(*choices):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return cast(Function, dispatcher)


def in_place_kernel(function: Function) -> Function:
    """A kernel that allocates nothing. It counts no references, which in a tight loop cost more than the sums."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A subroutine that is too short to be worth a call."""
    return cast(Function, njit(inline="always")(function))


def subroutine(function: Function) -> Function:
    """For functions that only kernels call."""
    dispatcher = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    template_for = dispatcher.get_call_template
    # Otherwise it is compiled again for each constant that it is passed, and for each counter's first value.
    dispatcher.get_call_template = lambda given, named: template_for(tuple(map(types.unliteral, given)), named)
    return cast(Function, dispatcher)


def _source_files(names: dict[str, Any], found: set[str]) -> set[str]:
    """A module's file, those of the compiled functions and of our modules that it imports, and so on."""
    if names["__file__"] not in found:
        found.add(names["__file__"])
        for value in names.values():
            if is_jitted(value):
                _source_files(value.py_func.__globals__, found)
            elif ismodule(value) and value.__name__.startswith("solvers."):
                _source_files(vars(value), found)
    return found


def _numba_types(hint: Any) -> list[Any]:
    if hint in _SCALARS:
        return [_SCALARS[hint]]
    layout = hint.__metadata__[0]
    return [types.Array(getattr(types, name), layout.dimensions, "C", layout.readonly) for name in layout.dtypes]
