"""Four SIMD registers as one vector, which takes every operation of `vector`.

A loop over panels has four independent chains of arithmetic in flight, without being written out
four times.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fewatoms.kernels.vector import BYTES, Call, Vector, emit_load, emit_store, operation

_PANEL_BYTES = 4 * BYTES


def panel_width(dtype: np.dtype) -> int:
    return _PANEL_BYTES // dtype.itemsize


def whole_panels(length: int, dtype: np.dtype) -> int:
    return length + -length % panel_width(dtype)


def _panel_of(array: Any, *_: Any) -> Vector:
    return Vector(array.dtype, 8 * _PANEL_BYTES // array.dtype.bitwidth)


@operation(lambda array: types.intp)
def panel_lanes(call: Call) -> Any:
    """panel_lanes(array): how many of its elements a panel holds. A constant."""
    return call.result(_panel_of(call.types[0]).count)


@operation(_panel_of)
def zero_panel(call: Call) -> Any:
    """zero_panel(array): zeros of its dtype."""
    return call.result(None)


@operation(_panel_of)
def load_panel(call: Call) -> Any:
    """load_panel(array, index[, count]): adjacent elements from there on; zeros after `count`."""
    mask = call.first_lanes(2, call.result.count)
    return emit_load(call.builder, call.element(), call.result, mask)


@operation(lambda array, index, panel: types.none if panel == _panel_of(array) else None)
def store_panel(call: Call) -> None:
    """store_panel(array, index, panel)."""
    emit_store(call.builder, call.element(), call.values[2])


@operation(lambda: types.none)
def short_loop(call: Call) -> None:
    """short_loop(): keep the compiler from unrolling or vectorising the enclosing loop.

    For a handful of turns, choosing among its versions costs more than they save.
    """
    call.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
