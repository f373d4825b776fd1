from dataclasses import replace

import numpy as np
import pytest

from fewatoms.base.tile import Tile
from fewatoms.noise.statistics import neighbour_pairs, quantiles, robust_sigma, rounding_step


def test_pairs_are_neighbours_that_are_data():
    ramp = np.arange(2 * 90 * 80 * 3, dtype=np.float32).reshape(2, 90, 80, 3)
    valid = ramp % 11 > 0
    left, right = neighbour_pairs([replace(Tile.whole(ramp), valid=valid)] * 2, 4000)
    assert 1000 < len(left) < 5000
    assert (right - left == 3).all()
    assert (left % 11 > 0).all() & (right % 11 > 0).all()


def test_the_robust_sigma_ignores_rounding_and_outliers():
    values = np.random.default_rng(0).normal(0, 3, 20000).round()
    values[::100] = 1e30
    assert robust_sigma(values) == pytest.approx(3, rel=0.03)
    assert robust_sigma(values[:0]) == 0


def test_the_rounding_step():
    assert rounding_step(np.array([48, 0, 16, 16, 160])) == 16
    assert rounding_step(np.ones(5)) == 0


def test_quantiles_are_numpys():
    shares = 0, 0.005, 0.5, 0.77, 1
    for shape in (1,), (2,), (7, 12):
        values = np.random.default_rng(0).normal(size=shape)
        np.testing.assert_allclose(quantiles(values, *shares), np.quantile(values, shares))
