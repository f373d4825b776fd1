"""The measurements of blocks."""

from dataclasses import fields

import numpy as np

from fewatoms.noise.estimation import blocks
from fewatoms.noise.estimation.windows import Window
from fewatoms.noise.spectrum import SIDE, TAPER


def test_spectra_are_fourier_transforms():
    pixels = np.random.default_rng(0).standard_normal((5, SIDE, SIDE), np.float32)
    expected = np.fft.rfft2(pixels * TAPER).reshape(5, 1, -1)
    assert np.allclose(blocks.spectra(pixels.reshape(5, 1, -1)), expected, atol=1e-4)


def test_windows_measure_the_same_together_and_alone():
    first, second, third = np.random.default_rng(0).standard_normal((3, 70, 50, 3), np.float32)
    valid = np.indices((70, 50))[0] > 3
    windows = [
        Window(first, None, (0, 0)),
        Window(second, valid, (80, 8)),
        Window(third.clip(max=1), None, (0, 160), third > 1),
    ]
    together = blocks.measure(windows)
    alone = blocks.Blocks.joined([blocks.measure([window]) for window in windows])
    assert len(together) == 6 + 4 + 6
    for field in fields(together):
        assert np.allclose(getattr(together, field.name), getattr(alone, field.name), atol=1e-4)
