import numpy as np
import pytest

import fewatoms as fa
from fewatoms.denoising.tiling.bounds import Bounds
from tests.scenes import noisy, rms, scene, tile

DECADES = 10 ** ((scene() - 60) / 20) * noisy(np.ones((96, 112)), 0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sign_of_the_data_is_kept(sign):
    assert (sign * fa.denoise(sign * DECADES, 1000, threads=1) > 0).all()


def test_probabilities_stay_between_0_and_1():
    image = 1 / (1 + np.exp(noisy(scene() - 110, 3)))
    result = fa.denoise(image, 0.1, threads=1)
    assert result.min() >= 0 and result.max() <= 1


def test_each_band_has_its_own_bounds():
    result = fa.denoise(np.stack([DECADES, -DECADES]), 1000, axes="BYX", threads=1)
    assert (result[0] > 0).all() and (result[1] < 0).all()


def test_data_that_happens_to_be_positive_is_not_harmed():
    image = noisy(scene())
    image -= image.min()
    shifted = fa.denoise(image - 100, 10, threads=1) + 100
    assert rms(fa.denoise(image, 10, threads=1) - shifted) < 1e-3


def test_data_beyond_the_sample_takes_its_result_along():
    bounds, darker = Bounds.of([tile(scene())]), tile(noisy(np.full((40, 40), -50)))
    result = np.full_like(darker.pixels, -50)
    assert np.array_equal(bounds.clipped(result, darker), result)
    assert (bounds.clipped(result, tile(np.ones((40, 40)))) == 1).all()
