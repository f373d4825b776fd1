"""A matrix product of 8-bit or 16-bit integers, and conversions to and from them.

A kernel that uses these is written once. The dtypes of its arrays choose the instructions, and
with float32 arrays nothing is rounded.
"""

from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fewatoms.kernels.dot import FLOATS, Dot, best_dots
from fewatoms.kernels.matmul import emit_rolled_loop
from fewatoms.kernels.processor import HOST, Processor
from fewatoms.kernels.vector import (
    LANES,
    Call,
    Vector,
    aligned_zeros,
    emit_call,
    emit_intrinsic,
    emit_load,
    emit_splat,
    emit_store,
    operation,
    whole_vectors,
)

DOTS = best_dots(HOST)
BLOCK_ROWS = 8
"""A product works on this many rows at a time."""
_INT, _WORD = cgutils.intp_t, ir.IntType(32)


def packed(
    dot: Dot, matrix: np.ndarray, bias: Any = 0, typical: Any = 0, taps: int = 1
) -> np.ndarray:
    """The operand with which `product` gives inputs @ matrix + bias, for (..., k, n) matrices.

    k must fill whole words. Each column has its own scale, and the rounding of its weights
    cancels on (..., k) `typical` inputs, and over `taps` equal parts of k whose inputs are alike.
    The scales and the biases are the last two rows.
    """
    *stack, k, n = matrix.shape
    group = 4 // np.dtype(dot.weights).itemsize
    weights, scale = matrix, np.ones((*stack, 1, n), np.float32)
    if dot is not FLOATS:
        sizes = abs(matrix)
        # Rounding adds up to 1 to each weight, and a sum must fit 32 bits.
        room, top = 2**31 / (np.iinfo(dot.inputs).max + 1) - k, np.iinfo(dot.weights).max
        scale = np.maximum(sizes.max(-2) / (top - 0.1), sizes.sum(-2) / room)
        pairs = abs(matrix[..., ::2, :] + matrix[..., 1::2, :]).max(-2)
        scale = np.maximum(scale, pairs / (dot.largest_pair - 1.1)).clip(min=1e-30)[..., None, :]
        totals = np.rint((matrix / scale).reshape(*stack, taps, -1).cumsum(-2))
        weights = np.diff(totals, axis=-2, prepend=np.float32(0)).reshape(matrix.shape)
        typical = np.broadcast_to(np.float32(typical), (*stack, k))[..., None, :]
        bias = bias + (typical @ matrix - (typical - dot.offset) @ weights * scale)[..., 0, :]
    result = aligned_zeros((*stack, k // group + 2, whole_vectors(n), group), dot.weights)
    for i in range(group):
        result[..., :-2, :n, i] = weights[..., i::group, :]
    floats = result.view(np.float32)[..., :n, 0]
    floats[..., -2, :], floats[..., -1, :] = scale[..., 0, :], bias
    return result


class Product:
    """Emits product(inputs, offsets, matrix, out, the inputs' stride, out's, m, k, n), in words."""

    def __init__(self, module: Any, name: str, dot: Dot, processor: Processor) -> None:
        self.dot, self.lanes = dot, processor.vector_bytes // 4
        signature = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()] * 4 + [_INT] * 5)
        self.function = ir.Function(module, signature, name)
        self.inputs, self.offsets, self.matrix, self.out, *sizes = self.function.args
        self.inputs_row, self.out_row, m, self.k, self.n = sizes
        self.builder = builder = ir.IRBuilder(self.function.append_basic_block())
        start = _INT(0)
        # (rows, vectors) of a block, tried in this order on the columns that are left.
        for rows, vectors in (8, 3) if processor.registers == 32 else (4, 2), (8, 1):
            width = _INT(vectors * self.lanes)
            stop = builder.sub(self.n, builder.urem(builder.sub(self.n, start), width))
            with (
                cgutils.for_range_slice(builder, start, stop, width) as (left, _),
                cgutils.for_range_slice(builder, _INT(0), m, _INT(rows)) as (top, _),
            ):
                self.block(top, left, rows, vectors)
            start = stop
        builder.ret_void()

    def vectors(self, pointer: Any, row: Any, stride: Any, left: Any, count: int) -> list[Any]:
        """The addresses of adjacent vectors in a row."""
        first = self.builder.gep(pointer, [self.builder.add(self.builder.mul(row, stride), left)])
        return [self.builder.gep(first, [_INT(j * self.lanes)]) for j in range(count)]

    def block(self, top: Any, left: Any, height: int, count: int) -> None:
        builder, floats = self.builder, ir.VectorType(ir.FloatType(), self.lanes)
        vector = floats if self.dot is FLOATS else ir.VectorType(_WORD, self.lanes)

        def matrix_row(row: Any, kind: Any) -> list[Any]:
            addresses = self.vectors(self.matrix, row, self.n, left, count)
            return [emit_load(builder, address, kind) for address in addresses]

        rows = [builder.add(top, _INT(i)) for i in range(height)]
        starts = [builder.gep(self.inputs, [builder.mul(i, self.inputs_row)]) for i in rows]
        sums = [[cgutils.alloca_once(builder, vector) for _ in range(count)] for _ in rows]
        for total in chain(*sums):
            builder.store(vector(None), total)
        with cgutils.for_range(builder, self.k) as k:
            offset = builder.sext(builder.load(builder.gep(self.offsets, [k.index])), _INT)
            weights = matrix_row(k.index, vector)
            for start, totals in zip(starts, sums, strict=True):
                word = emit_load(builder, builder.gep(start, [offset]), vector.element)
                inputs = emit_splat(builder, word, self.lanes)
                for weight, total in zip(weights, totals, strict=True):
                    summed = self.dot.emit(builder, builder.load(total), inputs, weight)
                    builder.store(summed, total)
            body = builder.block
        emit_rolled_loop(builder, body)
        scales, biases = (matrix_row(builder.add(self.k, _INT(i)), floats) for i in range(2))
        for i, totals in zip(rows, sums, strict=True):
            targets = self.vectors(self.out, i, self.out_row, left, count)
            for total, scale, bias, target in zip(totals, scales, biases, targets, strict=True):
                value = builder.load(total)
                value = value if self.dot is FLOATS else builder.sitofp(value, floats)
                emit_store(
                    builder, target, emit_call(builder, "fmuladd", floats, value, scale, bias)
                )


