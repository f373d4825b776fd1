"""The windows that noise is estimated from, and what their values show without any statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.laws import Transform

_SAMPLED_ROWS = 64


@dataclass(frozen=True, eq=False)
class Window:
    pixels: np.ndarray
    """(Y, X, C), finite even where they are not valid."""
    valid: np.ndarray | None
    """(Y, X)."""
    origin: tuple[int, int]
    clipped: np.ndarray | None = None

    @classmethod
    def of(cls, tile: Tile) -> Self | None:
        """None if it holds no data."""
        pixels, usable = tile.pixels[0], np.isfinite(tile.pixels[0])
        if tile.valid is not None:
            usable &= tile.valid[0]
        if usable.all():
            return cls(pixels, None, tile.origin[1:]) if pixels.size else None
        valid = usable.all(-1)
        if not valid.any():
            return None
        first = np.unravel_index(valid.argmax(), valid.shape)
        return cls(np.where(valid[..., None], pixels, pixels[first]), valid, tile.origin[1:])

    def patched(self) -> Self:
        """Lone holes take their neighbours' mean, so that a hot pixel does not cost a block."""
        if self.valid is None:
            return self
        known, pixels, valid = np.pad(self.valid, 1), self.pixels.copy(), self.valid.copy()
        lone = ~valid & known[:-2, 1:-1] & known[2:, 1:-1] & known[1:-1, :-2] & known[1:-1, 2:]
        y, x = np.nonzero(lone)
        pixels[y, x] = (
            pixels[y - 1, x] + pixels[y + 1, x] + pixels[y, x - 1] + pixels[y, x + 1]
        ) / 4
        return replace(self, pixels=pixels, valid=valid | lone)

    def clipped_at(self, limits: Sequence[float]) -> Self:
        clipped = np.zeros(self.pixels.shape, bool)
        for limit in limits:
            clipped |= self.pixels == limit
        return replace(self, clipped=clipped if clipped.any() else None)

    def stabilised(self, transform: Transform) -> Self:
        return replace(self, pixels=transform.stabilise(self.pixels), clipped=None)


def neighbours(windows: Sequence[Window]) -> tuple[np.ndarray, np.ndarray]:
    """(N, C) each: some valid pixels, and the valid pixel to the right of each."""
    step = max(sum(len(window.pixels) for window in windows) // _SAMPLED_ROWS, 1) | 1
    pairs = []
    for number, window in enumerate(windows):
        chosen = slice(number % min(step, len(window.pixels)), None, step)
        rows = window.pixels[chosen].astype(np.float64)
        valid = np.ones(rows.shape[:2], bool) if window.valid is None else window.valid[chosen]
        both = valid[:, :-1] & valid[:, 1:]
        pairs.append((rows[:, :-1][both], rows[:, 1:][both]))
    left, right = (np.concatenate(side) for side in zip(*pairs, strict=True))
    return left, right


def clipping_ends(values: np.ndarray, limits: tuple[float, float] | None) -> tuple[float, float]:
    """The limits, or the extremes where values pile up short of them, as floats clipped to 1 do."""
    ends = list(limits or (-np.inf, np.inf))
    distinct, counts = np.unique(values, return_counts=True)
    for end, inner in [(0, 1), (-1, -2)] if len(distinct) > 16 else []:
        if counts[end] > max(0.001 * values.size, 2 * counts[inner]):
            ends[end] = distinct[end]
    return float(ends[0]), float(ends[1])


def count_lattice(left: np.ndarray, right: np.ndarray) -> tuple[float, float] | None:
    """If the darkest values are photon counts: the value of no count, and the step of one.

    Two neighbours split their sum like coin tosses, so their squared difference averages the sum.
    """
    values = np.unique(left)[:12]
    if len(values) < 2:
        return None
    black, step = float(values[0]), float(values[1] - values[0])
    steps = (values - black) / step
    if np.abs(steps - steps.round()).max() > 0.01:
        return None
    total = (left + right - 2 * black) / step
    dark = (total > 0.5) & (total < 10.5)
    if np.count_nonzero(dark) < 50:
        return None
    dispersion = np.sum(((left - right)[dark] / step) ** 2) / total[dark].sum()
    return (black, step) if 0.85 < dispersion < 1.25 else None


def only_counts(left: np.ndarray, right: np.ndarray, black: float, step: float) -> bool:
    """Whether a mostly dark image differs as photon counts do, at every brightness."""
    left, right = (left - black) / step, (right - black) / step
    total = left + right
    few, many = (total > 1.5) & (total < 10.5), total > 10.5
    if np.median(left) > 6 or np.count_nonzero(few) < 10:
        return False
    near, far = (
        np.abs(a - b) / np.sqrt((a + b).clip(min=1))
        for a, b in [(left, right), (left[:-1], right[1:])]
    )
    # Edges add to the differences, and the median of unit noise is 0.67.
    bright = np.count_nonzero(many) < 30 or 0.5 < np.median(near[many]) < 1
    # Counts differ as much from their neighbours as from the next pixel on, and a picture less.
    white = far.clip(max=2).mean() < 1.25 * near.clip(max=2).mean()
    return bool(bright and white and 0.7 < np.mean(near[few] ** 2) < 1.4)
