"""The instructions that add several products of small integers to each lane of 32 bits.

An operand is a vector of words. A word holds four bytes, two shorts or one float32, which is what
a processor without such an instruction uses for both.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fewatoms.kernels.processor import Processor
from fewatoms.kernels.vector import emit_call, emit_intrinsic


class Dot(NamedTuple):
    """sums + inputs . weights, word by word."""

    inputs: type
    weights: type
    emit: Callable[[Any, Any, Any, Any], Any]
    """(builder, sums, inputs, weights)"""
    offset: int = 0
    """What it takes off each input."""
    largest_pair: float = np.inf
    """The size of the sum of two adjacent weights, beyond which it would saturate."""


def _lanes(builder: Any, value: Any, bits: int) -> Any:
    count = value.type.count * value.type.element.width // bits
    return builder.bitcast(value, ir.VectorType(ir.IntType(bits), count))


def _vnni(name: str, builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    name = f"llvm.x86.avx512.{name}.{32 * sums.type.count}"
    return emit_intrinsic(builder, name, sums.type, sums, inputs, weights)


def _pairs_of_shorts(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[sums.type.count]
    operands = (_lanes(builder, each, 16) for each in (inputs, weights))
    return builder.add(sums, emit_intrinsic(builder, f"llvm.x86.{name}", sums.type, *operands))


def _pairs_of_bytes(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    names = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}
    shorts = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
    operands = (_lanes(builder, each, 8) for each in (inputs, weights))
    pairs = emit_intrinsic(builder, f"llvm.x86.{names[sums.type.count]}", shorts, *operands)
    return _pairs_of_shorts(builder, sums, pairs, shorts([1] * shorts.count))


def _arm(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Both operands are signed, so an input's top bit is flipped."""
    inputs, weights = _lanes(builder, inputs, 8), _lanes(builder, weights, 8)
    signed = builder.xor(inputs, inputs.type([-128] * inputs.type.count))
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return emit_intrinsic(builder, name, sums.type, sums, signed, weights)


def emit_halved(builder: Any, processor: Processor, first: Any, second: Any) -> Any:
    """Words as shorts, or shorts as unsigned bytes, saturated.

    Each 16 bytes of the result hold 16 of the first vector, and then 16 of the second.
    """
    count, bits = 2 * first.type.count, first.type.element.width // 2
    result = ir.VectorType(ir.IntType(bits), count)
    if not processor.is_arm:  # on x86, LLVM would make a dozen instructions of the general case
        name = {16: "sse2.{}.128", 32: "avx2.{}", 64: "avx512.{}.512"}[processor.vector_bytes]
        name = name.format("packssdw" if bits == 16 else "packuswb")
        return emit_intrinsic(builder, f"llvm.x86.{name}", result, first, second)
    both = builder.shuffle_vector(
        first, second, ir.VectorType(ir.IntType(32), count)([*range(count)])
    )
    limits = np.iinfo(np.int16 if bits == 16 else np.uint8)
    for bound, limit in ("smax", limits.min), ("smin", limits.max):
        both = emit_call(builder, bound, both.type, both, both.type([limit] * count))
    return builder.trunc(both, result)


def _floats(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return emit_call(builder, "fmuladd", sums.type, inputs, weights, sums)


FLOATS = Dot(np.float32, np.float32, _floats)


class Dots(NamedTuple):
    """For operands that need 8 bits, and for those that need 16."""

    of_bytes: Dot = FLOATS
    of_shorts: Dot = FLOATS


def best_dots(processor: Processor) -> Dots:
    if processor.has("avx512vnni", "avxvnni"):
        return Dots(
            Dot(np.uint8, np.int8, partial(_vnni, "vpdpbusd")),
            Dot(np.int16, np.int16, partial(_vnni, "vpdpwssd")),
        )
    if processor.has({16: "ssse3", 32: "avx2", 64: "avx512bw"}[processor.vector_bytes]):
        return Dots(
            Dot(np.uint8, np.int8, _pairs_of_bytes, largest_pair=128),
            Dot(np.int16, np.int16, _pairs_of_shorts),
        )
    if processor.has_arm_dot_product:  # its products of shorts are no quicker than float32's
        return Dots(Dot(np.uint8, np.int8, _arm, offset=128))
    return Dots()
