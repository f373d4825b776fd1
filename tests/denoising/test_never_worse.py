"""With no options, pictures that look like noise come back no worse."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter

import fewatoms as fa
from tests.scenes import noisy, photo, rms

SHAPE = 160, 176


def random(seed=0):
    return np.random.default_rng(seed).random(SHAPE)


def smooth(width, seed=0):
    field = gaussian_filter(random(seed) - 0.5, width, mode="wrap")
    return field / field.std()


def pebbles():
    tops = maximum_filter(random(), 3)
    return gaussian_filter(40 + 170 * (997 * tops % 1), 0.5)


def barcode():
    return gaussian_filter(30 + 190.0 * (random()[:80, :88] > 0.5).repeat(2, 0).repeat(2, 1), 0.5)


def halftone():
    y, x = np.indices(SHAPE)
    return gaussian_filter(30 + 190.0 * (np.sin(x) * np.sin(y) > 0.4 * smooth(12)), 0.6)


def worse(result, image, clean):
    return rms(result - clean) / rms(image - clean)


@pytest.mark.parametrize("texture", [pebbles, barcode, halftone])
def test_a_texture_with_faint_noise(texture):
    image = noisy(clean := texture(), 3).round().astype(np.uint8)
    assert worse(fa.denoise(image, threads=1), image, clean) < 1.05


def blobs():
    return 150 * np.exp(0.9 * smooth(1.8))


def star_cluster():
    return 80 + gaussian_filter(400 * (random() < 0.08) / random(1).clip(min=0.003), 1.2)


@pytest.mark.parametrize("field", [blobs, star_cluster])
def test_counts_with_no_empty_ground(field):
    image = np.random.default_rng(2).poisson(light := field()).astype(np.uint16)
    assert worse(fa.denoise(image, threads=1), image, light) < 1


def test_the_shadows_of_counts_that_span_decades():
    light = 8 * 10 ** (photo() / 45)
    image, dark = np.random.default_rng(0).poisson(light), light < np.quantile(light, 0.25)
    assert worse(fa.denoise(image, threads=1)[dark], image[dark], light[dark]) < 1.05


def test_a_quiet_frame_among_noisy_ones():
    clean = photo(96)
    frames = np.stack([noisy(clean, 2 if t == 3 else 30, t) for t in range(6)])
    assert worse(fa.denoise(frames, axes="TYX", threads=1)[3], frames[3], clean) < 1


def test_thumbnails_and_strips():
    errors = []
    for turn, size in enumerate([(8, 8), (12, 20), (16, 16), (32, 24), (100, 1), (2, 100)] * 2):
        whole = Image.fromarray(np.rot90(photo(300 + 8 * turn), turn).astype(np.float32))
        image = noisy(clean := np.asarray(whole.resize(size)), 2, turn)
        result = fa.denoise(image, channel_axis=None, threads=1)
        errors.append([np.sum((each - clean) ** 2) for each in (result, image)])
    after, before = np.sum(errors, 0)
    assert after < 1.1 * before


@pytest.mark.parametrize("seed", range(4))
def test_a_plot_with_soft_lines_is_no_noise_between_holes(seed):
    y, x = np.indices((100, 100))
    curve = gaussian_filter(np.random.default_rng(seed).normal(0, 90, 100), 4) + 50
    ink = np.maximum(abs(y - curve) < 1.5, 0.3 * (x % 16 == 0))
    plot = np.rint(4000 * (1 - gaussian_filter(ink, 0.9))).astype(np.int16)
    assert rms(fa.denoise(plot, threads=1) - plot) < 40
