"""What the shipped weights must have learned."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.base.tile import Tile
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise
from tests.scenes import rms, scene

pytestmark = [pytest.mark.parametrize("channels", [1, 3]), pytest.mark.parametrize("fast", [0, 1])]

LAWS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "laplace": lambda rng, shape: rng.laplace(size=shape),
    "speckle": lambda rng, shape: rng.exponential(size=shape),
    "clipped": lambda rng, shape: rng.normal(size=shape).clip(min=0),
    "rare counts": lambda rng, shape: np.sqrt(rng.poisson(0.1, shape) + 3 / 8),
}


def denoised(pixels, sigma, fast):
    stage = fa.Unrolled(bool(fast)).stage(Scene(GaussianNoise.white(sigma, pixels.shape[2]), sigma))
    return stage(Tile.whole(np.float32(pixels)[None]))[0]


@pytest.mark.parametrize("law", LAWS)
def test_pure_noise_leaves_its_mean_and_no_structure(channels, fast, law):
    noise = LAWS[law](np.random.default_rng(0), (128, 128, channels))
    result = denoised((noise - noise.mean()) / noise.std(), 1, fast)
    assert abs(result.mean()) < 0.005 and rms(result) < 0.06


def test_a_low_estimate_is_forgiven(channels, fast):
    clean = np.atleast_3d(scene(128, 128, channels if channels == 3 else None))
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    exact, low = (rms(denoised(noisy, told, fast) - clean) for told in (25, 0.85 * 25))
    assert 20 * np.log10(low / exact) < 1


def test_stars_of_five_sigma_keep_most_of_their_flux(channels, fast):
    stars = np.zeros((120, 120, 1))
    stars[12::24, 12::24] = 1
    stars = gaussian_filter(stars, (1.3, 1.3, 0))
    stars *= 5 / stars.max()
    noise, near = np.random.default_rng(0).normal(size=(120, 120, channels)), stars[..., 0] > 0.05
    kept = denoised(stars + noise, 1, fast) - denoised(noise, 1, fast)
    assert kept[near].mean() > 0.8 * stars[near].mean()
