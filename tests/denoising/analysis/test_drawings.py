"""A crowded plot is no noise, and noise beside a blank margin is no plot."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import fewatoms as fa
from fewatoms.denoising.analysis.drawings import is_drawn
from tests.scenes import noisy, photo, tile


@pytest.mark.parametrize("paper", [0, 255])
@pytest.mark.parametrize("count", [1500, 20000])
def test_a_crowded_plot_with_smooth_lettering_is_unchanged(paper, count):
    plot, rng = np.full((256, 256, 3), paper, np.uint8), np.random.default_rng(0)
    plot[-12:] = np.linspace(0, 255, 256)[:, None]
    for colour in (0, 191, 191), (191, 0, 191), (191, 191, 0):
        plot[*rng.normal(120, 30, (2, count)).clip(0, 240).astype(int)] = colour
    assert np.array_equal(fa.denoise(plot), plot)


@pytest.mark.parametrize("curve", [lambda n: 40 * n, lambda n: np.rint(60 * n**0.45)])
def test_lone_photons_are_no_ink(curve):
    counts = np.random.default_rng(0).poisson(photo(256) / 600)
    assert not is_drawn([tile(curve(counts))])


@pytest.mark.parametrize("length", [3, 30])
def test_smooth_strokes_are_unchanged(length):
    page, rng = Image.new("L", (1024, 1024), 255), np.random.default_rng(0)
    for start in rng.uniform(150, 874, (30_000 // length, 2)):
        ends = *start, *(start + rng.normal(0, length, 2))
        ImageDraw.Draw(page).line(ends, int(rng.integers(150)), 2)
    plot = np.asarray(page.reduce(4))
    assert np.array_equal(fa.denoise(plot), plot)


@pytest.mark.parametrize("sigma", [5, 25, 50])
def test_a_noisy_photo_on_white_paper_is_no_plot(sigma):
    page = np.pad(noisy(photo(128), sigma).clip(0, 255).round(), 64, constant_values=255)
    assert not is_drawn([tile(page)])


@pytest.mark.parametrize("paper", [250, 265])
def test_nor_is_a_noisy_scan_of_print(paper):
    page = np.where(np.random.default_rng(0).random((64, 64)) < 0.1, 30, paper)
    assert not is_drawn([tile(noisy(page.repeat(3, 0).repeat(3, 1), 12).clip(0, 255).round())])
