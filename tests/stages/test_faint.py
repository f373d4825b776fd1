from dataclasses import dataclass, replace

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import Halo, Tile
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.simulation import add_noise, ramp_kernel
from fewatoms.stages.faint import KeepFaint
from tests.scenes import noisy, rms, scene

METHODS = ["unrolled", "ksvd"]


@dataclass
class Blur:
    depth: int = 0

    @property
    def halo(self):
        return Halo(3, self.depth)

    def __call__(self, tile):
        return (box_sum(tile.pixels, 3) / 49)[tile.core]


def distances(period, count):
    y, x = np.mgrid[:period, :period] - period // 2
    return np.tile(np.hypot(y, x), (count, count))


def share_kept(clean, aperture, noise, **options):
    """Under some noise and its negative, so that the noise's own sum cancels."""
    field = add_noise(0 * clean, noise)
    results = [fa.denoise(clean + sign * field, noise, **options) for sign in (1, -1)]
    return np.mean(results, 0)[aperture].sum() / clean[aperture].sum()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("peak", "least"), [(10, 0.98), (5, 0.95), (-5, 0.95)])
def test_spots_keep_their_sum(method, peak, least):
    radius = distances(32, 4)
    case = peak * np.exp(-0.5 * (radius / 1.2) ** 2), radius <= 4, NoiseModel.white(1)
    kept = share_kept(*case, method=method, keep_faint=True)
    assert least < kept < 1.02
    assert kept > share_kept(*case, method=method, keep_faint=False)


@pytest.mark.parametrize(("method", "radius"), [("auto", 8), ("ksvd", 6)])
def test_discs_keep_their_contrast_in_ct_noise(method, radius):
    """ksvd blurs the rim more, so it is measured inside that."""
    disc, noise = distances(48, 3) <= 8, NoiseModel.filtered(1, ramp_kernel())
    region = distances(48, 3) <= radius
    assert 0.85 < share_kept(disc * 1.0, region, noise, method=method, keep_faint=True) < 1.05


def test_smooth_areas_stay_quiet():
    clean = scene(128, 128)
    plain, kept = (fa.denoise(noisy(clean), 10, keep_faint=keep) for keep in (False, True))
    assert rms(kept - clean) < 1.15 * rms(plain - clean)


def spotted(height, width, channels):
    spots = 6 * np.exp(-0.5 * distances(19, 8)[:height, :width, None] ** 2) + np.zeros(channels)
    return noisy(spots, 1)[None].astype(np.float32)


def test_a_core_with_its_halo_equals_that_part_of_the_whole():
    pixels, stage = spotted(150, 141, 3), KeepFaint(Blur(), GaussianNoise.white(1, 3))
    whole = replace(
        Tile.whole(pixels), level=np.broadcast_to(np.linspace(0.5, 2, 141), (1, 150, 141))
    )
    for core in [np.s_[0:1, 48:96, 56:88], np.s_[0:1, 0:8, 136:141]]:
        tile = replace(whole, core=core).trimmed(stage.halo)
        np.testing.assert_allclose(stage(tile), stage(whole)[core], atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (7, 7), (64, 40)])
def test_tensors_of_any_size_give_the_same(size):
    torch = pytest.importorskip("torch")
    pixels, stage = spotted(*size, 1), KeepFaint(Blur(), GaussianNoise.white(1))
    result = stage(Tile.whole(torch.tensor(pixels)))
    np.testing.assert_allclose(result.numpy(), stage(Tile.whole(pixels)), atol=1e-4)


def test_in_a_volume_a_spot_keeps_the_same_sum_and_frames_are_not_mixed():
    pixels = np.zeros((7, 40, 40, 1), np.float32)
    pixels[3, 20, 20] = 100
    apart, mixed = (KeepFaint(Blur(depth), GaussianNoise.white(1)) for depth in (0, 1))
    alone, shared = apart(Tile.whole(pixels)), mixed(Tile.whole(pixels))
    assert not alone[2].any() and shared[2].any()
    np.testing.assert_allclose(shared.sum(0), alone.sum(0), atol=1e-4)
    core = np.s_[4:6, 0:40, 0:40]
    np.testing.assert_allclose(mixed(Tile(pixels, core).trimmed(mixed.halo)), shared[core])
