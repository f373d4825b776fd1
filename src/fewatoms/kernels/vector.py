"""One SIMD register as a Numba value, for loops that the compiler would vectorise badly.

Inside a kernel, vectors take `+ - * /`, `abs` (floats only), comparisons (which give masks) and,
for masks and signed integers, `& | ^ ~`. A scalar operand is converted to the vector's type and
repeated. The width is the host's, so step by `lanes(array)`. Nothing checks bounds, and negative
indices do not wrap.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from fewatoms.kernels.processor import HOST

BYTES, REGISTERS = HOST.vector_bytes, HOST.registers
LANES = BYTES // 4
"""Lanes of float32."""

_I32 = ir.IntType(32)
CACHE_LINE = 64


def whole_vectors(length: int, dtype: DTypeLike = np.float32) -> int:
    """`length` rounded up to a multiple of the lane count."""
    return length + -length % (BYTES // np.dtype(dtype).itemsize)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    memory = allocate(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. NumPy's do not, so that wide loads would straddle two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """The same, uninitialised."""
    return _aligned(np.empty, shape, dtype)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


# What follows emits LLVM instructions. `matmul` builds on the public ones.


def emit_intrinsic(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def emit_call(builder: Any, name: str, result: Any, *values: Any, overload: Any = None) -> Any:
    """Call llvm.NAME, in its version for the type `overload` (by default, the result's)."""
    vector = overload or result
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return emit_intrinsic(builder, name, result, *values)


def emit_splat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_I32, count)(None))


def emit_first_lanes(builder: Any, length: Any, count: int) -> Any:
    """A mask of the lanes below `length`."""
    limit = emit_splat(builder, builder.trunc(length, _I32), count)
    return builder.icmp_signed("<", limit.type(list(range(count))), limit)


