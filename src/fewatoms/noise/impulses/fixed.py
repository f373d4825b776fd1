"""Faults of the sensor, which stay in one place from frame to frame."""

from dataclasses import dataclass

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.tile import Tile, data_of
from fewatoms.noise.impulses.spikes import Peaks, Spikes
from fewatoms.noise.impulses.statistics import roughness

FEWEST_FRAMES = 3
_BLOCK = 8


@dataclass(frozen=True, eq=False)
class FixedPixels:
    places: np.ndarray
    """(3, N): row, column and channel in the image."""

    def marks(self, tile: Tile) -> Array:
        xp, places = namespace(tile.pixels), self.places - np.c_[[*tile.origin[1:], 0]]
        inside = ((places >= 0) & (places < np.c_[list(tile.pixels.shape[1:])])).all(0)
        marks = xp.zeros_like(tile.pixels, dtype=bool)
        marks[:, *xp.asarray(places[:, inside], device=marks.device)] = True
        return marks


def scene_changes(pixels: np.ndarray, valid: np.ndarray) -> bool:
    """From the first frame to any other, by more than noise, fading or exposure explain."""
    count, rows, columns = len(pixels), *(size // _BLOCK for size in pixels.shape[1:3])
    shape = count, rows, _BLOCK, columns, _BLOCK, pixels.shape[3]
    blocks, known = (
        x[:, : rows * _BLOCK, : columns * _BLOCK].reshape(shape)[:, :, ::2, :, ::2]
        for x in (pixels, valid)
    )
    coarse = np.median(blocks, axis=(2, 4))[:, known.all((0, 2, 4))].astype(np.float64)
    if coarse.shape[1] < 8:
        return False
    coarse = (coarse - coarse.mean(1, keepdims=True)).T
    left = coarse - coarse[:, :1] @ np.linalg.lstsq(coarse[:, :1], coarse)[0]
    sigmas = [roughness(pixels[t : t + 1], valid[t : t + 1])[0] for t in range(count)]
    return bool((left.std(0) > np.maximum(1.5 * max(sigmas), 0.2 * coarse.std(0))).any())


def _stand_out(
    pixels: np.ndarray, y: np.ndarray, x: np.ndarray, channel: np.ndarray, floor: float
) -> np.ndarray:
    """In most of the frames. The median of unlike frames can have a spike that none of them has."""
    down, across = (np.delete(each, 4)[:, None] - 1 for each in np.indices((3, 3)).reshape(2, -1))
    rows, columns = (
        (y + down).clip(0, pixels.shape[1] - 1),
        (x + across).clip(0, pixels.shape[2] - 1),
    )
    steps = pixels[:, None, y, x, channel] - pixels[:, rows, columns, channel]
    beaten = np.maximum((steps > floor).sum(1), (steps < -floor).sum(1))
    others = ((rows != y) | (columns != x)).sum(0)
    return np.mean(beaten >= others - 1, 0) > 0.5


def find_fixed(frames: Tile, of_one_sensor: bool) -> np.ndarray:
    """(3, N) places of spikes that have no noise, or that stay while the scene changes.

    The slices of `frames` are the frames. The second kind needs `of_one_sensor`: through the
    slices of a volume, a wire stays in place too.
    """
    pixels, valid = frames.pixels, data_of(frames)
    lasting, known = np.median(pixels, axis=0, keepdims=True), valid.all(0, keepdims=True)
    spikes = Spikes.among(pixels, valid)
    if spikes.floor == 0:
        return np.empty((3, 0), int)
    peaks = Peaks.of(lasting, known, spikes.floor, most=pixels.size)
    y, x, channel = (index[peaks.judged(spikes.marks)] for index in peaks.places[1:])
    kept = _stand_out(pixels, y, x, channel, spikes.floor)
    y, x, channel = y[kept], x[kept], channel[kept]
    if len(y) and not (of_one_sensor and scene_changes(pixels, valid)):
        beside = abs(x - 1)
        is_still = np.ptp(pixels[:, y, x, channel], axis=0) == 0
        # In faint noise that was rounded, any pixel may repeat its value.
        if not np.mean(np.ptp(pixels[:, y, beside, channel], axis=0) == 0) < 0.1:
            is_still[:] = False
        y, x, channel = y[is_still], x[is_still], channel[is_still]
    return np.array([y + frames.origin[1], x + frames.origin[2], channel])
