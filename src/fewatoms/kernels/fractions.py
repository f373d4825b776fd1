"""16-bit integers as fractions of 32768, on the processors that multiply them quickly."""

from typing import Any

from llvmlite import ir
from numba import types

from fewatoms.kernels.dot import best_dots
from fewatoms.kernels.groups import emit_joined, emit_registers
from fewatoms.kernels.processor import HOST
from fewatoms.kernels.vector import (
    BYTES,
    LANES,
    REGISTERS,
    Call,
    Vector,
    emit_intrinsic,
    emit_load,
    emit_splat,
    operation,
)

_FEATURE, _TIMES_FRACTION = {
    16: ("ssse3", "ssse3.pmul.hr.sw.128"),
    32: ("avx2", "avx2.pmul.hr.sw"),
    64: ("avx512bw", "avx512.pmul.hr.sw.512"),
}[BYTES]
HAS_FRACTIONS = HOST.has(_FEATURE)
"""Whether these operations can be compiled."""
STRIP = LANES * REGISTERS // 8
"""So many sums for each of four rows fill half the registers."""
_WORD = ir.IntType(32)
_SUMS = Vector(types.int32, STRIP)


@operation(lambda vector, fraction: vector)
def times_fraction(call: Call) -> Any:
    """times_fraction(shorts, fraction): shorts * fraction / 32768, rounded to the nearest."""
    builder, name = call.builder, f"llvm.x86.{_TIMES_FRACTION}"
    operands = (emit_registers(builder, each, 2 * LANES) for each in call.vectors())
    pairs = zip(*operands, strict=True)
    return emit_joined(builder, [emit_intrinsic(builder, name, a.type, a, b) for a, b in pairs])


@operation(lambda: _SUMS)
def no_sums(call: Call) -> Any:
    """no_sums(): a strip of sums of products, at the half that makes `as_fractions` round."""
    return call.result([2**14] * STRIP)


@operation(lambda sums, row, i, columns, j: sums)
def plus_pairs(call: Call) -> Any:
    """plus_pairs(sums, row, i, columns, j): add to each sum the inner product of two pairs.

    One pair lies in `row` at index i. The others follow each other in `columns` from index j on.
    """
    builder, dot = call.builder, best_dots(HOST).of_shorts
    pair = emit_splat(builder, emit_load(builder, call.element(1), _WORD), LANES)
    columns = emit_load(builder, call.element(3), call.result)
    registers = (emit_registers(builder, each, LANES) for each in (call.values[0], columns))
    return emit_joined(
        builder, [dot.emit(builder, sums, pair, b) for sums, b in zip(*registers, strict=True)]
    )


@operation(lambda sums: Vector(types.int16, STRIP))
def as_fractions(call: Call) -> Any:
    """as_fractions(sums): over 32768. They must then fit 16 bits."""
    (sums,) = call.values
    return call.builder.trunc(call.builder.ashr(sums, sums.type([15] * STRIP)), call.result)
