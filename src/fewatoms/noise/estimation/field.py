"""The noise field: the size and the spectrum of stabilised noise, cell by cell."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewatoms.base.arrays import Array, astype, in_strips, is_tensor, like, namespace
from fewatoms.base.tile import Halo, Spectra, Tile
from fewatoms.noise.estimation import cells, network
from fewatoms.noise.estimation.cells import STEP, Cells, Gauge
from fewatoms.noise.estimation.network import Features, Ranges
from fewatoms.noise.estimation.refinement import pixel_levels
from fewatoms.noise.spectrum import RING_OF_BIN, RINGS, areas, response, sharpened
from fewatoms.noise.statistics import beyond

_CELLS_ACROSS, _WIDEST_PITCH = 60, 3 * STEP
"""On a larger image the cells lie further apart, as long as so many are left on each side."""
_WINDOW = 2 * STEP + 2
"""The pixels that one cell needs."""
_LOWEST_LEVEL = 1e-4
_EVEN_LEVEL, _EVEN_SPECTRUM = 0.07, 0.15
"""In log sigma and in log power: departures from the mean that are within the estimate's error."""
_MOST_OF_MEASURED = 2.0
"""By chance, a cell's noise can seem to be this many times the power that is measured in it."""


def detail_power(power: Array) -> Array:
    """The variance in (..., BINS) powers, less that of the rings that hold a cell's mean."""
    return power @ like(areas() * (RING_OF_BIN > 1), power)


def noise_power(
    found: Cells, ranges: Ranges, context: list[np.ndarray] | None = None
) -> tuple[Array, list[Array]]:
    """(planes, rows, columns, C, BINS) in each cell, and the network's context."""
    xp, weights = namespace(found.power), network.shipped_weights()
    weights = {name: like(array, found.power) for name, array in weights.items()}
    given = context and [like(part, found.power) for part in context]
    logs, pooled = network.judge(weights, Features.of(found, ranges), given)
    power = xp.exp(logs[0].clip(-60, 60))
    # A picture only adds to its noise.
    room = _MOST_OF_MEASURED * detail_power(found.power) / detail_power(power)
    return power * room.clip(1e-9, 1)[..., None], pooled


