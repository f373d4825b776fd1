import numpy as np
import pytest

from fewatoms.kernels import fours
from fewatoms.kernels.fours import load_four, store_four, zero_fours
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.narrow import DOTS
from fewatoms.kernels.vector import LANES, load


@kernel
def narrow(values, stored):
    store_four(stored, 1, 3, fours.narrowed(load_four(values, 0, 0), stored))


@kernel
def widen(stored, out):
    store_four(out, 0, 0, fours.widened(load_four(stored, 1, 3)))


@pytest.mark.parametrize("dot", DOTS, ids=["bytes", "shorts"])
def test_narrowing_rounds_saturates_and_joins_each_columns_features(dot):
    values = np.random.default_rng(0).uniform(-50, 300, (1, 4, LANES)).astype(np.float32)
    values[0, :, 1] = -1e9, -40000, 40000, 1e9
    stored, expected = zero_fours((2,), LANES + 3, dot.inputs), values[0]
    if stored.dtype != np.float32:
        expected = expected.round().clip(np.iinfo(dot.inputs).min, np.iinfo(dot.inputs).max)
    narrow(values, stored)
    columns = stored[1].reshape(stored.itemsize, LANES + 3, -1).swapaxes(0, 1).reshape(-1, 4)
    np.testing.assert_array_equal(columns[3:].T, expected)
    assert not columns[:3].any()
    if stored.dtype != np.uint8:
        widen(stored, values)
        np.testing.assert_array_equal(values[0], expected)


@kernel
def look_up(table, rows, out):
    store_four(out, 0, 0, fours.looked_up(table, (0, 2), load(rows, 0)))


@pytest.mark.parametrize("width", [8, 24])
def test_each_column_gets_the_values_of_its_row(width):
    table, out = np.arange(70, dtype=np.float32).reshape(10, 7), zero_fours((1,), LANES)
    for shift in range(width):
        rows = 2 + (shift + np.arange(LANES, dtype=np.int32)) // width
        look_up(table, rows, out)
        np.testing.assert_array_equal(out[0].T, table[rows, 2:6])
