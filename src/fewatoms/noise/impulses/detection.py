"""Pixels whose value says nothing about the scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.checks import one_of
from fewatoms.base.choices import IMPULSES
from fewatoms.base.neighbours import in_strips, over_ring
from fewatoms.base.tile import Tile
from fewatoms.noise.impulses.spikes import RandomValues, Spikes, find_random, find_spikes
from fewatoms.noise.impulses.stuck import StuckValue, find_stuck, ordinary_data

_MOST_VALUES = 2**21


def data_of(tile: Tile) -> Array:
    """`tile.valid`, spelled out where it is None."""
    xp = namespace(tile.pixels)
    return xp.ones_like(tile.pixels, dtype=bool) if tile.valid is None else tile.valid


@dataclass(frozen=True, eq=False)
class Impulses:
    """Rules that judge each pixel by those within 4 pixels of it, the same in every tile."""

    stuck: tuple[StuckValue, ...] = ()
    outliers: Spikes | RandomValues | None = None
    density: float = 0.0
    """The share of the sample that they mark."""

    @property
    def are_guessed(self) -> bool:
        """Whether the marks are only a start, to be judged again against a model of the image."""
        return isinstance(self.outliers, RandomValues)

    def marks(self, tile: Tile) -> Array:
        """(Z, Y, X, C), True at an impulse."""
        pixels, valid = tile.pixels, data_of(tile)
        ordinary = ordinary_data(pixels, valid, [stuck.value for stuck in self.stuck])
        sound = valid
        for stuck in self.stuck:
            sound = sound & ~stuck.marks(pixels, ordinary)
        if self.outliers:
            sound = sound & ~self.outliers.marks(pixels, sound)
        return valid & ~sound

    def masked(self, tile: Tile) -> Tile:
        """The tile with its impulses marked as not valid."""
        return replace(tile, valid=data_of(tile) & ~self.marks(tile))

    def thinned(self, repaired: Tile) -> Tile:
        """The tile at the lower level of noise that is left once its impulses are filled."""
        level = (1 - self.density) ** 0.5
        levels = namespace(repaired.pixels).full_like(repaired.pixels[..., 0], level)
        return replace(repaired, valid=None, level=levels)

    def describe(self) -> str:
        if self.are_guessed:
            kind = "random impulses"
        else:
            kind = "salt and pepper" if self.density >= 0.005 else "hot or dead pixels"
        return f"{kind} ({100 * self.density:.2g}%)"


def _side_by_side(windows: Sequence[Tile]) -> Tile:
    """Windows of one size as the slices of one tile, as many as are worth looking at."""
    alike = [w for w in windows if w.pixels.shape[1:] == windows[0].pixels.shape[1:]]
    alike = alike[:: -(-sum(window.pixels.size for window in alike) // _MOST_VALUES)]
    stack = Tile.whole(np.concatenate([window.pixels for window in alike]))
    return replace(stack, valid=np.concatenate([data_of(window) for window in alike]))


def _peaks(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    enclosed = valid & (over_ring(np.add, valid.view(np.uint8), 0) == 8)
    return np.where(enclosed, pixels - over_ring(np.add, pixels, 0) / 8, 0)


def find_impulses(windows: Sequence[Tile], *, kind: str = "auto") -> Impulses | None:
    """The impulses in these windows of an image, or None.

    "auto" finds only what cannot be part of a picture: salt and pepper, and hot or dead pixels.
    "random" takes any pixel that is unlike its neighbours, stars and fine dots included.
    """
    one_of("impulses", kind, IMPULSES)
    if kind == "none" or not windows:
        return None
    sample = _side_by_side(windows)
    pixels, valid = sample.pixels, data_of(sample)
    peaks = in_strips(_peaks, pixels, valid)
    if not peaks.any():
        return None

    impulses = Impulses(tuple(find_stuck(pixels, valid, peaks)))
    sound = valid & ~impulses.marks(sample) if impulses.stuck else valid
    find_outliers = find_random if kind == "random" else find_spikes
    impulses = replace(impulses, outliers=find_outliers(pixels, sound))
    if impulses.outliers:
        sound = sound & ~impulses.outliers.marks(pixels, sound)
    density = 1 - np.count_nonzero(sound) / np.count_nonzero(valid)
    return replace(impulses, density=float(density)) if density else None
