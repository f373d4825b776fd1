"""Whether the noise of a cube's bands was cut off at the ends of their range."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.tile import Tile, data_of
from fewatoms.noise.estimation.estimate import FEW_CLIPPED, estimate
from fewatoms.noise.estimation.readings import left_by_clipping
from fewatoms.noise.estimation.values import clipping_ends
from fewatoms.noise.laws import Clipped, clipping_bias
from fewatoms.noise.series.bands import mixed_planes

_BLOCK = 8
_MOST_PIXELS, _JUDGED_PIXELS = 2**14, 2**16
_JUDGES = 3


class ClippedBands(NamedTuple):
    """For each band: sigma before the noise was cut off, and the ends, which may be infinite."""

    sigmas: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def restore(self, pixels: Array) -> Array:
        """From the mean of clipped values, (..., bands), to the true value."""
        sigmas, lows, highs = (like(part, pixels) for part in self)
        lift, fall = (clipping_bias(room / sigmas) for room in (pixels - lows, highs - pixels))
        return pixels + (fall - lift) * sigmas


def _blocks(samples: Sequence[Tile]) -> np.ndarray:
    """(N, pixels, bands): evenly spread blocks that are all data."""
    found = []
    for tile in samples:
        depth, rows, columns = len(tile.pixels), *(n // _BLOCK for n in tile.pixels.shape[1:3])
        pixels, valid = (
            x[:, : rows * _BLOCK, : columns * _BLOCK]
            .reshape(depth, rows, _BLOCK, columns, _BLOCK, -1)
            .swapaxes(2, 3)
            for x in (tile.pixels, data_of(tile))
        )
        places = np.argwhere(valid.all((3, 4, 5)))
        step = len(places) * len(samples) * _BLOCK**2 // _MOST_PIXELS | 1
        found.append(pixels[*places[::step].T].reshape(-1, _BLOCK**2, pixels.shape[-1]))
    return np.concatenate(found)


def clipped_bands(
    samples: Sequence[Tile],
    sigmas: np.ndarray,
    limits: tuple[float, float] | None,
    calibration: tuple[float, float],
    threads: int | None,
) -> ClippedBands | None:
    """`sigmas` are those of the noise as it is. The samples' holes are filled, and still marked.

    One verdict serves all bands, so that no spectrum gets a step from it.
    """
    if not len(blocks := _blocks(samples)):
        return None
    lows, highs = np.array(
        [clipping_ends(band, limits) for band in np.moveaxis(blocks, 2, 0).copy()]
    ).T
    shares = ((blocks == lows) | (blocks == highs)).mean(1)
    clipped = np.flatnonzero(shares.mean(0) > FEW_CLIPPED)
    # Zeros may also be counts of no photon. Only bands with some contrast show which they are.
    contrast = blocks.mean(1, np.float64).std(0) / sigmas
    judges = clipped[np.argsort(-contrast[clipped])[:_JUDGES]]

    def is_clipped(band: int) -> bool:
        planes = mixed_planes(samples, np.eye(len(sigmas))[[band]], _JUDGED_PIXELS)
        found = estimate(planes, (1, 1), limits=limits, calibration=calibration, threads=threads)
        return isinstance(found.model.transform, Clipped)

    if 2 * sum(map(is_clipped, judges)) <= len(judges):
        return None
    # Black loses half of its values. A band that lost more is not taken to have larger noise.
    left = left_by_clipping(shares).mean(0).clip(min=left_by_clipping(np.array(0.5)))
    return ClippedBands(sigmas / np.sqrt(left), lows, highs)