def ceiling(power: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Factors that hold each bin of these cells' noise to what is measured in it on average."""
    ratios = measured / (power * response())
    factors = ratios.mean(0)
    factors[:, 1] = np.median(ratios[..., 1], 0)  # or a few edges would outweigh the noise
    factors = factors.clip(1e-3, 1)
    # The lowest bin is mostly a cell's mean, where noise cannot be told from the picture.
    lowest, second = power.mean(0).T[:2]
    factors[:, 0] = np.minimum(factors[:, 0], factors[:, 1] * second / lowest)
    return factors.astype(np.float32)


def _measured(pixels: Array, valid: Array | None, gauge: Gauge, pitch: int) -> Cells:
    """`cells.measure`, of cells that start this far apart."""
    if pitch == STEP:
        return cells.measure(pixels, valid, gauge)
    size, counts = (_WINDOW, _WINDOW), [(n - _WINDOW) // pitch + 1 for n in pixels.shape[1:3]]

    def windows(x: Array) -> Array:
        if is_tensor(x):
            each = x.unfold(1, _WINDOW, pitch).unfold(2, _WINDOW, pitch)
        else:
            each = sliding_window_view(x, size, (1, 2))[:, ::pitch, ::pitch]
        return namespace(x).moveaxis(each, (-2, -1), (3, 4)).reshape(-1, *size, *x.shape[3:])

    found = cells.measure(windows(pixels), None if valid is None else windows(valid), gauge)
    return Cells(*(part.reshape(len(pixels), *counts, *part.shape[3:]) for part in found))


class Departures(NamedTuple):
    """Of cells from the mean noise. Each starts with the axes (planes, rows, columns)."""

    level: Array
    """In log sigma."""
    spectrum: Array
    """(..., C, BINS) in log power, at that level."""
    plainness: Array
    """From 0 to 1: how much of the finest detail is noise."""

    def are_slight(self, active: np.ndarray) -> bool:
        level, spectrum = (math.sqrt(np.mean(part[active] ** 2)) for part in self[:2])
        return level < _EVEN_LEVEL / 2 and spectrum < _EVEN_SPECTRUM / 2


@dataclass(frozen=True, eq=False)
class NoiseField:
    """What a sample showed, from which the field over any tile of the same image follows."""

    gauge: Gauge
    ranges: Ranges
    context: list[np.ndarray]
    power: np.ndarray
    """(C, BINS) in the gauge's unit: the noise where the level is 1."""
    ceiling: np.ndarray
    """(C, BINS): factors on what the network says."""
    added: float = 0.0
    """The share of that variance that is not in the pixels' own noise, and is even: JPEG's."""
    whole: tuple[Cells, np.ndarray] | None = None
    """If the sample was all of an image of one plane: its cells and their noise."""
    pitch: int = STEP
    """How far apart the cells of a tile lie."""

    def for_tiles(self, plane: tuple[int, int]) -> Self:
        """Of an image with this height and width, which measure their own cells."""
        steps = max(min(plane) // (_CELLS_ACROSS * STEP), 1)
        return replace(self, whole=None, pitch=min(steps * STEP, _WIDEST_PITCH))

    @property
    def halo(self) -> Halo:
        """The network sees further, but what it sees there hardly counts."""
        return Halo(2 * self.pitch + STEP)

    @property
    def _usual(self) -> np.ndarray:
        """What departures are relative to, even in bins that hold no noise."""
        return self.power + 1e-3 * float(np.mean(self.power @ areas()))

    def departures(self, found: Cells, power: Array) -> Departures:
        xp, area, active = namespace(power), like(areas(), power), found.active
        mean, usual = like(self.power, power), like(self._usual, power)
        variance = (power @ area).sum(-1) / float(np.sum(self.power @ areas())) + _LOWEST_LEVEL**2
        excess = (power / variance[..., None, None] - mean) / usual
        # A cell with too little data takes after its neighbours.
        near = network.near(variance[..., None], active[..., None], 2)[..., 0] + _LOWEST_LEVEL**2
        variance = (1 - self.added) * xp.where(active > 0, variance, near)
        excess = excess * (active * variance / (variance + self.added))[..., None, None]
        level = beyond(xp.log(variance + self.added) / 2, _EVEN_LEVEL)
        spectrum = beyond(xp.log((1 + excess).clip(0.02, 50)), _EVEN_SPECTRUM)
        finest = like(areas() * (RING_OF_BIN >= RINGS - 2), power)
        share = power[..., 0, :] @ finest / (found.power[..., 0, :] @ finest + 1e-30)
        return Departures(level, spectrum, (2 * share - 0.4).clip(0, 1))

    def _cells(self, tile: Tile, top: int, left: int, pitch: int) -> tuple[Cells, Array]:
        """Those that start at this place in the tile, and their noise."""
        if self.whole is None:
            valid = None if tile.valid is None else tile.valid[:, top:, left:].all(-1)
            found = _measured(tile.pixels[:, top:, left:], valid, self.gauge, pitch)
            power, _ = noise_power(found, self.ranges, self.context)
            return found, power * like(self.ceiling, power)
        found, power = self.whole
        part = [slice(None)]
        for axis, skipped in (1, top), (2, left):
            first = min((tile.origin[axis] + skipped) // STEP, power.shape[axis] - 1)
            part.append(
                slice(first, first + max((tile.pixels.shape[axis] - skipped) // STEP - 1, 1))
            )
        *parts, power = (astype(like(x[*part], tile.pixels), "float32") for x in (*found, power))
        return Cells(*parts), power

    def _first_axis(self, pixels: Array) -> Array:
        axis = like(self.gauge.axes[0] / self.gauge.unit, pixels)

        if len(axis) == 1:
            return (pixels[..., 0] - self.gauge.centre) * axis
        return in_strips(lambda rows: (pixels[:, rows] - self.gauge.centre) @ axis, pixels)

    def over(self, tile: Tile, around: Tile | None = None) -> tuple[Array | None, Spectra | None]:
        """The level of each pixel and the spectra of the cells, of a tile whose holes are filled.

        Either is None where it is as the mean says. `around` is the same tile with at least
        the field's halo. Without it, the tile is a window on its own, and all its cells count.
        """
        xp = namespace(tile.pixels)
        near, pitch = tile, STEP
        if around:  # beyond the halo, the outer cells go on
            near = around.trimmed(Halo(self.halo.plane + STEP, len(tile.pixels)))
            pitch = self.pitch if min(near.pixels.shape[1:3]) > self.halo.plane else STEP
        # Cells are anchored to the image.
        top, left = (-start % pitch for start in near.origin[1:])
        logs, gains, plainness = self.departures(*self._cells(near, top, left, pitch))
        z, y, x = near.origin[0], near.origin[1] + top + STEP, near.origin[2] + left + STEP
        level = spectra = None
        if logs.any():
            valid = None if tile.valid is None else tile.valid.all(-1)
            first, plane = (y - tile.origin[1], x - tile.origin[2]), self._first_axis(tile.pixels)
            level = pixel_levels(logs, plainness, first, pitch, plane, valid)
        if gains.any():
            corner = z, y - pitch // 2, x - pitch // 2
            usual = sharpened(self._usual)
            local = sharpened(xp.exp(gains) * like(self._usual, gains)) / like(usual, gains)
            local = local.clip(0.02, 50).reshape(*logs.shape, -1)
            spectra = Spectra(local, corner, pitch, usual, self.gauge.axes)
        return level, spectra
