import ctypes
from dataclasses import replace

import numpy as np
import pytest
from llvmlite import binding, ir

from fewatoms.kernels.dot import FLOATS, best_dots, emit_halved
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.narrow import DOTS, Product, column_product, packed, product
from fewatoms.kernels.processor import HOST, Processor
from fewatoms.kernels.vector import LANES

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = "+ssse3,+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512vl"
ROUTES = {
    "sse2": (Processor(X86, "x86-64", "+sse2"), "mulps", "mulps"),
    "ssse3": (Processor(X86, "x86-64", "+ssse3"), "pmaddubsw", "pmaddwd"),
    "avx2": (Processor(X86, "x86-64", AVX2), "vpmaddubsw", "vpmaddwd"),
    "avx-vnni": (Processor(X86, "x86-64", f"{AVX2},+avxvnni"), "vpdpbusd", "vpdpwssd"),
    "avx512": (Processor(X86, "x86-64", AVX512), "vpmaddubsw", "vpmaddwd"),
    "avx512-vnni": (Processor(X86, "x86-64", f"{AVX512},+avx512vnni"), "vpdpbusd", "vpdpwssd"),
    "cortex-a72": (Processor(ARM, "cortex-a72", "+neon"), "fmla", "fmla"),
    "neoverse-n1": (Processor(ARM, "neoverse-n1", "+neon"), "sdot", "fmla"),
    "apple-m1": (Processor("arm64-apple-darwin", "apple-m1", ""), "sdot", "fmla"),
}


def route(name):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        binding.Target.from_triple(ROUTES[name][0].triple)
    except RuntimeError:
        pytest.skip("this llvmlite was built without that target")
    return ROUTES[name]


def source(dot, processor):
    module = ir.Module()
    Product(module, "product", dot, processor)
    Product(module, "transposed", dot, processor, transposed=True)
    return str(module)


def word_columns(inputs):
    """(m, k) inputs as (words, m) of 32 bits."""
    return inputs.view(np.int32).T.copy()


def operands(dot, m, k, n):
    """Half of the rows and columns are the worst case for a sum that can overflow."""
    rng = np.random.default_rng(0)
    low, high = (0, 255) if dot.inputs == np.uint8 else (-32768, 32767)
    inputs = rng.integers(low, high + 1, (m, k)).astype(dot.inputs)
    matrix = rng.normal(size=(k, n)).astype(np.float32)
    inputs[::4], inputs[1::4], matrix[:, ::4], matrix[:, 1::4] = low, high, 3, -0.1
    matrix[::2, 2], matrix[1::2, 2], inputs[2, ::2], inputs[2, 1::2] = 1, -1, high, low
    return inputs, matrix, rng.normal(size=n).astype(np.float32)


def assert_is_product(out, inputs, matrix, bias):
    error = abs(out - (inputs.astype(float) @ matrix + bias))
    share = {np.uint8: 1e-2, np.int16: 1e-3, np.float32: 1e-6}[inputs.dtype.type]
    assert (error <= share * abs(inputs.astype(float)).max() * abs(matrix).sum(0)).all()


@pytest.mark.parametrize("name", ROUTES)
def test_each_processor_gets_its_best_instruction(name):
    processor, *instructions = route(name)
    for dot, instruction in zip(best_dots(processor), instructions, strict=True):
        assert instruction in processor.assembly(source(dot, processor))


@pytest.mark.parametrize("name", ROUTES)
def test_each_processor_saturates_in_one_instruction(name):
    processor = route(name)[0]
    words, module = ir.VectorType(ir.IntType(32), processor.vector_bytes // 4), ir.Module()
    bytes_ = ir.VectorType(ir.IntType(8), processor.vector_bytes)
    function = ir.Function(module, ir.FunctionType(bytes_, [words] * 4), "narrow")
    builder, (a, b, c, d) = ir.IRBuilder(function.append_basic_block()), function.args
    shorts = emit_halved(builder, processor, a, b), emit_halved(builder, processor, c, d)
    builder.ret(emit_halved(builder, processor, *shorts))
    assert ("sqxtun" if processor.is_arm else "packuswb") in processor.assembly(str(module))


@pytest.mark.parametrize("name", ROUTES)
def test_each_route_that_this_processor_can_run(name):
    processor = route(name)[0]
    needed = [feature[1:] for feature in processor.features.split(",") if feature]
    if processor.is_arm != HOST.is_arm or not all(map(HOST.has, needed)):
        pytest.skip("this processor cannot run it")
    if processor.has_arm_dot_product and not HOST.has_arm_dot_product:
        pytest.skip("this processor cannot run it")
    processor = replace(processor, triple=HOST.triple)
    for dot in set(best_dots(processor)):
        target = binding.Target.from_triple(processor.triple)
        machine = target.create_target_machine(processor.name, processor.features, jit=True)
        engine = binding.create_mcjit_compiler(
            binding.parse_assembly(source(dot, processor)), machine
        )
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_ssize_t] * 5)
        inputs, matrix, bias = operands(dot, 16, 108, 80)
        words, operand = inputs.strides[0] // 4, packed(dot, matrix, bias)
        offsets, out = np.arange(words, dtype=np.int32), np.empty((16, 80), np.float32)
        pointers = (each.ctypes.data for each in (inputs, offsets, operand, out))
        signature(engine.get_function_address("product"))(*pointers, words, 80, 16, words, 80)
        assert_is_product(out, inputs, matrix, bias)

        inputs, matrix, bias = operands(dot, 80, 108, 16)
        arrays = word_columns(inputs), 80 * offsets, packed(dot, matrix, bias), out
        pointers = (each.ctypes.data for each in arrays)
        signature(engine.get_function_address("transposed"))(*pointers, 16, 80, 16, words, 80)
        assert_is_product(out.T, inputs, matrix, bias)


@kernel
def multiply(inputs, first, offsets, matrices, out):
    product(inputs, first, len(out), offsets, matrices, 1, out)


@pytest.mark.parametrize("dot", [*DOTS, FLOATS], ids=["bytes", "shorts", "floats"])
def test_a_product_gathers_its_rows_words(dot):
    inputs, matrix, bias = operands(dot, 11, 24, 70)
    matrices = packed(dot, np.stack([0 * matrix, matrix]), bias)
    words = inputs.strides[0] // 4
    # The second half of a row, and the first half of the next.
    offsets = np.arange(words, dtype=np.int32) + words // 2
    out = np.empty((8, matrices.shape[2]), np.float32)
    multiply(inputs, 2, offsets, matrices, out)
    assert_is_product(out[:, :70], inputs.ravel()[60:252].reshape(8, 24), matrix, bias)


@kernel
def multiply_columns(inputs, first, offsets, matrices, out):
    column_product(inputs, (0, first), out.shape[1], offsets, matrices, 1, out, len(out))


@pytest.mark.parametrize("vectors", [1, 2, 3, 4])
@pytest.mark.parametrize("dot", [*DOTS, FLOATS], ids=["bytes", "shorts", "floats"])
def test_a_product_of_columns_gathers_their_words(dot, vectors):
    inputs, matrix, bias = operands(dot, vectors * LANES + 3, 24, 21)
    columns = word_columns(inputs)[::-1].copy()
    offsets = len(inputs) * np.arange(len(columns), dtype=np.int32)[::-1]
    matrices = packed(dot, np.stack([0 * matrix, matrix]), bias)
    out, first = np.empty((24, vectors * LANES), np.float32), 12 // inputs.itemsize
    multiply_columns(columns.view(dot.inputs), first, offsets, matrices, out)
    assert_is_product(out[:21].T, inputs[3:], matrix, bias)