def emit_load(builder: Any, pointer: Any, vector: Any, mask: Any = None) -> Any:
    pointer = builder.bitcast(pointer, vector.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    return emit_call(builder, "masked.load", vector, pointer, _I32(1), mask, vector(None))


def emit_store(builder: Any, pointer: Any, value: Any, mask: Any = None) -> None:
    pointer = builder.bitcast(pointer, value.type.as_pointer())
    if mask is None:
        builder.store(value, pointer, align=1)
    else:
        arguments = value, pointer, _I32(1), mask
        emit_call(builder, "masked.store", ir.VoidType(), *arguments, overload=value.type)


class ArrayValue(NamedTuple):
    data: Any
    shape: list[Any]
    strides: list[Any]


class Call:
    """One use of an operation, while it is being compiled."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result_type = signature.args, signature.return_type
        self.result = context.get_value_type(self.result_type)

    def scalar(self, position: int, dtype: Any = types.intp) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], dtype)

    def array(self, position: int) -> ArrayValue:
        """Numba's own accessor copies the array's record, which makes kernels slow to compile."""
        model, builder = self.context.data_model_manager[self.types[position]], self.builder
        data, *tuples = (model.get(builder, self.values[position], f) for f in ArrayValue._fields)
        return ArrayValue(data, *(cgutils.unpack_tuple(builder, each) for each in tuples))

    def vectors(self, start: int = 0) -> list[Any]:
        """The arguments from `start` on, with scalars made like the vector among them."""
        vector = _vector_among(*self.types[start:])
        return [
            self.values[position]
            if isinstance(self.types[position], Vector)
            else emit_splat(self.builder, self.scalar(position, vector.dtype), vector.count)
            for position in range(start, len(self.values))
        ]

    def element(self, position: int = 0) -> Any:
        """The address of that array argument at the index or tuple of indices that follows it."""
        context, builder = self.context, self.builder
        array, kind = self.types[position : position + 2]
        if isinstance(kind, types.Tuple | types.UniTuple):
            values = cgutils.unpack_tuple(builder, self.values[position + 1])
            parts = zip(values, kind.types, strict=True)
            index = [context.cast(builder, part, of, types.intp) for part, of in parts]
        else:
            index = [self.scalar(position + 1)]
        data, _, strides = self.array(position)
        if array.layout == "C":
            strides[-1] = cgutils.intp_t(array.dtype.bitwidth // 8)
        offset = reduce(builder.add, map(builder.mul, index, strides))
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])
        return builder.bitcast(address, data.type)

    def first_lanes(self, position: int, count: int) -> Any:
        if position >= len(self.values):
            return None
        return emit_first_lanes(self.builder, self.scalar(position), count)


Emitter = Callable[[Call], Any]
_POSITIONAL = Signature([Parameter(n, Parameter.POSITIONAL_ONLY, default=None) for n in "abcdefgh"])
"""For `*arguments`, Numba would pass one tuple."""


def _register(key: Any, result: Callable[..., Any], emit: Emitter, *patterns: tuple) -> None:
    # Numba's `overload` would compile a function for every operator and type, which is slow.
    def typer(*arguments: Any) -> Any:
        return result(*map(types.unliteral, arguments))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Call(context, builder, signature, values))
        return context.get_dummy_value() if value is None else value

    typer.__signature__ = _POSITIONAL  # type: ignore[attr-defined]
    type_callable(key)(lambda _: typer)
    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)


def operation(result: Callable[..., Any]) -> Callable[[Emitter], Any]:
    """Make an emitter callable in kernels. `result` maps argument types to the result's type."""

    def register(emit: Emitter) -> Emitter:
        _register(emit, result, emit, (types.VarArg(types.Any),))
        return emit

    return register


def _vector_among(*kinds: Any) -> Any:
    """The one type of vector among these, if the rest are scalars."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return others.pop() if [type(kind) for kind in others] == [Vector] else None


def _mask_for(*kinds: Any) -> Any:
    vector = _vector_among(*kinds)
    return None if vector is None else Vector(types.boolean, vector.count)


def _lane_of(vector: Vector) -> Any:
    return vector.dtype


def _compare(call: Call, relation: str, a: Any, b: Any) -> Any:
    if not _vector_among(*call.types).is_float:
        return call.builder.icmp_signed(relation, a, b)
    compare = call.builder.fcmp_unordered if relation == "!=" else call.builder.fcmp_ordered
    return compare(relation, a, b)


def _binary(name: str, result: Callable[..., Any], emit: Emitter) -> None:
    patterns = (Vector, types.Any), (types.Number, Vector)
    for key in {getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__", None)} - {None}:
        _register(key, result, emit, *patterns)


def _arithmetic(on_floats: str, on_integers: str) -> Emitter:
    def emit(call: Call) -> Any:
        name = on_floats if _vector_among(*call.types).is_float else on_integers
        return getattr(call.builder, name)(*call.vectors())

    return emit


def _comparison(relation: str) -> Emitter:
    return lambda call: _compare(call, relation, *call.vectors())


for _name in ("add", "sub", "mul"):
    _binary(_name, _vector_among, _arithmetic(f"f{_name}", _name))
for _name, _code in {"and": "and_", "or": "or_", "xor": "xor"}.items():
    _binary(_name, _vector_among, _arithmetic(_code, _code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(_name, _mask_for, _comparison(_code))
_binary("truediv", _vector_among, _arithmetic("fdiv", "sdiv"))
_register(operator.neg, _vector_among, _arithmetic("fneg", "neg"), (Vector,))
_register(operator.invert, _vector_among, _arithmetic("not_", "not_"), (Vector,))
_register(
    abs, _vector_among, lambda c: emit_call(c.builder, "fabs", c.result, *c.values), (Vector,)
)


@operation(lambda array: types.intp)
def lanes(call: Call) -> Any:
    """lanes(array): how many of its elements a vector holds. A constant."""
    return call.result(Vector(call.types[0].dtype).count)


@operation(lambda array, index, count=None: Vector(array.dtype))
def load(call: Call) -> Any:
    """load(array, index[, count]): adjacent elements from there on; zeros after `count`."""
    mask = call.first_lanes(2, call.result.count)
    return emit_load(call.builder, call.element(), call.result, mask)


@operation(lambda array, index, v, count=None: types.none if v.dtype == array.dtype else None)
def store(call: Call) -> None:
    """store(array, index, vector[, count]): write all the lanes, or the first `count`."""
    value = call.values[2]
    emit_store(call.builder, call.element(), value, call.first_lanes(3, value.type.count))


@operation(lambda array, index: types.none)
def prefetch(call: Call) -> None:
    """prefetch(array, index): start to bring that element into the cache. Any index will do."""
    address = call.builder.bitcast(call.element(), cgutils.voidptr_t)
    values = address, _I32(0), _I32(3), _I32(1)  # to read, keep, and as data
    emit_intrinsic(call.builder, "llvm.prefetch.p0", ir.VoidType(), *values)


@operation(lambda value, like=None: Vector(value if like is None else like.dtype))
def splat(call: Call) -> Any:
    """splat(value[, like]): the value in every lane, as the dtype of the array or vector `like`."""
    dtype = getattr(call.types[-1], "dtype", call.types[0])
    return emit_splat(call.builder, call.scalar(0, dtype), call.result.count)


@operation(_vector_among)
def fma(call: Call) -> Any:
    """fma(a, b, c): a * b + c."""
    return emit_call(call.builder, "fmuladd", call.result, *call.vectors())


@operation(_vector_among)
def sqrt(call: Call) -> Any:
    """sqrt(vector), of floats."""
    return emit_call(call.builder, "sqrt", call.result, *call.values)


@operation(_vector_among)
def minimum(call: Call) -> Any:
    """minimum(a, b), lane by lane; b where either is NaN."""
    a, b = call.vectors()
    return call.builder.select(_compare(call, "<", a, b), a, b)


@operation(_vector_among)
def maximum(call: Call) -> Any:
    """maximum(a, b), lane by lane; b where either is NaN."""
    a, b = call.vectors()
    return call.builder.select(_compare(call, ">", a, b), a, b)


@operation(lambda mask, a, b: _vector_among(a, b))
def where(call: Call) -> Any:
    """where(mask, a, b). One of a and b may be a scalar."""
    return call.builder.select(call.values[0], *call.vectors(1))


def _reduce(call: Call, on_floats: str, on_integers: str, *start: Any) -> Any:
    (vector,), floats = call.values, call.types[0].is_float
    name, start = (on_floats, start) if floats else (on_integers, ())
    name = f"vector.reduce.{name}"
    result = emit_call(call.builder, name, call.result, *start, vector, overload=vector.type)
    if floats:
        result.fastmath.update({"reassoc", "nsz"} if start else {"nnan", "nsz"})
    return result


@operation(_lane_of)
def total(call: Call) -> Any:
    """total(vector): the sum of the lanes."""
    return _reduce(call, "fadd", "add", call.result(0))


@operation(_lane_of)
def largest(call: Call) -> Any:
    """largest(vector), which must hold no NaN."""
    return _reduce(call, "fmax", "smax")


@operation(_lane_of)
def smallest(call: Call) -> Any:
    """smallest(vector), which must hold no NaN."""
    return _reduce(call, "fmin", "smin")


@operation(lambda mask: types.intp)
def bits(call: Call) -> Any:
    """bits(mask): an integer with bit i set where lane i is true."""
    packed = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].count))
    return call.builder.zext(packed, call.result)


@operation(lambda number: types.intp)
def lowest_bit(call: Call) -> Any:
    """lowest_bit(number): where its first set bit is, and so the first true lane of `bits`."""
    return call.builder.cttz(call.scalar(0), cgutils.false_bit)


@operation(lambda like: Vector(from_dtype(np.dtype(f"int{like.dtype.bitwidth}"))))
def iota(call: Call) -> Any:
    """iota(like): 0, 1, 2, ... as integers of the width of the array or vector `like`."""
    return call.result(list(range(call.result.count)))
