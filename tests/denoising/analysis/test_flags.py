"""A value that marks a missing measurement stays, and hides no noise, though nobody declared it."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.fill import UnseenFlags
from fewatoms.denoising.analysis.flags import flag_values
from tests.scenes import noisy, rms, scene, tile

CLEAN = 270 + scene(128, 144) / 10
IMAGE = np.float32(noisy(CLEAN, 0.5))
CHANCE = noisy(0 * CLEAN, 1, seed=5)
MASKS = {
    "dots": CHANCE > 2.3,
    "ragged": gaussian_filter(CHANCE, 1.2) > 0.2,
    "most": gaussian_filter(CHANCE, 6) > -0.02,
}
NETCDF = 9.96921e36


def check(image, clean, mask, **options):
    result = fa.denoise(image, **options)
    assert np.array_equal(result[mask], image[mask])
    assert rms((result - clean)[~mask]) < 0.6 * rms((image - clean)[~mask])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("flag", [-999, -32768, 1e20, NETCDF])
def test_a_flag_stays_and_the_data_is_denoised(flag, mask):
    check(np.where(MASKS[mask], np.float32(flag), IMAGE), CLEAN, MASKS[mask])


@pytest.mark.parametrize("flag", [9999, 32767])
def test_a_flag_that_a_sensor_could_give_is_known_by_its_clusters(flag):
    check(np.where(MASKS["ragged"], flag, IMAGE), CLEAN, MASKS["ragged"])
    assert not flag_values(tile(np.where(MASKS["dots"], flag, IMAGE)))


def test_the_gaps_and_bad_pixels_of_a_counting_detector():
    clean, mask = scene(128, 144) / 20, MASKS["dots"].copy()
    mask[50:70] = True
    counts = np.random.default_rng(0).poisson(clean)
    check(np.where(mask, 2**32 - 1, counts).astype(np.uint32), clean, mask)


def test_several_flags():
    image = IMAGE.copy()
    image[:2, 0], image[:2, 1], image[:2, 2] = -9999, -9998, 2.0**100
    assert sorted(flag_values(tile(image))) == [-9999, -9998, 2.0**100]


def test_salt_and_pepper_at_both_ends_of_a_signed_type_are_no_flags():
    assert not flag_values(tile(np.where(MASKS["dots"], np.sign(IMAGE - CLEAN) * 32767, IMAGE)))


def test_lone_flags_are_repaired_on_request():
    image = np.where(CHANCE > 3, np.float32(1e6), IMAGE)
    assert rms(fa.denoise(image, impulses="hot") - CLEAN) < 0.4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flag", [-9999, NETCDF])
def test_a_flag_that_the_sample_misses(flag):
    clean = np.tile(CLEAN, (12, 12))
    image, mask = np.float32(noisy(clean, 0.5)), np.zeros(clean.shape, bool)
    mask[:40, :40] = mask[20, 60:62] = True
    image[mask] = flag
    check(image, clean, mask, method=fa.Unrolled(fast=True))


def test_an_unseen_flag_just_below_data_that_is_never_negative():
    image = IMAGE - IMAGE.min()
    unseen = UnseenFlags.beyond([tile(image)], is_reserved=True)
    image[:2, :2], image[9, :2] = -1, 0
    assert np.array_equal(unseen.marks(tile(image)).squeeze(), image == -1)


def test_a_bright_spot_that_the_sample_misses_is_data():
    unseen, image = UnseenFlags.beyond([tile(IMAGE)], is_reserved=True), IMAGE.copy()
    image[:9, :9] *= 1000
    image[20, 20:22] = -999
    for pixels in tile(image).pixels, torch.tensor(tile(image).pixels):
        marks = unseen.marks(Tile.whole(pixels))
        assert np.array_equal(marks.squeeze(), image == -999)
