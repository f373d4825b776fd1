"""White noise in the dark and in the bright parts of one place.

A cell has one brightness, so it cannot show how noise differs between a star and the sky, or
between print and paper. Blocks of a few pixels can, wherever the picture is smooth across them.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewatoms.noise.estimation.sample import Sample

SHADES = 4
_BLOCK, _STRIDE, _PLACE, _MOST_PLACES = 5, 2, 33, 16
_ROUGH = 2.0
"""Times the noise's variance. A block's middle orders seldom reach this by chance."""
_APART = 1.5
"""In sigmas: the least width of a shade. Narrower ones would show the noise's skew as a law."""
_FREEDOM = 1.8
"""How many independent values each of the overlapping blocks adds."""
_SPREAD_OF_NOISE = 1.2
"""The mean square of a block's power over its squared mean."""
_STEEPEST = -0.04, 0.15
"""The most by which sigma falls, and rises, with a unit of brightness."""
_DOUBTFUL = 0.3
"""A shade is half as plain with this much skew, or this much more spread."""


@cache
def _orders() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal polynomials on a block, from the third order on; what takes their squares to the
    mean of the middle and of the high orders; and each pixel's share in the high ones."""
    line = np.linalg.qr(np.vander(np.linspace(-1, 1, _BLOCK), increasing=True))[0]
    order = np.indices((_BLOCK, _BLOCK)).sum(0).ravel()
    basis, is_high = np.kron(line, line)[:, order > 2], order[order > 2] >= _BLOCK
    means = np.stack([~is_high, is_high], 1) / [np.sum(~is_high), np.sum(is_high)]
    return basis, means, basis**2 @ means[:, 1]


class _Blocks(NamedTuple):
    """Each array is (places, blocks)."""

    brightness: np.ndarray
    middle: np.ndarray
    high: np.ndarray
    """The power in those orders. A picture has less in the high ones, and white noise the same."""
    skew: np.ndarray
    clipped: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray, ends: tuple[float, float]) -> Self:
        """From (places, C, Y, X) pixels."""
        (basis, means, shares), pixels = _orders(), _blocks(places.astype(np.float64))
        terms = pixels @ basis
        detail = terms @ basis.T
        squares = detail * detail
        cubes, powers = np.einsum("...i,...i", squares, detail), (terms * terms) @ means
        skew = cubes.mean(1) * _BLOCK / (np.einsum("...i->...", squares).mean(1) ** 1.5 + 1e-300)
        at_ends = np.isin(places, ends)
        clipped = (_blocks(at_ends) @ shares).mean(1) if at_ends.any() else 0 * skew
        middle, high = np.moveaxis(powers.mean(1), 2, 0)
        return cls((pixels @ shares).mean(1), middle, high, skew, clipped)

    def shades(self, usable: np.ndarray) -> np.ndarray:
        """Each block's, numbered through all places. Noise changes fastest among the dark ones."""
        brightness = self.brightness
        above = brightness - brightness.min(1, keepdims=True, where=usable, initial=np.inf)
        span = above.max(1, keepdims=True, where=usable, initial=0)
        least = _APART * np.sqrt(np.median(self.high, 1, keepdims=True))
        bounds = (np.maximum(span * (k / SHADES) ** 2, k * least) for k in range(1, SHADES))
        return sum((above > bound for bound in bounds), SHADES * np.arange(len(above))[:, None])


def _blocks(places: np.ndarray) -> np.ndarray:
    each = sliding_window_view(places, (_BLOCK, _BLOCK), (-2, -1))[..., ::_STRIDE, ::_STRIDE, :, :]
    return each.reshape(*places.shape[:-2], -1, _BLOCK**2)


class Shades(NamedTuple):
    """Each array is (places, SHADES), from dark to bright."""

    brightness: np.ndarray
    std: np.ndarray
    error: np.ndarray
    """The standard error of log `std`."""
    plainness: np.ndarray
    """The share of the blocks that showed nothing but noise."""
    clipped: np.ndarray
    """The share of their values that lie at an end of the range."""
    centre: np.ndarray
    """(places, 2)"""
    plane: np.ndarray
    """(places,)"""

    @classmethod
    def of(cls, sample: Sample, ends: tuple[float, float]) -> Self:
        count, *sizes, _ = sample.planes.shape
        sides = [min(size, _PLACE) for size in sizes]
        starts = [np.linspace(0, max(n - _PLACE, 0), -(-n // _PLACE), dtype=int) for n in sizes]
        grid = np.stack(np.meshgrid(range(count), *starts, indexing="ij"), -1).reshape(-1, 3)
        chosen = np.random.default_rng(0).permutation(grid)[:_MOST_PLACES]

        def places(x: np.ndarray) -> np.ndarray:
            return sliding_window_view(x, sides, (1, 2))[*chosen.T]

        blocks = _Blocks.of(places(sample.planes), ends)
        usable = blocks.high > 1e-20 * blocks.brightness**2
        if sample.valid is not None:
            usable &= _blocks(places(sample.valid)).all(2)
        shade, blocks = blocks.shades(usable)[usable], _Blocks(*(x[usable] for x in blocks))

        def sums(x: np.ndarray | None) -> np.ndarray:
            return np.bincount(shade, x, SHADES * len(chosen)).reshape(-1, SHADES) + 1e-300

        def mean(x: np.ndarray) -> np.ndarray:
            return sums(weight * x) / sums(weight)

        # In noise the middle orders are independent of the high ones, so choosing adds no bias.
        weight = 1 / (blocks.middle + 1e-3 * blocks.high)
        for _ in range(4):
            variance = mean(blocks.high).ravel()[shade]
            weight = 1 / (1 + np.square(np.square(blocks.middle / (_ROUGH * variance))))
        std, total = np.sqrt(mean(blocks.high)), sums(weight)

        # Points and thin lines are as white as noise. But they are lopsided or uneven, or they add
        # more to a block's roughness than any law would for that much brightness.
        brightness, sure = mean(blocks.brightness), np.where(total > 3, std, np.inf)
        quietest = np.unravel_index(sure.argmin(), sure.shape)
        contrast = brightness - brightness[quietest]
        allowed = np.maximum(_STEEPEST[0] * contrast, _STEEPEST[1] * contrast)
        spread = (mean((blocks.high / variance) ** 2) - _SPREAD_OF_NOISE).clip(min=0)
        doubt = (mean(blocks.skew) / _DOUBTFUL) ** 4 + (spread / _DOUBTFUL) ** 2
        doubt *= std > 1.3 * sure.min(1, keepdims=True)
        is_possible = std < 1.5 * std[quietest] + allowed
        plainness = total / (sums(None) + 1) / (1 + doubt)
        # If many are not, the noise goes by place, as beside a quiet border. Cells show that.
        plain = (plainness > 0.7) & (total > 3)
        is_possible &= np.sum(plain & ~is_possible) <= 0.2 * np.sum(plain)
        return cls(
            brightness,
            std,
            np.where(is_possible, (2 * _FREEDOM * total) ** -0.5, np.inf),
            plainness,
            mean(blocks.clipped),
            sample.origins[chosen[:, 0]] + chosen[:, 1:] + np.divide(sides, 2),
            chosen[:, 0],
        )
