"""The noise field: the size and the spectrum of stabilised noise, cell by cell."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.tile import Halo, Spectra, Tile
from fewatoms.noise.estimation import cells, network
from fewatoms.noise.estimation.cells import STEP, Cells, Gauge
from fewatoms.noise.estimation.network import Features, Ranges
from fewatoms.noise.estimation.refinement import pixel_levels
from fewatoms.noise.spectrum import RING_OF_BIN, RINGS, areas, response, sharpened
from fewatoms.noise.statistics import beyond

HALO = Halo(3 * STEP)
"""The network sees further, but what it sees there hardly counts."""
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

    def _cells(self, tile: Tile, top: int, left: int) -> tuple[Cells, Array]:
        """Those that start at this place in the tile, and their noise."""
        if self.whole is None:
            valid = None if tile.valid is None else tile.valid[:, top:, left:].all(-1)
            found = cells.measure(tile.pixels[:, top:, left:], valid, self.gauge)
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

    def over(self, tile: Tile) -> tuple[Array | None, Spectra | None]:
        """The level of each pixel and the spectra of the cells, of a tile whose holes are filled.

        Either is None where it is as the mean says.
        """
        xp = namespace(tile.pixels)
        # Cells are anchored to the image.
        top, left = (-start % STEP for start in tile.origin[1:])
        logs, gains, plainness = self.departures(*self._cells(tile, top, left))
        level = spectra = None
        if logs.any():
            valid = None if tile.valid is None else tile.valid.all(-1)
            axis = like(self.gauge.axes[0] / self.gauge.unit, tile.pixels)
            plane = (tile.pixels - self.gauge.centre) @ axis
            level = pixel_levels(logs, plainness, (top, left), plane, valid)
        if gains.any():
            z, y, x = tile.origin
            corner = z, y + top + STEP // 2, x + left + STEP // 2
            usual = sharpened(self._usual)
            local = sharpened(xp.exp(gains) * like(self._usual, gains)) / like(usual, gains)
            local = local.clip(0.02, 50).reshape(*logs.shape, -1)
            spectra = Spectra(local, corner, STEP, usual, self.gauge.axes)
        return level, spectra
