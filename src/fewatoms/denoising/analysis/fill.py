"""Areas that were filled with one value, though the image does not declare it as nodata.

Photon counts and clipped noise also have runs of one value. But their runs fray out, and a fill
has a clean edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import bordered, over_ring, over_square
from fewatoms.base.tile import Halo, Tile, data_of
from fewatoms.denoising.analysis.flags import APART, flag_values
from fewatoms.noise.statistics import quantiles, side_by_side

REACH = Halo(16)
_DOUBLINGS = 1, 2, 4, 7
"""Each shift lengthens a run by as much: to 15 pixels in the end."""
_RUN = 1 + sum(_DOUBLINGS)
_LINES = 16
_AS_COLUMNS = (0, 1, 2, 3), (0, 2, 1, 3)
_BEYOND = 6
"""The pixels after a run's end that show what follows it."""


def _run_starts(same: Array) -> Array:
    for shift in _DOUBLINGS:
        same = same[:, shift:] & same[:, :-shift]
    return same


def _areas(same: Array) -> Array:
    """Long runs along rows and columns, with the corners and ragged edges within 2 pixels."""
    padded, margin = bordered(same, _RUN - 1, False), slice(_RUN - 1, 1 - _RUN)
    down, across = (
        ~_run_starts(~_run_starts(lines[:, :, margin])) for lines in (padded, padded.swapaxes(1, 2))
    )
    areas = down | across.swapaxes(1, 2)
    for _ in range(2):
        areas = same & over_ring(namespace(same).logical_or, areas, False)
    return areas


@dataclass(frozen=True)
class Fill:
    """Pixels that come back exactly as they are."""

    value: float
    whole_pixels: bool
    """Whether every channel must have the value, as in a picture."""
    is_hole: bool = True
    """Whether it is also hidden from the estimate and the method. The paper around print is not."""
    is_reserved: bool = False
    """Whether no data has the value. If some may, only long runs of it are fill."""
    was_seen: bool = False
    """Whether the sample holds enough of such a hole to tell the user."""
    tolerance: float = 0.0
    """Resampling turns a fill of 0 into ripples of up to this size."""

    def matches(self, tile: Tile) -> Array:
        xp, pixels = namespace(tile.pixels), tile.pixels
        same = abs(pixels) <= self.tolerance if self.tolerance else pixels == self.value
        same = same if tile.valid is None else same & tile.valid
        if not self.whole_pixels:
            return same
        if not same.any():
            return same[..., :1]
        return reduce(xp.logical_and, (same[..., c : c + 1] for c in range(same.shape[-1])))

    def marks(self, tile: Tile) -> Array | None:
        """(Z, Y, X, C or 1), True at the fill. None if there is none."""
        marks = self.matches(tile)
        if not self.is_reserved:
            if not (
                marks.any() and any(_run_starts(x).any() for x in (marks, marks.swapaxes(1, 2)))
            ):
                return None
            marks = _areas(marks)
        return marks if marks.any() else None


@dataclass(frozen=True)
class UnseenFlags(Fill):
    """Any that the sample of a large image missed: far from `value`, and equal to a neighbour."""

    @classmethod
    def beyond(cls, windows: Sequence[Tile], is_reserved: bool) -> Self:
        values = [w.pixels if w.valid is None else w.pixels[w.valid] for w in windows]
        ends = [float(end) for each in values if each.size for end in (each.min(), each.max())]
        low, high = min(ends, default=0), max(ends, default=0)
        margin = APART * (high - low)
        # Data that is never negative may be flagged with a mere -1.
        low, high = low - (margin if low < 0 else min(margin, low)), high + margin
        reach = (high - low) / 2 or np.inf
        return cls((low + high) / 2, False, is_reserved=is_reserved, tolerance=reach)

    def matches(self, tile: Tile) -> Array:
        xp, pixels = namespace(tile.pixels), tile.pixels
        largest = float(xp.finfo(pixels.dtype).max)
        low, high = np.clip(self.value + self.tolerance * np.array([-1, 1]), -largest, largest)
        far = (pixels < float(low)) | (pixels > float(high))
        far = far if tile.valid is None else far & tile.valid
        if not far.any():
            return far
        repeats = xp.zeros_like(far)
        for marks, lines in (repeats, pixels), (repeats.swapaxes(1, 2), pixels.swapaxes(1, 2)):
            same = lines[:, 1:] == lines[:, :-1]
            marks[:, 1:] |= same
            marks[:, :-1] |= same
        return far & repeats


def without_fills(tile: Tile, fills: Sequence[Fill]) -> Tile:
    """The tile with the fills that are holes marked invalid and set to 0."""
    for fill in fills:
        if fill.is_hole and (marks := fill.marks(tile)) is not None:
            pixels = namespace(marks).where(marks, 0, tile.pixels)
            tile = replace(tile, pixels=pixels, valid=data_of(tile) & ~marks)
    return tile


def find_fills(
    windows: Sequence[Tile], whole_pixels: bool, lone_flags: bool = True
) -> tuple[Fill, ...]:
    """Without `lone_flags`, single pixels at a flag's value are left for a repair of impulses."""
    sample = side_by_side(windows)
    flags = [Fill(value, False, is_reserved=True, was_seen=True) for value in flag_values(sample)]
    sample = without_fills(sample, flags)
    fills = [replace(flag, is_reserved=lone_flags, was_seen=lone_flags) for flag in flags]
    if ripples := _ripples(sample):
        return (*fills, Fill(0.0, whole_pixels, was_seen=True, tolerance=ripples))
    values, zeros = _run_values(sample)
    fills += [fill for value in values if (fill := _judged(Fill(value, whole_pixels), sample))]
    # Where zeros are rare, a run of them is no chance, and the sample may have missed it.
    if zeros < 0.01 and not any(fill.value == 0 for fill in fills):
        fills.append(Fill(0.0, whole_pixels))
    return tuple(fills)


