"""Four features of adjacent columns as one value, in the layout that `column_product` reads.

A four is a panel: a vector for each feature, with a lane for each column. Narrowed, the features
of a column share words: one word of bytes, or two of shorts. An array of fours is therefore
(..., fours, words, columns * features in a word).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike

from fewatoms.kernels.dot import emit_halved
from fewatoms.kernels.processor import HOST
from fewatoms.kernels.vector import (
    LANES,
    Call,
    Vector,
    aligned_zeros,
    emit_intrinsic,
    emit_load,
    emit_splat,
    emit_store,
    operation,
)

_WORD = ir.IntType(32)
_COUNT = 4 * LANES


def zero_fours(shape: tuple[int, ...], columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An array with this shape of fours in each of so many columns."""
    words = np.dtype(dtype).itemsize
    return aligned_zeros((*shape, words, columns * 4 // words), dtype)


def _four_like(array: Any, *_: Any) -> Vector:
    return Vector(array.dtype, _COUNT)


def _shuffled(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_WORD, len(places))(list(places)))


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        places = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_shuffled(builder, first, second, places) for first, second in pairs]
    return parts[0]


def _split(builder: Any, whole: Any, count: int) -> list[Any]:
    length = whole.type.count // count
    return [
        _shuffled(builder, whole, whole, range(i * length, (i + 1) * length)) for i in range(count)
    ]


def _offset(builder: Any, pointer: Any, size: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [size])


def _words(call: Call) -> list[Any]:
    """The addresses of the words of (array, index, column)."""
    builder, stride = call.builder, call.array(0).strides[-2]
    found = [_offset(builder, call.element(), builder.shl(call.scalar(2), stride.type(2)))]
    for _ in range(1, call.types[0].dtype.bitwidth // 8):
        found.append(_offset(builder, found[-1], stride))
    return found


@operation(_four_like)
def load_four(call: Call) -> Any:
    """load_four(array, index, column): that four, of this column and the next ones."""
    addresses = _words(call)
    kind = ir.VectorType(call.result.element, _COUNT // len(addresses))
    return _joined(call.builder, [emit_load(call.builder, address, kind) for address in addresses])


@operation(lambda array, index, column, four: types.none if four == _four_like(array) else None)
def store_four(call: Call) -> None:
    """store_four(array, index, column, four)."""
    addresses = _words(call)
    parts = _split(call.builder, call.values[3], len(addresses))
    for address, part in zip(addresses, parts, strict=True):
        emit_store(call.builder, address, part)


@operation(_four_like)
def per_column(call: Call) -> Any:
    """per_column(vector): the same for all four features."""
    return _joined(call.builder, 4 * list(call.values))


def _splats(builder: Any, address: Any) -> list[Any]:
    floats = builder.bitcast(address, ir.FloatType().as_pointer())
    values = (builder.load(builder.gep(floats, [_WORD(i)])) for i in range(4))
    return [emit_splat(builder, value, LANES) for value in values]


@operation(_four_like)
def per_feature(call: Call) -> Any:
    """per_feature(floats, index): the four values from there on, the same for all columns."""
    return _joined(call.builder, _splats(call.builder, call.element()))


@operation(_four_like)
def looked_up(call: Call) -> Any:
    """looked_up(floats, index, rows): `per_feature`, with each column so many rows further down.

    `rows` is a vector of int32. It must not fall, and each value in it must be that of its first,
    middle or last lane.
    """
    builder, rows, stride = call.builder, call.values[2], call.array(0).strides[-2]
    first, *others = (builder.extract_element(rows, _WORD(i)) for i in (0, LANES // 2, LANES - 1))

    def in_row(row: Any) -> Any:
        size = builder.mul(builder.sext(row, stride.type), stride)
        return _splats(builder, _offset(builder, call.element(), size))

    found = in_row(first)
    results = [cgutils.alloca_once_value(builder, value) for value in found]
    with builder.if_then(builder.icmp_signed("!=", first, others[-1])):
        for row in others:
            mask = builder.icmp_signed("==", rows, emit_splat(builder, row, LANES))
            for value, result in zip(in_row(row), results, strict=True):
                builder.store(builder.select(mask, value, builder.load(result)), result)
    return _joined(builder, [builder.load(result) for result in results])


@operation(lambda four: Vector(types.float32, _COUNT))
def widened(call: Call) -> Any:
    """widened(four): shorts as float32."""
    builder, (four,), words = call.builder, call.values, ir.VectorType(_WORD, LANES)
    if call.types[0].is_float:
        return four
    halves, half = [], words([16] * LANES)
    for part in _split(builder, four, 2):
        pair = builder.bitcast(part, words)
        halves += [builder.ashr(builder.shl(pair, half), half), builder.ashr(pair, half)]
    return builder.sitofp(_joined(builder, halves), call.result)


@operation(lambda four, like: _four_like(like))
def narrowed(call: Call) -> Any:
    """narrowed(four, like): the nearest values of that array's dtype, to floats below 2**31."""
    builder, four = call.builder, call.values[0]
    if call.result_type.is_float:
        return four
    kind, bits = ir.VectorType(_WORD, LANES), call.result.element.width
    name, group = f"llvm.lrint.v{LANES}i32.v{LANES}f32", 32 // bits
    a, b, c, d = (emit_intrinsic(builder, name, kind, part) for part in _split(builder, four, 4))
    words = [emit_halved(builder, HOST, a, b), emit_halved(builder, HOST, c, d)]
    if bits == 8:
        words = [emit_halved(builder, HOST, *words)]
    order = np.arange(group * LANES).reshape(-1, group, 4).swapaxes(1, 2).ravel().tolist()
    return _joined(builder, [_shuffled(builder, word, word, order) for word in words])
