"""`jit`'s decorators for functions that create no arrays, and so need no reference counts.

Numba cannot always prune the counting, which is atomic, from helpers that take many arrays.
"""

from collections.abc import Callable
from typing import Any

from fewatoms.kernels import jit


def kernel(function: Callable[..., Any]) -> Any:
    return _uncounted(jit.kernel(function))


def helper(function: Callable[..., Any]) -> Any:
    return _uncounted(jit.helper(function))


def _uncounted(dispatcher: Any) -> Any:
    dispatcher.targetoptions["_nrt"] = False
    return dispatcher
