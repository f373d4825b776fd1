"""A grey image that is a colour filter mosaic. Mixing its sites would wash its colour out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.tile import Halo, Stage, Tile, aligned

_RUN = 32
_PAIRS_OF_ROWS = 32
_ABOVE_CHANCE = 4.0


def is_mosaic(samples: Sequence[Tile]) -> bool:
    """Whether these grey windows alternate along both rows and columns, as a picture does not."""
    ratios = []
    for axis in (1, 2):
        runs = []
        for tile in samples[:: len(samples) // 8 + 1]:
            lines = tile.pixels[0, ..., 0].swapaxes(0, 2 - axis)
            lines = lines[:: len(lines) // _PAIRS_OF_ROWS | 1].astype(np.float64)
            bends = np.diff(lines, 2)
            runs.append(bends[:, : bends.shape[1] // _RUN * _RUN].reshape(-1, _RUN))
        power = abs(np.fft.rfft(np.concatenate(runs))) ** 2
        if len(power := power[power[:, -5:].any(1)]) < _RUN:
            return False
        # The highest frequency, over those just below it.
        ratios.append(np.quantile(power[:, -1] / (power[:, -5:-1].mean(1) + 1e-300), 0.7))
    return bool(min(ratios) > _ABOVE_CHANCE)


def _split(x: Array) -> Array:
    """(Z, Y, X, ...) as (4 Z, Y / 2, X / 2, ...). An odd side repeats its last but one."""
    for _ in range(2):
        if x.shape[1] % 2:
            x = namespace(x).concat([x, x[:, -2:-1]], 1)
        x = x.swapaxes(1, 2)
    depth, height, width, *rest = x.shape
    sites = namespace(x).stack([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)
    return sites.reshape(4 * depth, height // 2, width // 2, *rest)


def sites_of(tile: Tile) -> Tile:
    """The four sites as slices. The tile's core starts on an even row and column."""
    z, y, x = tile.core
    core = slice(4 * z.start, 4 * z.stop), *(slice(a.start // 2, (a.stop + 1) // 2) for a in (y, x))
    origin = 4 * tile.origin[0], tile.origin[1] // 2, tile.origin[2] // 2
    valid, level = (None if each is None else _split(each) for each in (tile.valid, tile.level))
    return Tile(_split(tile.pixels), (core[0], core[1], core[2]), origin, valid, level)


@dataclass(frozen=True, eq=False)
class BySite:
    inner: Stage

    @property
    def halo(self) -> Halo:
        return Halo(2 * aligned(self.inner.halo.plane))

    def __call__(self, tile: Tile) -> Array:
        sites, (_, height, width, _) = self.inner(sites_of(tile)), tile.pixels[tile.core].shape
        _, rows, columns, _ = sites.shape
        joined = namespace(sites).moveaxis(sites.reshape(-1, 2, 2, rows, columns), (1, 2), (2, 4))
        return joined.reshape(-1, 2 * rows, 2 * columns, 1)[:, :height, :width]
