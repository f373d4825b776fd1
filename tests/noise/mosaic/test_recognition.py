import numpy as np
import pytest
from scipy import ndimage

from fewatoms.base.tile import Tile
from fewatoms.noise.mosaic.pattern import BAYER, QUAD_BAYER, X_TRANS, Pattern
from fewatoms.noise.mosaic.recognition import recognised
from tests.scenes import mosaic, noisy, scene, tile

Y, X = np.mgrid[:192, :192]
PICTURE = scene(192, 192)
TEXTURE = 60 * ndimage.gaussian_filter(noisy(0 * PICTURE, 1, seed=5), 1)


def partition(pattern):
    colours = pattern.colours(0, 0, 12, 12).ravel()
    return colours[:, None] == colours


@pytest.mark.parametrize(
    "pattern", [BAYER, X_TRANS, QUAD_BAYER, Pattern.of("0123")], ids=lambda p: p.name
)
@pytest.mark.parametrize("start", [(0, 0), (0, 1), (2, 1)], ids=str)
def test_the_pattern_is_found_wherever_it_starts(pattern, start):
    shifted = Pattern.of(pattern.colours(*start, pattern.period, pattern.period))
    image = noisy(mosaic((PICTURE + TEXTURE)[..., None] * [0.5, 1, 0.7, 0.3], shifted))
    window = Tile.whole(image[None, 8:, 16:, None], (0, 8, 16))
    assert np.array_equal(partition(recognised([window])), partition(shifted))


def test_colour_that_is_weaker_than_the_noise_is_found():
    image = noisy(mosaic(PICTURE[..., None] + [-5, 0, 3]))
    assert recognised([tile(image)]) == BAYER


def halftone(period, turned):
    u, v = ((X + Y) / 2, (X - Y) / 2) if turned else (X, Y)
    screen = np.cos(2 * np.pi * u / period) + np.cos(2 * np.pi * v / period)
    return 200.0 * (128 + 50 * screen < PICTURE)


ORDINARY = {
    "picture": PICTURE + TEXTURE,
    "flat": 0 * PICTURE,
    **{f"halftone {n}": halftone(n, False) for n in (3, 4, 5, 6, 8, 12)},
    **{f"turned halftone {n}": halftone(n, True) for n in (2, 3, 4, 6)},
    **{f"columns {n}": PICTURE + 30 * (X % n == 0) for n in (2, 3, 4)},
    **{f"rows {n}": PICTURE + 30 * (Y % n == 0) for n in (2, 3)},
    **{f"grid {n}": PICTURE + 60 * ((Y % n == 0) | (X % n == 0)) for n in (4, 6, 8)},
    **{f"diagonals {n}": PICTURE + 30 * ((X + Y) % n == 0) for n in (3, 4, 6)},
    **{f"repeated {n}": np.kron(noisy(TEXTURE), np.ones((n, n)))[1:193, :192] for n in (2, 3, 4)},
    **{f"enlarged {n}": ndimage.zoom(noisy(TEXTURE[:96, :96]), n, order=1) for n in (2, 3)},
    "test chart": PICTURE + 99 * (Y < 48) * ((X < 48) * (X % 2) + (X >= 144) * (Y % 2)),
    "blocks": np.kron(noisy(PICTURE[::8, ::8], 30), np.ones((8, 8))),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_pictures_are_not_mosaics(name):
    for sigma in 0, 1, 10:
        assert recognised([tile(noisy(ORDINARY[name], sigma))]) is None


@pytest.mark.parametrize("side", [1, 7, 24, 48, 100])
def test_noise_is_no_mosaic(side):
    rng = np.random.default_rng(side)
    for _ in range(20):
        for values in rng.normal(size=(side, side)), rng.poisson(0.02, (side, side)):
            assert recognised([tile(values)]) is None
