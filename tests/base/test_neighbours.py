import numpy as np
import pytest

from fewatoms.base.neighbours import in_strips, over_ring


@pytest.mark.parametrize(
    "shape", [(1, 301, 257, 3), (70, 31, 33, 1), (2, 3, 40000, 1), (1, 1, 5, 1)]
)
def test_strips_give_what_the_whole_gives(shape):
    rng = np.random.default_rng(0)
    pixels, valid = rng.random(shape), rng.random(shape) > 0.2

    def judge(pixels, valid):
        return over_ring(np.maximum, np.where(valid, pixels, 0), 0)

    assert np.array_equal(in_strips(judge, pixels, valid), judge(pixels, valid))