def _dot_for(inputs: Any, matrices: Any) -> Dot | None:
    kinds = np.dtype(str(inputs.dtype)), np.dtype(str(matrices.dtype))
    return next((dot for dot in (*DOTS, FLOATS) if dot[:2] == kinds), None)


@operation(
    lambda inputs, i, m, offsets, matrices, j, out: _dot_for(inputs, matrices) and types.none
)
def product(call: Call) -> None:
    """product(inputs, index, m, offsets, matrices, which, out): out[:m] = rows @ matrices[which].

    The rows follow one another on the last axis but one of `inputs`, from `index` on. A row's
    words lie at the int32 `offsets` from its start, so it can be a patch of an image. The
    matrices are `packed`, and `out` is float32. m is rounded up to whole blocks of rows, for which
    both arrays must have room.
    """
    builder, dot = call.builder, _dot_for(call.types[0], call.types[4])
    assert dot
    name = f"fewatoms_product_{call.types[0].dtype}"
    if name not in builder.module.globals:
        function = Product(builder.module, name, dot, HOST).function
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
    inputs, offsets, matrices, out = (call.array(position) for position in (0, 3, 4, 6))
    _, rows, n, _ = matrices.shape
    strides = (each.strides[-2] for each in (inputs, out))
    pointers = call.element(), offsets.data, call.element(4), out.data
    builder.call(
        builder.module.globals[name],
        [
            *(builder.bitcast(pointer, _WORD.as_pointer()) for pointer in pointers),
            *(builder.udiv(stride, _INT(4)) for stride in strides),
            *(call.scalar(2), builder.sub(rows, _INT(2)), n),
        ],
    )


@operation(lambda array, index: Vector(array.dtype, LANES))
def load_narrow(call: Call) -> Any:
    """load_narrow(array, index): as many elements as a vector of float32 has."""
    return emit_load(call.builder, call.element(), call.result)


@operation(lambda vector: Vector(types.float32))
def widened(call: Call) -> Any:
    """widened(vector): signed integers as float32."""
    (value,) = call.values
    return value if call.types[0].is_float else call.builder.sitofp(value, call.result)


@operation(lambda vector, like: Vector(like.dtype, LANES))
def narrowed(call: Call) -> Any:
    """narrowed(vector, like): the nearest values of that array's dtype, to floats below 2**31."""
    builder, value = call.builder, call.values[0]
    if call.result_type.is_float:
        return value
    words, limits = ir.VectorType(_WORD, LANES), np.iinfo(str(call.result_type.dtype))
    value = emit_intrinsic(builder, f"llvm.lrint.v{LANES}i32.v{LANES}f32", words, value)
    for bound, limit in ("smax", limits.min), ("smin", limits.max):
        value = emit_call(builder, bound, words, value, words([limit] * LANES))
    return builder.trunc(value, call.result)
