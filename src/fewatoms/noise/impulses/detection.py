"""Pixels whose value says nothing about the scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.tile import Tile, data_of
from fewatoms.noise.impulses.fixed import FixedPixels
from fewatoms.noise.impulses.spikes import (
    Peaks,
    RandomValues,
    Spikes,
    find_hot_pixels,
    find_random,
    standing_apart,
)
from fewatoms.noise.impulses.statistics import FEWEST
from fewatoms.noise.impulses.stuck import StuckValue, find_stuck, stuck_marks
from fewatoms.noise.photons import Counts
from fewatoms.noise.statistics import neighbour_pairs, side_by_side

Search = Literal["dense", "photo", "hot", "random"]

_DENSE = 0.003
_GLANCE_VALUES, _GLANCE_ROWS = 2**15, 8


@dataclass(frozen=True, eq=False)
class Impulses:
    """Rules that judge each pixel by its place or by those within 4 pixels, in every tile alike."""

    stuck: tuple[StuckValue, ...] = ()
    outliers: Spikes | RandomValues | None = None
    density: float = 0.0
    """The share of the sample that they mark."""
    fixed: FixedPixels | None = None

    @property
    def are_guessed(self) -> bool:
        """Whether the marks are only a start, to be judged again against a model of the image."""
        return isinstance(self.outliers, RandomValues)

    def marks(self, tile: Tile) -> Array:
        """(Z, Y, X, C), True at an impulse."""
        pixels, valid = tile.pixels, data_of(tile)
        sound = valid & ~stuck_marks(self.stuck, pixels, valid) if self.stuck else valid
        if self.fixed:
            sound = sound & ~self.fixed.marks(tile)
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
        return replace(repaired, level=levels)

    def describe(self) -> str:
        if self.are_guessed:
            kind = "random impulses"
        elif self.stuck and self.density >= _DENSE:
            kind = "salt and pepper"
        else:
            kind = "pixels stuck across frames" if self.fixed else "hot or dead pixels"
        return f"{kind} ({100 * self.density:.2g}%)"


def find_outliers(windows: Sequence[Tile]) -> Impulses | None:
    """Isolated pixels that stand apart from both the noise and the detail, faults or not."""
    sample = side_by_side(windows)
    spikes = Spikes.among(sample.pixels, valid := data_of(sample))
    found = standing_apart(Peaks.of(sample.pixels, valid, spikes.floor), spikes)
    return next((Impulses(outliers=rule) for rule, _ in found), None)


def _glance(x: np.ndarray) -> np.ndarray:
    """Evenly spread strips of rows as slices: enough to show whatever is dense."""
    depth, height, width, channels = x.shape
    if x.size <= _GLANCE_VALUES or height < _GLANCE_ROWS:
        return x
    count = max(_GLANCE_VALUES // (_GLANCE_ROWS * width * channels), 4)
    spread = (np.arange(count) + 0.5) / count * depth * (height - _GLANCE_ROWS + 1)
    z, top = np.divmod(spread.astype(int)[:, None], height - _GLANCE_ROWS + 1)
    return x[z, top + np.arange(_GLANCE_ROWS)]


def _is_drawing(sample: Tile, sound: np.ndarray) -> bool:
    left, right = neighbour_pairs([replace(sample, valid=sound)], 2**12)
    return bool(np.count_nonzero(left == right) > 0.75 * left.size)


def _is_salt_and_pepper(pixels: np.ndarray, marks: np.ndarray) -> bool:
    """Two values that strike all channels alike, as the dots of a plot do not."""
    channels = np.nonzero(marks)[3]
    values, which = np.unique(pixels[marks], return_inverse=True)
    counts = np.bincount(2 * channels + which, minlength=2 * pixels.shape[3])
    return len(values) == 2 and counts.min() > counts.max() / 3


def find_impulses(windows: Sequence[Tile], search: Search = "photo") -> Impulses | None:
    """The impulses in these windows of an image, or None.

    "dense" finds only salt and pepper. "photo" also finds hot or dead pixels, where they cannot
    be stars or print. "hot" takes every isolated outlier, and "random" any pixel that is unlike
    its neighbours.
    """
    sample = side_by_side(windows)
    pixels, valid = sample.pixels, data_of(sample)
    if not valid.any():
        return None
    on_request = search in ("hot", "random")
    rare = on_request or (search == "photo" and _has_spikes(pixels, valid))
    if not (rare or find_stuck(_glance(pixels), _glance(valid))):
        return None

    stuck = tuple(find_stuck(pixels, valid))
    if stuck and (counts := Counts.of(pixels, valid.all(3))):
        stuck = tuple(each for each in stuck if not counts.are_few(each.value))
    marks = Impulses(stuck).marks(sample)
    sound, outliers = valid & ~marks, None
    is_dense = np.count_nonzero(marks) >= _DENSE * np.count_nonzero(valid)
    if on_request:
        outliers = (find_random if search == "random" else Spikes.among)(pixels, sound)
    elif _is_drawing(sample, sound):
        stuck = stuck if is_dense and _is_salt_and_pepper(pixels, marks) else ()
    elif search == "photo":
        outliers = find_hot_pixels(pixels, sound)
    elif not is_dense:
        stuck = ()
    if not (stuck or outliers):
        return None
    if outliers:
        sound &= ~outliers.marks(pixels, sound)
    density = float(1 - np.count_nonzero(sound) / np.count_nonzero(valid))
    # The sample of a large image may hold none of its few hot pixels.
    return Impulses(stuck, outliers, density) if density or search == "hot" else None


def _has_spikes(pixels: np.ndarray, valid: np.ndarray) -> bool:
    spikes = Spikes.among(pixels, valid)
    return len(Peaks.of(pixels, valid, spikes.floor).pixels) >= FEWEST
