"""Matrix products of 8-bit or 16-bit integers.

A kernel that uses these is written once. The dtypes of its arrays choose the instructions, and
with float32 arrays nothing is rounded.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fewatoms.kernels.dot import FLOATS, Dot, best_dots
from fewatoms.kernels.matmul import emit_rolled_loop
from fewatoms.kernels.processor import HOST, Processor
from fewatoms.kernels.vector import (
    Call,
    aligned_zeros,
    emit_call,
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
    width = whole_vectors(n + -n % BLOCK_ROWS)
    result = aligned_zeros((*stack, k // group + 2, width, group), dot.weights)
    for i in range(group):
        result[..., :-2, :n, i] = weights[..., i::group, :]
    floats = result.view(np.float32)[..., :n, 0]
    floats[..., -2, :], floats[..., -1, :] = scale[..., 0, :], bias
    return result


class Product:
    """Emits product(inputs, offsets, matrix, out, a stride, out's stride, m, k, n), in words.

    `out` is (m, n). It is inputs @ matrix, and the stride is the inputs'. If `transposed`, the
    inputs and `out` are given as their transposes, and the stride is the matrix's.
    """

    def __init__(
        self, module: Any, name: str, dot: Dot, processor: Processor, transposed: bool = False
    ) -> None:
        self.dot, self.lanes, self.transposed = dot, processor.vector_bytes // 4, transposed
        signature = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()] * 4 + [_INT] * 5)
        self.function = ir.Function(module, signature, name)
        self.inputs, self.offsets, self.matrix, self.out, *sizes = self.function.args
        self.stride, self.out_row, m, self.k, self.n = sizes
        self.builder = builder = ir.IRBuilder(self.function.append_basic_block())
        start = _INT(0)
        # (rows, vectors) of a block, tried in this order on the columns that are left.
        blocks = [(8, 3), (8, 2)] if processor.registers == 32 else [(4, 2)]
        for rows, vectors in *blocks, (8, 1):
            width = _INT(vectors * self.lanes)
            stop = builder.sub(self.n, builder.urem(builder.sub(self.n, start), width))
            with (
                cgutils.for_range_slice(builder, start, stop, width) as (left, _),
                cgutils.for_range_slice(builder, _INT(0), m, _INT(rows)) as (top, _),
            ):
                self.block(top, left, rows, vectors)
            start = stop
        builder.ret_void()

    def at(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [_INT(offset) if type(offset) is int else offset])
        return pointer

    def operand(self, first: Any, step: Any, kind: Any) -> Callable[[int, int], Any]:
        """For row i and vector j of a block: the word `step` * i on, or without a step vector j.

        Each is loaded where it is first used, or the registers would not suffice.
        """
        builder = self.builder

        @cache
        def loaded(index: int) -> Any:
            if step is None:
                return emit_load(builder, self.at(first, index * self.lanes), kind)
            word = emit_load(builder, self.at(first, builder.mul(step, _INT(index))), kind.element)
            return emit_splat(builder, word, self.lanes)

        return lambda i, j: loaded(j if step is None else i)

    def block(self, top: Any, left: Any, height: int, count: int) -> None:
        builder, floats = self.builder, ir.VectorType(ir.FloatType(), self.lanes)
        vector = floats if self.dot is FLOATS else ir.VectorType(_WORD, self.lanes)
        if self.transposed:
            inputs_start, inputs_step = left, None
            matrix_row, matrix_start, matrix_step = self.stride, top, _INT(1)
        else:
            inputs_start, inputs_step = builder.mul(top, self.stride), self.stride
            matrix_row, matrix_start, matrix_step = self.n, left, None

        def in_matrix(row: Any, kind: Any) -> Callable[[int, int], Any]:
            first = self.at(self.matrix, matrix_start, builder.mul(row, matrix_row))
            return self.operand(first, matrix_step, kind)

        sums = {place: cgutils.alloca_once(builder, vector) for place in np.ndindex(height, count)}
        for total in sums.values():
            builder.store(vector(None), total)
        with cgutils.for_range(builder, self.k) as k:
            offset = builder.sext(builder.load(self.at(self.offsets, k.index)), _INT)
            inputs = self.operand(self.at(self.inputs, inputs_start, offset), inputs_step, vector)
            weights = in_matrix(k.index, vector)
            for place, total in sums.items():
                factors = inputs(*place), weights(*place)
                builder.store(self.dot.emit(builder, builder.load(total), *factors), total)
            body = builder.block
        emit_rolled_loop(builder, body)
        scales, biases = (in_matrix(builder.add(self.k, _INT(i)), floats) for i in range(2))
        first = self.at(self.out, left, builder.mul(top, self.out_row))
        for (i, j), total in sums.items():
            value = builder.load(total)
            value = value if self.dot is FLOATS else builder.sitofp(value, floats)
            value = emit_call(builder, "fmuladd", floats, value, scales(i, j), biases(i, j))
            target = self.at(first, builder.mul(self.out_row, _INT(i)), j * self.lanes)
            emit_store(builder, target, value)


def _dot_for(inputs: Any, matrices: Any) -> Dot | None:
    kinds = np.dtype(str(inputs.dtype)), np.dtype(str(matrices.dtype))
    return next((dot for dot in (*DOTS, FLOATS) if dot[:2] == kinds), None)


def _emit_product(call: Call, transposed: bool) -> None:
    builder, dot = call.builder, _dot_for(call.types[0], call.types[4])
    assert dot
    name = f"fewatoms_product_{call.types[0].dtype}_{transposed}"
    if name not in builder.module.globals:
        function = Product(builder.module, name, dot, HOST, transposed).function
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
    inputs, offsets, matrices, out = (call.array(position) for position in (0, 3, 4, 6))
    _, rows, n, _ = matrices.shape
    k, count = builder.sub(rows, _INT(2)), call.scalar(2)
    inputs_row, out_row = (builder.udiv(each.strides[-2], _INT(4)) for each in (inputs, out))
    if transposed:
        sizes = n, out_row, call.scalar(7), k, count
    else:
        sizes = inputs_row, out_row, count, k, n
    pointers = call.element(), offsets.data, call.element(4), out.data
    words = (builder.bitcast(pointer, _WORD.as_pointer()) for pointer in pointers)
    builder.call(builder.module.globals[name], [*words, *sizes])


def _none_if_known(inputs: Any, *others: Any) -> Any:
    return _dot_for(inputs, others[3]) and types.none


@operation(_none_if_known)
def product(call: Call) -> None:
    """product(inputs, index, m, offsets, matrices, which, out): out[:m] = rows @ matrices[which].

    The rows follow one another on the last axis but one of `inputs`, from `index` on. A row's
    words lie at the int32 `offsets` from its start. The matrices are `packed`, and `out` is
    float32. m is rounded up to whole blocks of rows, for which both arrays must have room.
    """
    _emit_product(call, transposed=False)


@operation(_none_if_known)
def column_product(call: Call) -> None:
    """column_product(inputs, index, m, offsets, matrices, which, out, n): `product`, transposed.

    out[:n, :m] = matrices[which].T @ columns. The m columns are whole vectors, and start at
    adjacent words from `index` on. Through its offsets, a column can be a patch of an image.
    n is rounded up to whole blocks of rows.
    """
    _emit_product(call, transposed=True)
