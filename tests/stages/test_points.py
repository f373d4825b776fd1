from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import binary_dilation

import fewatoms as fa
from fewatoms.base.tile import Halo, Unchanged
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.stages.points import KeepPoints, Points
from tests.scenes import noisy, rms, scene, tile

POINTS = np.zeros((96, 112), bool)
POINTS[[0, 20, 20, 21, 50, 70, 95], [0, 30, 31, 30, 80, 111, 40]] = True


def denoise(image, *arguments, **options):
    return fa.denoise(image, *arguments, threads=1, **options)


@pytest.mark.parametrize("method", ["unrolled", "ksvd"])
@pytest.mark.parametrize("height", [10, -10, 300, 2.5e7])
def test_points_keep_their_height_and_leave_the_rest_alone(height, method):
    clean = scene()
    image = noisy(clean, 5).astype(np.float32)
    plain, spotted = (denoise(x, 5, method) for x in (image, image + 5 * height * POINTS))
    assert ((spotted - clean)[POINTS] / (5 * height)) == pytest.approx(1, abs=0.3)
    near = binary_dilation(POINTS, iterations=6) & ~POINTS
    assert rms((spotted - clean)[near]) < 1.25 * rms((plain - clean)[near])
    assert rms((spotted - clean)[~POINTS]) < 1.03 * rms((plain - clean)[~POINTS])


@pytest.mark.parametrize("looks", [1, 4.4])
def test_radar_targets_stay_and_no_speckle_does(looks):
    image = np.where(POINTS, 200, np.random.default_rng(0).gamma(looks, 1 / looks, POINTS.shape))
    result = denoise(image, "speckle", looks=looks)
    assert result[POINTS].min() > 150
    assert result[~POINTS].min() > 0.3 and result[~POINTS].max() < 3


class Erase:
    halo = Halo(0)

    def __call__(self, tile):
        return 0 * tile.pixels[tile.core]


def test_points_are_judged_by_the_local_level():
    level = np.where(np.arange(112) < 60, 0.01, 10.0) * np.ones((1, 96, 1), np.float32)
    image = noisy(np.zeros(POINTS.shape), level[0]) + POINTS
    result = KeepPoints(Erase(), Points(GaussianNoise.white(1)))(replace(tile(image), level=level))
    assert np.array_equal(result.squeeze() != 0, POINTS & (level[0] < 1))


def test_a_doubtful_point_loses_nothing_to_being_set_aside():
    image = np.random.default_rng(0).standard_t(3, (96, 112)) * 3
    stage = KeepPoints(Unchanged(), Points(GaussianNoise.white(1)))
    np.testing.assert_allclose(stage(tile(image)).squeeze(), image, atol=1e-4)


def test_tiles_and_tensors_agree_with_the_whole():
    stage = KeepPoints(Erase(), Points(GaussianNoise.white(1, 3)))
    whole = tile(np.random.default_rng(0).standard_cauchy((64, 64, 3)))
    part = replace(whole, core=(slice(0, 1), slice(16, 40), slice(0, 24)))
    expected, part = stage(whole)[part.core], part.trimmed(stage.halo)
    assert expected.any()
    result = stage(replace(part, pixels=torch.tensor(part.pixels)))
    np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["clipped shadows", "long tails"])
def test_the_tail_of_the_noise_is_no_point_but_what_lies_beyond_it_is(kind):
    rng, shape = np.random.default_rng(0), (160, 160, 3)
    if kind == "long tails":
        image = rng.laplace(100, 5, shape)
    else:
        image = rng.normal(-10, 30, shape).clip(min=0)
    sigma = image.std()
    image[80, 80, 1] += 20 * sigma
    result = denoise(image)
    standing = abs(result - np.median(result)) > 2 * sigma
    assert standing[80, 80, 1] and standing.mean() < 1e-4
