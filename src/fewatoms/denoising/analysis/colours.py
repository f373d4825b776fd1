"""Whether three channels are alike enough to be denoised as colour.

The colour model expects a photo: edges that all channels share, and noise of a similar size.
"""

from collections.abc import Sequence

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.statistics import quantiles

_GLANCED_PIXELS = 2**16
_STRONGEST = 0.96
_PLAIN = 12.0
"""The strongest edges' energy over the usual: noise alone reaches 4, or 7 if it is clipped."""
_LONE = 0.78
"""The share of an edge in its strongest channel: a third for grey, and 0.7 for chance."""
_UNLIKE_DETAIL = 3.0


def _blocks(samples: Sequence[Tile], three: tuple[int, ...], most: float) -> np.ndarray:
    """(3, 4, 4, N, X): evenly spread rows of blocks, with NaN for no data."""
    step = int(sum(tile.pixels[..., 0].size for tile in samples) // most) + 1
    found = []
    for number, tile in enumerate(samples):
        depth, height, width, _ = tile.pixels.shape
        z, y = np.divmod(np.arange(number % step, depth * (height // 4), step), max(height // 4, 1))
        rows = z[:, None], 4 * y[:, None] + np.arange(4), slice(width // 4 * 4)
        pixels = tile.pixels[rows][..., three].astype(np.float64)
        if tile.valid is not None:
            pixels[~tile.valid[rows][..., three]] = np.nan
        found.append(pixels.reshape(len(z), 4, width // 4, 4, 3))
    return np.ascontiguousarray(np.concatenate(found).transpose(4, 1, 3, 0, 2))


def _known(values: np.ndarray) -> np.ndarray:
    """(3, N): those that are data, and not 0 in all channels."""
    values = values.reshape(3, -1)
    return values.compress(abs(values).sum(0) > 0, 1)


def like_colours(samples: Sequence[Tile], three: tuple[int, ...]) -> bool:
    """Whether bands show the same edges at a similar contrast. If not, joining them harms."""
    # Means of 4 x 4 pixels show the edges without most of the noise.
    edges = _known(np.diff(_blocks(samples, three, np.inf).sum((1, 2))))
    products = edges @ edges.T
    contrasts = np.sqrt(products.diagonal())
    alike = (products > 0.8 * np.outer(contrasts, contrasts)).all()
    return bool(alike and contrasts.max() < 3 * contrasts.min())


def is_composite(samples: Sequence[Tile], three: tuple[int, ...]) -> bool:
    """Whether a picture's channels are plainly no colours, but stains or other quantities."""
    blocks = _blocks(samples, three, _GLANCED_PIXELS)
    return _has_lone_edges(blocks) or _has_unlike_detail(blocks)


def _middle(values: np.ndarray, axis: int) -> np.ndarray:
    """The sum without the highest and the lowest."""
    return values.sum(axis) - values.max(axis) - values.min(axis)


def _has_lone_edges(blocks: np.ndarray) -> bool:
    rows = np.diff(_middle(blocks, 2))
    # An edge runs through several rows of a block, and a hot pixel does not.
    energy = _middle(rows, 1) ** 2
    strength = np.nan_to_num(energy.sum(0))
    if strength.size < 10 / (1 - _STRONGEST):
        return False
    usual, least = quantiles(strength, 0.5, _STRONGEST)
    if least <= _PLAIN * usual:
        return False
    energy = energy[:, strength >= least]
    return bool(np.mean(energy.max(0) / energy.sum(0)) > _LONE)


def _has_unlike_detail(blocks: np.ndarray) -> bool:
    steps = blocks[:, 0] - blocks[:, 1]
    finest = np.sort(abs(_known(steps[:, ::2] - steps[:, 1::2])))
    sizes = finest[:, : finest.shape[1] * 4 // 5].sum(1)  # without the edges
    return bool(sizes.max() > _UNLIKE_DETAIL * sizes.min())
