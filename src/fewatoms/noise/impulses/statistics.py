"""Measures of a sample that tell faulty pixels from dots that belong to the picture."""

import numpy as np

from fewatoms.base.neighbours import over_ring

FEWEST = 4
"""Fewer odd pixels than this are no evidence of a fault."""


def roughness(pixels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """A rough standard deviation of the noise, and the smallest step between two neighbours."""
    rows = slice(None, None, pixels.size // 2**16 + 1)
    pairs = valid[:, rows, 1:] & valid[:, rows, :-1]
    sizes = abs(np.diff(pixels[:, rows], axis=2)[pairs]).astype(np.float64)
    if not sizes.any():
        return 0.0, 0.0
    step = sizes.min(where=sizes > 0, initial=np.inf)
    # In sparse photon counts most neighbours are equal, and the median sees no noise.
    return float(max(np.median(sizes), min(step, np.sqrt(np.mean(sizes**2))))), float(step)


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
