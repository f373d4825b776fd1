import numpy as np
import pytest
from scipy.ndimage import minimum_filter

from fewatoms.base.neighbours import over_square


@pytest.mark.parametrize("radius", range(7))
def test_a_minimum_over_a_square(radius):
    x = np.random.default_rng(0).normal(size=(2, 9, 20, 3))
    expected = minimum_filter(x, 2 * radius + 1, mode="constant", cval=np.inf, axes=(1, 2))
    np.testing.assert_array_equal(over_square(np.minimum, x, radius, np.inf), expected)