def _ripples(sample: Tile) -> float:
    """Their size, if part of the sample is not 0, but too small to have been measured."""
    sizes = abs(sample.pixels.ravel()[:: sample.pixels.size // 4096 | 1])
    (usual,) = quantiles(sizes, 0.9)
    return 0.1 * usual if np.mean((sizes > 0) & (sizes < 1e-8 * usual)) > 0.03 else 0.0


def _run_values(sample: Tile) -> tuple[list[float], float]:
    """From a few rows and columns: the two commonest values of long runs, and the share of 0."""
    found, zeros = [], 0.0
    for order in _AS_COLUMNS:
        pixels = sample.pixels.transpose(order)
        lines = np.s_[:, :, np.linspace(0, pixels.shape[2] - 1, _LINES).astype(int)]
        valid = None if sample.valid is None else sample.valid.transpose(order)[lines]
        pixels = np.ascontiguousarray(pixels[lines])
        pixels = pixels if valid is None else np.where(valid, pixels, np.nan)
        starts = _run_starts(pixels[:, 1:] == pixels[:, :-1])
        found.append(pixels[:, : starts.shape[1]][starts])
        zeros += np.count_nonzero(pixels == 0) / pixels.size / 2
    values, counts = np.unique(np.concatenate(found), return_counts=True)
    return values[np.argsort(-counts)[:2]].tolist(), zeros


def _beyond_ends(sample: Tile, areas: np.ndarray) -> np.ndarray:
    """(N, _BEYOND): the pixels that follow the areas, in each of the four directions."""
    found = []
    for order in _AS_COLUMNS:
        for way in 1, -1:
            inside, pixels = (x.transpose(order)[:, ::way] for x in (areas, sample.pixels))
            ends = inside[:, :-_BEYOND] & ~inside[:, 1:][:, : 1 - _BEYOND]
            z, y, x, c = (i[:, None] for i in np.unravel_index(np.flatnonzero(ends), ends.shape))
            index = z, y + np.arange(1, _BEYOND + 1), x, c
            valid = data_of(sample).transpose(order)[:, ::way][index]
            found.append(pixels[index][valid.all(1)])
    return np.concatenate(found, dtype=np.float64)


def _run_ends(same: np.ndarray) -> int:
    starts = (_run_starts(same.transpose(order)) for order in _AS_COLUMNS)
    return sum(int(np.count_nonzero(each[:, 1:] != each[:, :-1])) for each in starts)


def _lone(pixels: np.ndarray) -> int:
    return int(np.count_nonzero(pixels & ~over_ring(np.logical_or, pixels, False)))


def _is_scattered(same: np.ndarray) -> bool:
    """Whether two marked pixels of a 2 x 2 square often lie on a diagonal.

    By chance a third of them do, and at the edge of a shape hardly any.
    """
    a, b, c, d = same[:, :-1, :-1], same[:, :-1, 1:], same[:, 1:, :-1], same[:, 1:, 1:]
    crossed = np.count_nonzero((a == d) & (b == c) & (a != b))
    return bool(crossed > 0.2 * np.count_nonzero((a != d) & (b != c)))


def _has_body(sample: Tile, areas: np.ndarray) -> bool:
    """Whether what lies between the areas is wider than the soft strokes of a plot."""
    rest, near = data_of(sample) & ~areas, over_square(np.logical_or, areas, _BEYOND - 1, False)
    return bool(np.count_nonzero(rest & ~near) > 0.2 * np.count_nonzero(rest))


def _judged(fill: Fill, sample: Tile) -> Fill | None:
    same = fill.matches(sample)
    areas = _areas(same)
    offsets = abs(_beyond_ends(sample, areas) - fill.value)
    if not (ends := len(offsets)):
        return None
    # Clipped noise ramps down to the value, and leaves strays of it and of data around the runs.
    first, second = np.median(offsets[:, :2], axis=0)
    lone, lone_data = _lone(same), _lone(~same)
    is_abrupt = first > 0.6 * second
    is_clean = np.count_nonzero(same & ~areas) + lone_data < 0.1 * ends
    # After a hole the data goes on, where a stroke of print is soon followed by paper again.
    returns = np.mean(offsets[:, 1:] == 0)
    repeats = np.mean((offsets[:, 1:] == offsets[:, :-1]) | (offsets[:, 1:] == 0))
    goes_on = returns < 0.3 and ((is_abrupt and repeats < 0.55) or (is_clean and repeats < 0.8))
    if goes_on and _has_body(sample, areas):
        apart = np.quantile(offsets[offsets > 0], 0.002) > 4 * np.median(abs(np.diff(offsets)))
        is_reserved = lone <= (0.5 if apart else 0.01) * ends
        return replace(fill, is_reserved=is_reserved, was_seen=bool(same.mean() > 0.005))
    # Sparse photons leave long runs of zeros by chance, and then many more lone counts.
    is_chance = lone_data > 0.1 * _run_ends(same) or _is_scattered(same)
    if not is_chance and (is_clean or (is_abrupt and lone + lone_data < 0.1 * ends)):
        return replace(fill, is_hole=False, is_reserved=lone == 0)
    return None
