"""How every CPU kernel is compiled: serial, free of the GIL, and cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

from fewatoms.kernels.cache import KernelCache

# "nnan" and "ninf" stay out: with them, a test for NaN or infinity is compiled away.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}
_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It takes arrays and scalars only."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so every run compiles
        dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It has no Python wrapper, so it compiles sooner."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return njit(forceinline=True, **options)(function)


def part(function: Callable[..., Any]) -> Any:
    """A long helper that is called in few places. It is pasted in there, and so compiled once."""
    return njit(inline="always", **_OPTIONS)(function)
