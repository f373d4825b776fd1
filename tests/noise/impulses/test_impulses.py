import pickle

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

from fewatoms.base.tile import Tile
from fewatoms.noise.impulses.detection import find_impulses
from tests.scenes import hit, noisy, scene, tile

SIDE = 192


def marks(image):
    found = find_impulses([tile(image)])
    return found.marks(tile(image)).reshape(image.shape)


def stars(width):
    rng, sky = np.random.default_rng(3), np.zeros((SIDE, SIDE))
    sky[tuple(rng.integers(SIDE, size=(2, 150)))] = 30 + 200 * rng.pareto(1, 150)
    return gaussian_filter(sky, width)


def ink():
    page = Image.new("1", (SIDE, SIDE))
    for top in range(0, SIDE, 12):
        line = "i.e. jilted; 1.5 ... a quick fox. " * 2
        ImageDraw.Draw(page).text((2, top), line, 1, ImageFont.load_default_imagefont())
    return np.asarray(page)


@pytest.mark.parametrize("density", [0.002, 0.05, 0.3, 0.7])
@pytest.mark.parametrize("sigma", [0, 10])
@pytest.mark.parametrize("channels", [None, 3])
def test_salt_and_pepper_is_marked_exactly(density, sigma, channels):
    image, where = hit(noisy(scene(SIDE, SIDE, channels), sigma), density)
    assert np.count_nonzero(marks(image) != where) <= where.sum() / 50


def test_impulses_need_not_be_the_extremes():
    image, where = hit(noisy(2.4 * scene(SIDE, SIDE) - 130), 0.3)
    assert image.max() > 255
    assert np.mean(marks(image) != where) < 1e-3


@pytest.mark.parametrize("values", [(65535,), (0,)], ids=["hot", "dead"])
def test_stuck_pixels_of_a_dim_16_bit_image(values):
    image, where = hit(noisy(8 * scene(SIDE, SIDE), 20).round(), 5e-4, values)
    assert np.array_equal(marks(image), where)
    assert "hot or dead" in find_impulses([tile(image)]).describe()


def test_hot_pixels_of_any_height():
    image = noisy(scene(SIDE, SIDE), 2)
    hot, where = hit(np.zeros_like(image), 1e-3, np.linspace(100, 900))
    assert np.array_equal(marks(image + hot), where)


def test_a_highlight_and_a_stroke_stay_among_impulses_of_their_value():
    image = noisy(scene(SIDE, SIDE), 4)
    image[40:70, 40:70], image[120, 20:170] = 255, 0
    damaged, where = hit(image, 0.01)
    found = marks(damaged)
    assert found[~where].sum() <= 10
    assert found[where & (damaged != image)].mean() > 0.95


@pytest.mark.parametrize("width", [0, 0.5, 1.2])
@pytest.mark.parametrize("sigma", [0, 1e-4, 2])
@pytest.mark.parametrize("glow", [0, 30])
@pytest.mark.parametrize("limits", [(0, 255), (-np.inf, np.inf)])
def test_stars_are_not_impulses(width, sigma, glow, limits):
    image = noisy(stars(width) + np.linspace(0, glow, SIDE), sigma).clip(*limits)
    assert find_impulses([tile(image)]) is None


def innocents():
    rng, picture = np.random.default_rng(4), scene(SIDE, SIDE)
    sky = np.where(stars(0) > 0, 255, noisy(np.full_like(picture, 8), 2))
    yield "equal stars", sky
    yield "stars above a landscape", np.vstack([sky, noisy(picture, 2)])
    yield "print", 255.0 * ~ink()
    yield "noisy print", noisy(255.0 * ~ink(), 8).clip(0, 255).round()
    yield "print on paper", np.where(ink(), 0, noisy(np.full_like(picture, 200), 4))
    yield "a black caption", np.where(ink(), 0, noisy(picture, 2))
    yield "a white caption", np.where(ink(), 255, noisy(picture, 2))
    yield "a dither", 255.0 * (255 * rng.random(picture.shape) < picture)
    for sigma in (5, 25, 60):
        yield f"clipped at sigma {sigma}", noisy(3 * picture - 220, sigma).clip(0, 255).round()
    for mean in (0.01, 0.3, 1, 5):
        yield f"{mean} photons", rng.poisson(mean * (picture / 120) ** 3)
    yield "speckle", (picture * rng.exponential(size=picture.shape)).clip(0, 255).round()
    yield "a constant", np.full((9, 9), 7)
    yield "one row", noisy(picture[:1])


@pytest.mark.parametrize("image", [pytest.param(image, id=name) for name, image in innocents()])
def test_what_belongs_to_the_picture_is_not_taken(image):
    assert find_impulses([tile(image)]) is None


def test_holes_are_not_pepper():
    image, where = hit(noisy(scene()), 0.1, (0,))
    holed = Tile(tile(image).pixels, tile(image).core, valid=~where[None, ..., None])
    assert find_impulses([holed]) is None


def test_pickling():
    image, where = hit(noisy(scene()), 0.1)
    found = pickle.loads(pickle.dumps(find_impulses([tile(image)])))
    assert np.array_equal(found.masked(tile(image)).valid.squeeze(), ~where)


def test_a_black_line_with_clipped_noise_is_not_all_pepper():
    picture = scene(SIDE, SIDE)
    picture[::48] = 0
    image, _ = hit(noisy(picture).clip(0, 255).round(), 0.3)
    assert marks(image)[::48][image[::48] == 0].mean() < 0.35


@pytest.mark.parametrize("scale", [1e-30, 1e33])
def test_any_scale(scale):
    image, where = hit(noisy(scene(SIDE, SIDE), 2), 0.05)
    image[5::40, 5::40] = np.linspace(600, 900, 25).reshape(5, 5)
    where[5::40, 5::40] = True
    with np.errstate(over="raise"):
        assert np.count_nonzero(marks(image * scale) != where) <= 5
