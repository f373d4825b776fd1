"""Complex numbers in vectors and panels: neighbouring lanes hold a real and an imaginary part."""

from typing import Any

from llvmlite import ir
from numba import types

from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.vector import Call, emit_call, fma, operation


def _shuffle(call: Call, first: Any, second: Any, places: list[int]) -> Any:
    order = ir.VectorType(ir.IntType(32), len(places))(places)
    return call.builder.shuffle_vector(first, second, order)


@operation(lambda vector: vector)
def swapped(call: Call) -> Any:
    """swapped(vector): with the two parts of each number exchanged."""
    (vector,) = call.values
    return _shuffle(call, vector, vector, [lane ^ 1 for lane in range(vector.type.count)])


@operation(lambda vector: vector)
def times_i(call: Call) -> Any:
    """times_i(vector): each number multiplied by the imaginary unit."""
    (vector,), count = call.values, call.result.count
    places = [lane - 1 if lane % 2 else count + lane + 1 for lane in range(count)]
    return _shuffle(call, vector, call.builder.fneg(vector), places)


@operation(lambda vector: vector)
def root(call: Call) -> Any:
    """root(vector): square roots, as of the numbers' squared sizes."""
    return emit_call(call.builder, "sqrt", call.result, *call.values)


@operation(lambda value: types.boolean)
def is_complex(call: Call) -> Any:
    """is_complex(array or number). A constant, so the other branch costs nothing."""
    kind = call.types[0]
    return call.result(isinstance(getattr(kind, "dtype", kind), types.Complex))


@helper
def plus_times(vector: Any, number: Any, other: Any) -> Any:
    """vector + number * other, for a real or a complex number."""
    vector = fma(number.real, other, vector)
    return fma(number.imag, times_i(other), vector) if is_complex(number) else vector
