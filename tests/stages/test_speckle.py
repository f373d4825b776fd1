from dataclasses import replace

import numpy as np
import pytest
import torch

import fewatoms as fa
from fewatoms.base.tile import Unchanged
from fewatoms.stages.speckle import Symmetrise
from tests import peers, phantoms
from tests.scenes import tile
from tests.stages.test_faint import Blur


def denoise(image, **options):
    return fa.denoise(image, keep_faint=True, threads=1, **options)


@pytest.mark.parametrize(("looks", "width"), [(1, 0), (1, 0.7), (4.4, 0), (4, 0.7)])
def test_with_no_options_radar_is_better_than_with_lee(looks, width):
    noisy, truth, targets = phantoms.radar(1, 160, looks, width)
    result, lee = denoise(noisy), peers.lee(noisy, looks)
    assert peers.equivalent_looks(result, noisy) > 2 * peers.equivalent_looks(lee, noisy)
    assert np.log(result / truth).std() < 0.75 * np.log(lee / truth).std()
    assert np.median(result[targets] / noisy[targets]) > 0.95
    assert abs(peers.scene_in_ratio(noisy, result)) < 0.1


@pytest.mark.parametrize("power", [1, 0.5])
@pytest.mark.parametrize(("looks", "width", "floor"), [(1, 0, 0), (1, 0.7, 0), (5, 0.65, 0.12)])
def test_even_ground_keeps_its_mean_and_gets_no_pits(looks, width, floor, power):
    """Subtracting a noise floor, as Sentinel-1's processor does, deepens the nulls."""
    ground = np.geomspace(1, 1 + 40 * floor, 128) * np.ones((128, 1))
    noisy = phantoms.speckle(np.random.default_rng(0), ground, looks, width)
    noisy = (noisy - floor).clip(min=1e-5) ** power
    result = denoise(noisy)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.02)
    assert (result / (ground - floor) ** power)[2:-2, 2:-2].min() > 0.5


def test_targets_of_a_few_pixels_keep_their_brightness():
    noisy = np.random.default_rng(0).exponential(1, (96, 96))
    noisy[40:43, 50:53] = 300
    np.testing.assert_allclose(denoise(noisy, noise="speckle")[40:43, 50:53], 300, rtol=0.02)


def test_tiles_and_tensors_agree_with_the_whole():
    noise = fa.NoiseModel.speckle(1)
    stage = Symmetrise.around(Blur(), noise, noise.gaussian.sigma)
    whole = tile(np.log(phantoms.radar(0, 96)[0]))
    part = replace(whole, core=(slice(0, 1), slice(32, 56), slice(0, 24)))
    expected, part = stage(whole)[part.core], part.trimmed(stage.halo)
    result = stage(replace(part, pixels=torch.tensor(part.pixels)))
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_speckle_of_many_looks_needs_no_stage():
    inner = Unchanged()
    assert Symmetrise.around(inner, fa.NoiseModel.speckle(50), 1.0) is inner


def test_many_dates_of_radar_keep_their_law():
    truth = phantoms.radar(3, 96)[1].clip(max=1) * np.linspace(1, 0.3, 4)[:, None, None]
    noisy = truth * np.random.default_rng(0).gamma(4.4, 1 / 4.4, truth.shape)
    result, alone = denoise(noisy, axes="BYX"), denoise(noisy[0])
    assert np.log(result / truth).std() < 1.15 * np.log(alone / truth[0]).std()
