import numpy as np
import pytest
from scipy import ndimage

import fewatoms as fa
from fewatoms.denoising.build import plan
from fewatoms.denoising.tiling.tiles import Denoised, local_threads
from fewatoms.image import Image, Sensor, read_all
from fewatoms.noise.mosaic.pattern import BAYER, QUAD_BAYER, X_TRANS, Pattern
from tests.scenes import mosaic, noisy, rms, scene

Y, X = np.mgrid[:96, :120]
COLOURS = np.dstack([0.5 + 0.3 * np.tanh((Y - 40) / 2), np.ones(Y.shape), 0.7 - X / 400])
SOFT = scene(96, 120)[..., None] * COLOURS
FAST = fa.Unrolled(fast=True)
both_patterns = pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=lambda p: p.name)


def declared(values, pattern, tile_side=None, **settings):
    image = Image(values, "YX", sensor=Sensor(np.array(pattern.rows)))
    pipeline = plan(image, fa.Denoiser(**settings), 1)[1]
    return read_all(Denoised(image, pipeline, local_threads(1), tile_side=tile_side))


@pytest.mark.parametrize(
    "pattern", [BAYER, X_TRANS, QUAD_BAYER, Pattern.of("0123")], ids=lambda p: p.name
)
def test_a_grey_mosaic_loses_its_noise_and_keeps_its_colours(pattern):
    clean = mosaic(np.dstack([SOFT, 0.3 * SOFT[..., 1]]), pattern)
    error = fa.denoise(noisy(clean), threads=1) - clean
    assert rms(error) < 3 and rms(error[:4]) < 4.5
    colours = pattern.colours(0, 0, *clean.shape)
    removed = noisy(clean) - clean - error
    assert all(abs(removed[colours == colour].mean()) < 0.3 for colour in np.unique(colours))


@both_patterns
def test_detail_finer_than_one_colours_sites_survives(pattern):
    clean = mosaic(SOFT * (1 + 0.15 * np.sin(1.3 * X + 0.4 * Y))[..., None], pattern)
    image, result, period = noisy(clean), np.empty_like(clean), pattern.period
    for y, x in np.ndindex(period, period):
        result[y::period, x::period] = fa.denoise(image[y::period, x::period], 10.0, threads=1)
    assert rms(declared(image, pattern, noise=10.0) - clean) < 0.92 * rms(result - clean)


@both_patterns
@pytest.mark.parametrize("strength", [1, 0.5])
def test_hot_and_dead_sites_go_and_stars_stay(pattern, strength):
    stars, faults = np.zeros((2, *Y.shape))
    stars[12::24, 12::25] = np.geomspace(300, 9000, 5)
    faults[0::24, 3::25] = [-60, 50, 100, 300, 9000]
    stars = ndimage.gaussian_filter(stars, 0.65)
    image = noisy(mosaic(SOFT, pattern) + stars, 3)
    options = {"noise": 3.0, "strength": strength, "method": FAST}
    without, result = (declared(image + hit, pattern, **options) for hit in (0, faults))
    assert abs(result - without).max() < 15
    assert abs(result - image)[12::24, 12::25].max() < 12
    assert declared(image + faults, pattern, impulses="none", **options).max() > 8000


def test_chroma_strength_decides_how_much_colour_noise_is_left():
    blotches = 25 * ndimage.gaussian_filter(noisy(0 * SOFT, 1, seed=3), 2, axes=(0, 1))
    image = noisy(mosaic(blotches + np.array([60, 100, 70])))

    def colour_noise(factor):
        result = declared(image, BAYER, noise=10.0, chroma_strength=factor, method=FAST)
        return np.std(result[::2, ::2] - result[1::2, 1::2])

    assert colour_noise(0) > 2 * colour_noise(1) > 2.4 * colour_noise(2)


def test_blown_sites_keep_their_value():
    image = noisy(mosaic(SOFT), 4).clip(max=130)
    deep = (ndimage.minimum_filter(SOFT[..., 1], 3) > 140) & (BAYER.colours(0, 0, 96, 120) == 1)
    result = declared(image, BAYER, method=FAST)
    assert (result[deep & (image == 130)] == 130).all() and rms(result - image) > 2


@both_patterns
def test_tiles_leave_no_seam(pattern):
    image = noisy(mosaic(scene(150, 203, 3), pattern))
    whole, tiled = (declared(image, pattern, side, noise=10.0) for side in (512, 100))
    assert rms(whole - tiled) < 0.2


@both_patterns
@pytest.mark.parametrize("shape", [(1, 50), (2, 2), (7, 7), (8, 31), (25, 13)], ids=str)
def test_tiny_mosaics_get_no_worse(pattern, shape):
    clean = mosaic(SOFT[: shape[0], : shape[1]], pattern)
    for noise in "auto", 5.0:
        result = declared(noisy(clean, 5), pattern, noise=noise, method=FAST)
        assert rms(result - clean) < 1.2 * rms(noisy(clean, 5) - clean)


def test_ksvd_learns_from_the_picture_without_its_colour():
    clean = mosaic(SOFT)
    method = fa.KSVD(n_atoms=64, n_iter=1, stride=2)
    denoiser = fa.fit(noisy(clean), method=method, threads=1)
    assert rms(denoiser(noisy(clean, seed=2), threads=1) - clean) < 4


def test_the_noise_can_be_measured_in_a_flat_region():
    image = noisy(mosaic(SOFT))
    assert fa.estimate_noise(image, flat=(3, 51, 40, 40)).sigma == pytest.approx(10, rel=0.15)
    with pytest.raises(fa.InputError, match="at least 6 pixels"):
        fa.estimate_noise(image, flat=(3, 51, 4, 4))


def test_frames_and_holes():
    clean = np.stack([mosaic(SOFT), mosaic(SOFT[::-1])])
    image = noisy(clean)
    image[0, 30:50, 40:70] = image[1, 9, 9] = np.nan
    error = fa.denoise(image, method=FAST, axes="ZYX", threads=1) - clean
    assert np.array_equal(np.isnan(error), np.isnan(image)) and np.nanstd(error) < 3.5
