import numpy as np
import pytest

from fewatoms.kernels import vector as v
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.matmul import matmul, matmul_add

DTYPES = [np.float32, np.float64]


@kernel
def lanewise(a, b, out):
    for i in range(0, len(a), v.lanes(a)):
        x, y = v.load(a, i, len(a) - i), v.load(b, i, len(a) - i)
        x *= 2
        results = (
            v.fma(x, y, 1.5) - 3 / (1 + abs(y)),
            v.minimum(v.maximum(x, -y), 0.5),
            v.where((x > y) & ~(0 >= y), y, -1),  # noqa: SIM300
            v.splat(-1, a) * x,
        )
        for row in range(4):
            v.store(out, (row, i), results[row], len(a) - i)


@kernel
def summaries(a):
    x = v.load(a, 0)
    first = v.lowest_bit(v.bits(x == v.largest(x)))
    return v.total(x), v.largest(x), v.smallest(x), first, v.total(v.iota(a) * 2)


@kernel
def product_twice(a, b, out):
    matmul(a, b, out)
    matmul_add(a, b, out)


@pytest.mark.parametrize("dtype", DTYPES)
def test_lanes_follow_numpy_and_stop_at_the_count(dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 37)).astype(dtype)
    out = np.full((4, 40), 7, dtype)
    lanewise(a, b, out)
    x = 2 * a
    expected = [
        x * b + 1.5 - 3 / (1 + abs(b)),
        np.minimum(np.maximum(x, -b), 0.5),
        np.where((x > b) & (b > 0), b, -1),
        -x,
    ]
    np.testing.assert_allclose(out[:, :37], expected, atol=1e-5)
    assert (out[:, 37:] == 7).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(dtype):
    a = np.random.default_rng(1).standard_normal(v.whole_vectors(1, dtype)).astype(dtype)
    expected = a.sum(), a.max(), a.min(), a.argmax(), len(a) * (len(a) - 1)
    np.testing.assert_allclose(summaries(a), expected, atol=1e-5)


def test_aligned_zeros_start_on_a_cache_line():
    assert all(v.aligned_zeros((n, 3)).ctypes.data % 64 == 0 for n in range(1, 9))


@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul_takes_any_shape_and_writes_nowhere_else(dtype):
    rng = np.random.default_rng(2)
    for n in [*range(1, 164, 3), 256]:
        m, k = rng.integers(2, 20, 2)
        a = rng.standard_normal((k, 2 * m)).astype(dtype).T[::2]
        b = rng.standard_normal((k, n + 3)).astype(dtype)[:, :n]
        out = np.full((m + 1, n + 2), 7, dtype)
        product_twice(a, b, out[:m, :n])
        np.testing.assert_allclose(out[:m, :n], 2 * a @ b, atol=1e-4)
        assert (out[m] == 7).all() and (out[:, n:] == 7).all()
