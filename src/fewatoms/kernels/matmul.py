"""A matrix product for kernels, at the processor's peak for operands that fit in its L2 cache.

BLAS packs its operands on every call, too costly for small products. This reads them in
place: a block of the result stays in registers while k runs. It is written straight in LLVM
instructions, so it compiles in a moment. Each entry is summed in order of k, whatever its place.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fewatoms.kernels.vector import (
    REGISTERS,
    Call,
    Vector,
    emit_call,
    emit_first_lanes,
    emit_load,
    emit_splat,
    emit_store,
    operation,
)

# (rows, vectors) of a block, tried in this order on the columns that are left.
_BLOCKS = ((6, 4), (8, 3), (8, 2), (8, 1)) if REGISTERS == 32 else ((6, 2), (8, 1))
_INT = cgutils.intp_t


def emit_rolled_loop(builder: Any, body: Any) -> None:
    """Keep LLVM from unrolling the loop whose last block is `body`."""
    options = [builder.module.add_metadata(["llvm.loop.unroll.disable"])]
    loop = builder.module.add_metadata([body.parent.name + body.name, *options])
    loop.operands = (loop, *options)  # LLVM knows a loop's metadata by its self-reference
    body.terminator.set_metadata("llvm.loop", loop)


class _Product:
    """Emits the body of product(a, b, out, a's two strides, b's, out's, m, k, n, add)."""

    def __init__(self, function: Any, vector: Any) -> None:
        self.builder, self.vector = ir.IRBuilder(function.append_basic_block()), vector
        self.a, self.b, self.out, self.a_row, self.a_column, *rest = function.args
        self.b_row, self.out_row, self.m, self.k, self.n, self.add = rest

    def at(self, pointer: Any, index: Any, stride: Any) -> Any:
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def emit(self) -> None:
        builder, lanes = self.builder, self.vector.count
        start = _INT(0)
        for rows, vectors in _BLOCKS:
            width, left = _INT(vectors * lanes), builder.sub(self.n, start)
            panels = builder.udiv(left, width)
            if vectors == 4:  # narrow blocks are slow, so 6 vectors go as 3 + 3 and 5 as 3 + 2
                spare = builder.sub(builder.urem(builder.udiv(left, _INT(lanes)), _INT(4)), _INT(1))
                awkward = builder.icmp_unsigned("<", spare, _INT(2))
                panels = builder.sub(panels, builder.zext(awkward, _INT))
                panels = builder.select(builder.icmp_signed("<", panels, _INT(0)), _INT(0), panels)
            with cgutils.for_range(builder, panels) as panel:
                self.panel(builder.add(start, builder.mul(panel.index, width)), rows, vectors)
            start = builder.add(start, builder.mul(panels, width))
        with builder.if_then(builder.icmp_signed("<", start, self.n)):
            self.panel(start, 8, 1, emit_first_lanes(builder, builder.sub(self.n, start), lanes))
        builder.ret_void()

    def panel(self, column: Any, rows: int, vectors: int, mask: Any = None) -> None:
        builder = self.builder
        columns = [builder.add(column, _INT(j * self.vector.count)) for j in range(vectors)]
        last = builder.sub(self.m, _INT(1))
        with cgutils.for_range_slice(builder, _INT(0), self.m, _INT(rows)) as (top, _):
            # Rows past the end repeat the last one, which spares a second version of the block.
            wanted = [builder.add(top, _INT(i)) for i in range(rows)]
            kept = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
            self.block(kept, columns, mask)

    def block(self, rows: list[Any], columns: list[Any], mask: Any) -> None:
        builder, vector = self.builder, self.vector
        a_rows = [self.at(self.a, i, self.a_row) for i in rows]
        out_rows = [self.at(self.out, i, self.out_row) for i in rows]
        targets = [builder.gep(row, [j]) for row in out_rows for j in columns]
        sums = [cgutils.alloca_once(builder, vector) for _ in targets]
        for total in sums:
            builder.store(vector(None), total)
        with builder.if_then(self.add):
            for total, target in zip(sums, targets, strict=True):
                builder.store(emit_load(builder, target, vector, mask), total)
        with cgutils.for_range(builder, self.k) as k:
            b_row = self.at(self.b, k.index, self.b_row)
            bs = [emit_load(builder, builder.gep(b_row, [j]), vector, mask) for j in columns]
            for i, a_row in enumerate(a_rows):
                a = builder.load(self.at(a_row, k.index, self.a_column))
                a = emit_splat(builder, a, vector.count)
                for b, total in zip(bs, sums[i * len(bs) :], strict=False):
                    summed = emit_call(builder, "fmuladd", vector, a, b, builder.load(total))
                    builder.store(summed, total)
            body = builder.block
        emit_rolled_loop(builder, body)
        for total, target in zip(sums, targets, strict=True):
            emit_store(builder, target, builder.load(total), mask)


def _emit_product(call: Call, add: bool) -> None:
    builder, dtype = call.builder, call.types[2].dtype
    a, b, out = (call.array(position) for position in range(3))
    size = _INT(dtype.bitwidth // 8)
    a_strides, b_strides, out_strides = (
        [builder.sdiv(stride, size) for stride in array.strides] for array in (a, b, out)
    )
    (m, n), k = out.shape, a.shape[1]
    values = [a.data, b.data, out.data, *a_strides, b_strides[0], out_strides[0], m, k, n]
    values.append(cgutils.bool_t(add))
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"fewatoms_matmul_{dtype}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        _Product(function, call.context.get_value_type(Vector(dtype))).emit()
    builder.call(function, values)


def _three_matrices(*arrays: Any) -> Any:
    alike = {(array.dtype, array.ndim) for array in arrays} == {(arrays[0].dtype, 2)}
    return types.none if alike and len(arrays) == 3 else None


@operation(_three_matrices)
def matmul(call: Call) -> None:
    """matmul(a, b, out): out = a @ b, all float32 or all float64.

    `a` may have any strides; the rows of `b` and `out` must be contiguous. m and n are taken from
    `out` and k from `a`, so the operands may be larger than needed. It is fastest when n is a
    multiple of the lane count and `b` comes from `aligned_zeros`.
    """
    _emit_product(call, add=False)


@operation(_three_matrices)
def matmul_add(call: Call) -> None:
    """matmul_add(a, b, out): out += a @ b, on the terms of `matmul`."""
    _emit_product(call, add=True)


@operation(lambda array, index, rows, columns, stride=None: types.Array(array.dtype, 2, "A"))
def matrix_at(call: Call) -> Any:
    """matrix_at(array, index, rows, columns[, stride]): a view that starts at that element.

    Its rows lie `stride` elements apart (by default, `columns`) and may overlap. It costs less
    than a slice to make and to compile, but does not keep the array alive.
    """
    size = _INT(call.types[0].dtype.bitwidth // 8)
    builder, model = call.builder, call.context.data_model_manager[call.result_type]
    rows, columns = call.scalar(2), call.scalar(3)
    stride = builder.mul(call.scalar(len(call.values) - 1), size)
    fields = {
        "data": call.element(),
        "shape": cgutils.pack_array(builder, [rows, columns]),
        "strides": cgutils.pack_array(builder, [stride, size]),
        "nitems": builder.mul(rows, columns),
        "itemsize": size,
    }
    view = call.result(None)
    for name, value in fields.items():
        view = model.set(builder, view, value, name)
    return view
