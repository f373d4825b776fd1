"""Measures of a sample that tell faulty pixels from dots that belong to the picture."""

import math
from dataclasses import replace

import numpy as np

from fewatoms.base.neighbours import over_ring
from fewatoms.base.tile import Tile
from fewatoms.noise.statistics import neighbour_pairs, robust_sigma, rounding_step

FEWEST = 4
"""Fewer odd pixels than this are no evidence of a fault."""


def roughness(pixels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """A rough standard deviation of the noise, and the step that the values were rounded to."""
    tile = replace(Tile.whole(pixels), valid=valid)
    sizes = abs(np.subtract(*neighbour_pairs([tile], 2**12 // pixels.shape[-1])))
    if not sizes.any():
        return 0.0, 0.0
    step = rounding_step(sizes)
    # In sparse photon counts most neighbours are equal, and the robust sigma sees no noise.
    faint = min(step, float(np.sqrt(np.mean(sizes**2))))
    return max(robust_sigma(sizes) / math.sqrt(2), faint), step


def all_over_a_scene(
    heights: np.ndarray, valid: np.ndarray, dots: np.ndarray, sites: np.ndarray, sigma: float
) -> bool:
    """Whether the picture has more in it than these peaks, and they also lie on that.

    Stars do not: they stand on a smooth sky, or only on the sky above a landscape. `sites` are
    the pixels at which a dot would have been noticed.
    """
    ground = over_ring(np.minimum, np.where(valid, heights, np.inf), np.inf)
    ground[np.isinf(ground)] = np.nan
    grids = ground[:, ::4, ::24], ground[:, ::24, ::4].swapaxes(1, 2)
    bends = np.concatenate([abs(np.diff(grid, 2, axis=2)).ravel() for grid in grids])
    if np.count_nonzero(bends > 3 * sigma) <= 0.12 * np.isfinite(bends).sum():
        return False
    lit = ground > np.nanpercentile(ground[:, ::4, ::8], 25) + 2 * sigma
    expected = dots.sum() * lit.mean(where=sites)
    return bool(np.count_nonzero(dots & lit) >= max(2, expected / 3))
