"""Sixteen problems side by side, one in each lane.

Reducing sixteen vectors at once takes three instructions for each, none of which waits for long.
One at a time, it takes nine that each wait for the last.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fewatoms.kernels.vector import (
    Call,
    Vector,
    emit_call,
    emit_intrinsic,
    emit_load,
    operation,
)

GROUP = 16
WORD = 64
"""The most lanes that `bits` takes."""


def _pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def emit_registers(builder: Any, value: Any, count: int) -> list[Any]:
    starts = range(0, value.type.count, count)
    return [_pick(builder, value, value, range(start, start + count)) for start in starts]


def _in_pairs(combine: Callable[[Any, Any], Any], values: list[Any]) -> list[Any]:
    return [combine(a, b) for a, b in zip(values[::2], values[1::2], strict=True)]


def emit_joined(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        pieces = _in_pairs(lambda a, b: _pick(builder, a, b, range(2 * a.type.count)), pieces)
    return pieces[0]


def _reductions(combine: Callable[[Any, Any, Any], Any]) -> tuple[Any, Any]:
    @operation(lambda panel: Vector(panel.dtype))
    def folded(call: Call) -> Any:
        pieces = emit_registers(call.builder, call.values[0], call.result.count)
        while len(pieces) > 1:
            pieces = _in_pairs(lambda a, b: combine(call.builder, a, b), pieces)
        return pieces[0]

    @operation(lambda array: Vector(array.dtype, GROUP))
    def by_row(call: Call) -> Any:
        builder, run = call.builder, Vector(call.result_type.dtype).count
        whole = emit_load(
            builder, call.array(0).data, ir.VectorType(call.result.element, GROUP * run)
        )
        rows = emit_registers(builder, whole, run)
        while run > 1:  # each row's run of lanes is halved, and two vectors become one
            run //= 2

            def halved(a: Any, b: Any, run: int = run) -> Any:
                lanes = range(a.type.count * (1 if a is b else 2))
                halves = ([i for i in lanes if i // run % 2 == half] for half in (0, 1))
                return combine(builder, *(_pick(builder, a, b, half) for half in halves))

            rows = _in_pairs(halved, rows if len(rows) > 1 else 2 * rows)
        return emit_joined(builder, rows)

    return folded, by_row


folded_sum, row_sums = _reductions(lambda builder, a, b: builder.fadd(a, b))
"""folded_sum(panel): the sum of its registers. row_sums(array): of each of GROUP rows that are one
vector long. Both take floats."""
folded_maximum, row_maxima = _reductions(
    lambda builder, a, b: emit_call(builder, "smax", a.type, a, b)
)
"""Likewise, for signed integers."""


def loader(count: int) -> Any:
    """An operation (array, index) that loads so many adjacent elements, whatever the host."""

    @operation(lambda array, index: Vector(array.dtype, count))
    def load(call: Call) -> Any:
        return emit_load(call.builder, call.element(), call.result)

    return load


load_group, load_word = loader(GROUP), loader(WORD)


@operation(lambda number: types.intp)
def bit_count(call: Call) -> Any:
    """bit_count(number): how many of its bits are set, and so how many lanes of `bits` are true."""
    return call.builder.ctpop(call.scalar(0))


@operation(lambda vector, like: Vector(like.dtype, vector.count))
def lowest_bits(call: Call) -> Any:
    """lowest_bits(vector, like): `lowest_bit` of each lane, as the narrower integers of `like`."""
    value = call.values[0]
    places = emit_call(call.builder, "cttz", value.type, value, ir.IntType(1)(0))
    return call.builder.trunc(places, call.result)


@operation(lambda vector, like: Vector(like.dtype, vector.count))
def converted(call: Call) -> Any:
    """converted(vector, like): the nearest values of the dtype of the array or vector `like`.

    Integers are only made narrower. What is out of an integer's range gives any value.
    """
    builder, value, source, target = call.builder, call.values[0], call.types[0], call.result_type
    if not source.is_float:
        return (builder.sitofp if target.is_float else builder.trunc)(value, call.result)
    floats = call.result if target.is_float else ir.VectorType(ir.FloatType(), target.count)
    if floats != value.type:
        value = (builder.fpext if source.dtype == types.float32 else builder.fptrunc)(value, floats)
    if target.is_float:
        return value
    words, count = ir.VectorType(ir.IntType(32), target.count), target.count
    value = emit_intrinsic(builder, f"llvm.lrint.v{count}i32.v{count}f32", words, value)
    return builder.trunc(value, call.result)
