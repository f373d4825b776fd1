"""SliceStatistics are mixed where that helps, and only there."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import fewatoms as fa
from fewatoms.base.tile import Tile, grown, within
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise
from fewatoms.noise.slices import SliceStatistics
from fewatoms.stages import volumes
from tests.scenes import noisy, rms

METHODS = pytest.mark.parametrize("method", ["auto", "ksvd"])


def organ(*shape):
    """Folds of two tissues, alike along every axis."""
    field = gaussian_filter(np.random.default_rng(0).standard_normal(shape), 3, mode="wrap")
    return 100 + 30 * np.tanh(2 * field / field.std())


def error(clean, method, axes, **options):
    return rms(
        fa.denoise(noisy(clean), 10.0, method, axes=axes, frames="separate", **options) - clean
    )


def tile_of(volume):
    return Tile.whole((volume[..., None] / 10 - 10).astype(np.float32))


@METHODS
def test_thin_slices_gain_from_their_neighbours(method):
    clean = organ(24, 40, 40)
    assert error(clean, method, "ZYX") < 0.87 * error(clean, method, "TYX")


@METHODS
@pytest.mark.parametrize(("step", "told"), [(2, 2), (3, 3), (6, 6), (6, 1)])
def test_thick_slices_are_never_worse_than_one_by_one(method, step, told):
    clean = organ(12 * step, 40, 40)[::step]
    as_volume = error(clean, method, "ZYX", spacing=(told, 1, 1))
    chance = 1.02 if method == "ksvd" else 1.001  # the two runs draw other patches to learn from
    assert as_volume <= chance * error(clean, method, "TYX")


def test_unrelated_slices_are_not_mixed():
    stack = noisy(organ(120, 40, 40)[::15])
    assert np.allclose(
        *(fa.denoise(stack, 10.0, axes=axes, frames="separate") for axes in ("ZYX", "TYX")),
        atol=0.01,
    )
    assert fa.fit(stack, 10.0, "ksvd", axes="ZYX").method.patch_shape == (1, 8, 8, 1)


def test_spots_in_a_volume_keep_their_sum():
    squared_distance = ((np.indices((32, 32, 48)) % 16 - 8) ** 2).sum(axis=0)
    volume, near = noisy(100 * np.exp(-squared_distance / 2.88)), squared_distance <= 20
    plain, kept = (fa.denoise(volume, 10.0, axes="ZYX", keep_faint=keep) for keep in (False, True))
    assert plain[near].sum() < 0.95 * volume[near].sum() < kept[near].sum()


def test_the_thick_axis_need_not_be_z():
    clean = organ(72, 40, 40)[::6]
    assert error(clean.T, "auto", "ZYX") < 1.03 * error(clean, "auto", "TYX")


@pytest.mark.parametrize(
    ("depth", "spacing", "shape"),
    [(12, 1, (4, 4, 4, 1)), (12, 2, (2, 5, 5, 1)), (12, 4, (1, 8, 8, 1)), (2, 1, (2, 5, 5, 1))],
)
def test_patches_follow_the_spacing(depth, spacing, shape):
    volume = noisy(organ(24, 40, 40)[:depth])
    denoiser = fa.fit(volume, 10.0, "ksvd", axes="ZYX", spacing=(spacing, 1, 1))
    assert denoiser.method.patch_shape == shape


def test_tiles_leave_no_seam():
    whole = tile_of(noisy(organ(48, 48, 24)))
    whole = replace(whole, level=np.full((48, 48, 24), 1.1, np.float32))
    scene = volumes.measured(Scene(GaussianNoise.white(1.0), 6.0, 48), [whole])
    stage = volumes.stage_of(fa.Unrolled(), scene)
    core = slice(23, 48), slice(0, 24), slice(0, 24)
    outer = grown(core, stage.halo, whole.pixels.shape)
    origin = tuple(part.start for part in outer)
    tile = Tile(whole.pixels[outer], within(core, outer), origin, level=whole.level[outer])
    assert rms(stage(tile) - stage(whole)[core]) < 0.02


@pytest.mark.parametrize(("blur", "low", "high"), [(0.01, 0, 0), (0.7, 0.35, 0.7)])
def test_noise_that_slices_share_is_found(blur, low, high):
    noise = gaussian_filter1d(noisy(np.zeros((24, 40, 40))), blur, axis=0, mode="wrap")
    volume = organ(24, 40, 40).clip(max=100) + 10 * noise / noise.std()
    slices = SliceStatistics.measure([tile_of(volume)], GaussianNoise.white(1.0))
    assert low <= slices.correlation <= high
    across = slices.noise_across(1)
    lags = np.pad(across.autocovariance[..., 0, 0], 1)[across.radius + 1 :, across.radius + 1 :]
    assert lags[:2, :2] == pytest.approx(np.array([[1, 0], [slices.correlation, 0]]))
