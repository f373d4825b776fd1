"""What is measured in each cell."""

import numpy as np
import pytest
import torch

from fewatoms.noise import spectrum
from fewatoms.noise.estimation import cells
from fewatoms.noise.spectrum import SIDE, TAPER
from tests.scenes import noisy, scene


def test_powers_are_the_binned_spectrum_under_the_taper():
    plane = np.random.default_rng(0).normal(size=(48, 64)).cumsum(1).astype(np.float32)
    tapered = plane[16 : 16 + SIDE, 32 : 32 + SIDE] * np.outer(TAPER, TAPER)
    expected = np.einsum("yx,yxb", abs(np.fft.fft2(tapered)) ** 2, spectrum.averager())
    np.testing.assert_allclose(cells.powers(plane[None], keep_mean=True)[0, 1, 2], expected, 1e-3)


def test_white_noise_has_its_variance_in_every_bin_and_no_shape():
    pixels = noisy(np.zeros((1, 256, 256, 1)), 3).astype(np.float32)
    gauge = cells.Gauge.of(pixels)
    found = cells.measure(pixels, None, gauge)
    np.testing.assert_allclose(found.power.mean((0, 1, 2, 3))[2:] * gauge.unit**2, 9, rtol=0.12)
    np.testing.assert_allclose(found.shape.mean((0, 1, 2)), 0, atol=0.25)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 70, 300, 3), (1, 20, 9, 1), (13, 33, 64, 1), (1, 1, 1521, 1)]
)
def test_the_kernel_gives_what_tensors_do(shape, masked, dtype):
    rng = np.random.default_rng(0)
    pixels = np.stack([noisy(scene(*shape[1:], seed), seed=seed) for seed in range(shape[0])])
    pixels[rng.random(shape) < 0.002] = 1e4
    pixels[:, :40, 100:160] = 7
    pixels = pixels.astype(dtype)
    valid = rng.random(shape[:3]) > 0.1 if masked else None
    gauge = cells.Gauge.of(pixels, valid)
    on_tensors = cells.measure(torch.tensor(pixels), torch.tensor(valid) if masked else None, gauge)
    for ours, theirs in zip(cells.measure(pixels, valid, gauge, 2), on_tensors, strict=True):
        assert ours.dtype == theirs.numpy().dtype
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)
