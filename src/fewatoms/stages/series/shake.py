"""Drift and shake, undone by whole pixels, which leaves the noise as it is.

What remains of a shift is under half a pixel, and costs a dictionary two more atoms.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.tile import ALIGNMENT, Halo, Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.series.scales import filtered_covariance
from fewatoms.stages.series.dictionary import SeriesDictionary
from fewatoms.stages.series.stack import Stack

_REACH = 16
_MOST_SIDE, _LEAST_SIDE = 192, 24
_BLURS = 0.8, 6.0
"""Detail between these scales is compared."""
_ROUNDS = 8
_CERTAIN, _LIKELY = 4.5, 1.5
"""In standard deviations of a shift's gain: to believe that there is shake, and then each shift."""
_LEAST_GAIN = 0.03
"""Of the correlation. A change of contrast moves the peak by less."""
_LEAST_PEAK = 0.5
_ENOUGH_VIEWS = 16


def shifts_of(stack: Stack, noise: GaussianNoise) -> np.ndarray:
    """(T, 2): how far down and across the scene lies in each frame."""
    from scipy import fft

    count, depth, height, width, channels = stack.pixels.shape
    shifts = np.zeros((count, 2), int)
    if min(height, width) < _LEAST_SIDE:
        return shifts
    y, x = (slice(max(n - _MOST_SIDE, 0) // 2, (n + _MOST_SIDE) // 2) for n in (height, width))
    planes = stack.pixels[:, depth // 2, y, x] @ np.ones(channels, np.float32)
    planes /= np.sqrt(filtered_covariance(noise, np.full((2, 2), 0.5)).sum())
    if stack.level is not None:
        planes /= stack.level[:, depth // 2, y, x].mean((1, 2))[..., None]
    shape = planes.shape[1:]
    ramps = (np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)).clip(max=8) / 8 for n in shape)
    taper = np.outer(*ramps).astype(np.float32)
    down, across = 2 * np.pi * fft.fftfreq(shape[0]), 2 * np.pi * fft.rfftfreq(shape[1])
    fine, coarse = (np.exp(-(blur**2) * (down[:, None] ** 2 + across**2)) for blur in _BLURS)
    spectra = fft.rfft2((planes - planes.mean((1, 2), keepdims=True)) * taper)
    band = (fine - coarse).astype(np.float32)
    reach = min(_REACH, min(shape) // 4)
    tried = np.indices((2 * reach + 1,) * 2).reshape(2, -1) - reach

    for _ in range(_ROUNDS):
        rows, columns = (
            np.exp(1j * np.outer(moves, axis)).astype(np.complex64)
            for moves, axis in zip(shifts.T, (down, across), strict=True)
        )
        steady = spectra * rows[:, :, None] * columns[:, None]
        # A frame would match its own noise.
        others = (steady.sum(0) - steady) * band
        scores = fft.irfft2(spectra * others.conj(), shape)
        best = tried[:, scores[:, *tried].argmax(1)]
        peaks = scores[np.arange(count), *best]
        overlaps = fft.irfft2((abs(others) ** 2).mean(0), shape)
        chance = np.sqrt(2 * (overlaps[0, 0] - overlaps[*best]).clip(min=0))
        # A frame of another scene has a best shift too.
        gains = (peaks - scores[:, 0, 0]) * (peaks > _LEAST_PEAK * np.median(peaks))
        certain = (gains > _CERTAIN * chance) & (gains > _LEAST_GAIN * peaks)
        if count == 2:  # each would move to the other
            return np.array([[0, 0], best[:, 1] * certain[1]])
        if np.count_nonzero(certain) < 0.02 * count:
            return np.zeros_like(shifts)
        found = np.where((gains > _LIKELY * chance)[:, None], best.T, 0)
        found = (found - np.median(found, 0).astype(int)).clip(-reach, reach)
        shifts, changed = found, (found != shifts).any(1)
        if changed.mean() < 0.03:
            break
    return shifts


def _sources(wanted: slice, shifts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """(T, length) each: where a frame shows these places, mirrored at its ends; and if it does."""
    places = np.arange(wanted.start, wanted.stop) + shifts[:, None]
    mirrored = np.where(places < size, np.maximum(places, -1 - places), 2 * size - 1 - places)
    return mirrored.clip(0, size - 1), places == mirrored


def _strips(marks: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """The runs of whole rows and of whole columns that are marked."""
    height, width = marks.shape
    for axis in (0, 1):
        ends = np.flatnonzero(np.diff(marks.all(1 - axis), prepend=False, append=False))
        for start, stop in ends.reshape(-1, 2).tolist():
            own = slice(start // ALIGNMENT * ALIGNMENT, stop)
            yield (slice(0, height), own) if axis else (own, slice(0, width))


@dataclass(frozen=True, eq=False)
class Steadied:
    """Each frame's result goes back to its own place."""

    inner: SeriesDictionary

    @property
    def halo(self) -> Halo:
        return self.inner.halo

    def __call__(self, tile: Tile) -> Array:
        stack = Stack.of(tile)
        if not (shifts := shifts_of(stack, self.inner.learner.noise)).any():
            return self.inner(tile)
        steady, corner, views = on_canvas(stack, shifts)
        level = None if steady.level is None else like(steady.level, tile.pixels)
        canvas = replace(steady, pixels=like(steady.pixels, tile.pixels), level=level)
        enough = min(len(shifts) / 2 + 0.1, _ENOUGH_VIEWS)
        inner = replace(self.inner, plane=views.shape, seen=views.clip(min=enough) / len(shifts))
        mixed = Stack.of(replace(canvas, pixels=inner(canvas)))
        y, x = tile.core[1:]
        result = np.empty_like(stack.pixels[:, :, y, x])
        for number, (top, left) in enumerate((y.start, x.start) - corner - shifts):
            own = np.s_[top : top + result.shape[2], left : left + result.shape[3]]
            result[number] = mixed.pixels[number, :, *own]
            self._redo_alone(result[number], stack, number, views[own] < enough)
        return stack.folded(result)

    def _redo_alone(self, result: np.ndarray, stack: Stack, number: int, rare: np.ndarray) -> None:
        """The strips along the edges that few frames see."""
        for part in _strips(rare):
            y, x = (
                slice(core.start + own.start, core.start + own.stop)
                for core, own in zip(stack.tile.core[1:], part, strict=True)
            )
            alone = stack.run(self.inner.alone, stack.frame(number, (y, x)))
            np.copyto(result[:, *part], alone, where=rare[*part][..., None])


def on_canvas(stack: Stack, shifts: np.ndarray) -> tuple[Tile, np.ndarray, np.ndarray]:
    """A tile in which the scene stands still, and that holds every frame's core.

    Also where it starts among the stack's pixels, and how many frames see each of its pixels.
    """
    corner, axes = [], []
    for core, size, moves in zip(
        stack.tile.core[1:], stack.pixels.shape[2:4], shifts.T, strict=True
    ):
        start, stop = max(core.start - ALIGNMENT, 0), min(core.stop + ALIGNMENT, size)
        corner.append(start - moves.max())
        axes.append(_sources(slice(corner[-1], stop - moves.min()), moves, size))
    (rows, in_rows), (columns, in_columns) = axes

    def moved(frames: np.ndarray) -> np.ndarray:
        return np.stack([f[:, y][:, :, x] for f, y, x in zip(frames, rows, columns, strict=True)])

    pixels = moved(stack.pixels)
    seen = (in_rows[:, :, None] & in_columns[:, None]).astype(np.float32)
    views = seen.sum(0)
    mean = np.einsum("tyx,tzyxc->zyxc", seen, pixels) / views.clip(min=1)[..., None]
    # Beyond its edges a frame shows the mean scene, with the changes and noise of its mirror image.
    for frame, y, x, shift in zip(pixels, rows, columns, shifts, strict=True):
        y, x = (
            (own - move - start).clip(0, len(own) - 1)
            for own, move, start in zip((y, x), shift, corner, strict=True)
        )
        frame += (mean - mean[:, y][:, :, x]) * (views > 0)[..., None]
    level = None if stack.level is None else moved(stack.level).reshape(-1, *views.shape)
    tile = Tile.whole(pixels.reshape(-1, *pixels.shape[2:]))
    return replace(tile, level=level, slices=stack.tile.slices), np.array(corner), views
