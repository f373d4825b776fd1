"""A sensor's counts as LibRaw reads them: their levels, their clipping, and their development."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fewatoms.base.neighbours import over_ring
from fewatoms.base.regions import row_strips
from fewatoms.image import Pixels
from fewatoms.noise.mosaic.estimate import ceiling

_MOST_EXTRA_BITS = 4
_TOP = 2**16 - 1
_STRIP_ROWS = 240
"""A multiple of every pattern's period."""
_LOWEST_CEILING = 0.5
"""Of the stated range. No sensor clips below it."""


@dataclass(eq=False)
class Counts:
    """LibRaw develops whatever its buffer holds, so `samples` is a copy."""

    raw: Any
    is_plain: bool
    """Whether the samples, the levels and the pattern say all that developing needs."""

    def __post_init__(self) -> None:
        # LibRaw changes what it reports as it develops.
        self.white, self.sizes = int(self.raw.white_level), self.raw.sizes
        self.count, buffer = int(self.raw.num_colors), self.raw.raw_image_visible
        self._buffer = buffer if buffer.ndim == 2 else buffer[..., : self.count]
        self.samples = self._buffer.copy()
        self.blacks = np.array(self.raw.black_level_per_channel)[self.channels]
        shot, daylight = self.raw.camera_whitebalance[:3], self.raw.daylight_whitebalance[:3]
        self.daylight = np.array(daylight if min(daylight) > 0 else (1, 1, 1))
        self.balance = np.array(shot) if min(shot) > 0 else self.daylight
        self.black = int(self.blacks.min())
        self.top = max(self.white, int(self.samples.max()))

    @cached_property
    def channels(self) -> np.ndarray:
        """LibRaw's number for each site of one period, or for each sample of a pixel."""
        if self.samples.ndim == 3:
            return np.arange(self.count).reshape(1, 1, -1)
        if self.count == 1:
            return np.zeros((1, 1), int)
        top, left, period = self.sizes.top_margin, self.sizes.left_margin, len(self.raw.raw_pattern)
        sites = product(range(top, top + period), range(left, left + period))
        return np.reshape([self.raw.raw_color(*site) for site in sites], (period, period))

    @cached_property
    def colours(self) -> np.ndarray:
        """`channels`, with the second green counted as the first."""
        return np.where(self.channels < self.count, self.channels, 1)

    @property
    def is_mosaic(self) -> bool:
        return len(self.channels) > 1

    @property
    def factor(self) -> int:
        """What counts can be multiplied by in 16 bits, so that rounding loses little."""
        spare = (_TOP // max(self.top, 1)).bit_length() - 1
        return 2 ** min(spare, _MOST_EXTRA_BITS) if self.is_plain else 1

    def _tiled(self, cell: np.ndarray, window: tuple[slice, ...]) -> np.ndarray:
        y, x = (np.arange(part.start, part.stop) % len(cell) for part in window[:2])
        return cell[:, x][y][:, :, *window[2:]]

    def levelled(self, window: tuple[slice, ...]) -> np.ndarray:
        """Floats with one black level for all sites."""
        excess = (self.blacks - self.black).astype(np.float32)
        return self.samples[window] - self._tiled(excess, window)

    def stored(self, pixels: Pixels, factor: int) -> np.ndarray:
        """Undoes `levelled`, and multiplies by the factor."""
        result = np.empty(pixels.shape, np.uint16)
        for rows in row_strips(len(result), _STRIP_ROWS):
            window = rows, *(slice(0, size) for size in result.shape[1:])
            values = pixels[window] + self._tiled(self.blacks - self.black, window)
            result[rows] = np.rint(values * factor).clip(0, min(self.top * factor, _TOP))
        return result

    @cached_property
    def _ceilings(self) -> np.ndarray:
        """For each site of one period: where it clips, or infinity."""
        period, found = len(self.colours), np.full(self.colours.shape, np.inf)
        for colour in np.unique(self.colours):
            places = np.argwhere(self.colours == colour)
            sites = (self.samples[y::period, x::period, *rest] for y, x, *rest in places)
            bright = self.black + _LOWEST_CEILING * (self.white - self.black)
            values = np.concatenate([each[each > 0.9 * bright] for each in sites])
            if (level := ceiling(values, self.black)) > bright:
                found[self.colours == colour] = level
        return found

    def whiten(self, stored: np.ndarray, factor: int) -> None:
        """Raise the sites that clip below white, as far as their neighbours show more light.

        Green clips first, so a highlight would otherwise turn pink once it is white balanced.
        """
        ceilings = np.where(self._ceilings < self.white, self._ceilings, np.inf)
        if self.count != 3 or not np.isfinite(ceilings).any():
            return
        gains = (self.balance / self.balance.min()).astype(np.float32)[self.colours]
        blacks, reach = np.float32(factor) * self.blacks.astype(np.float32), int(self.is_mosaic)
        for rows in row_strips(len(stored), _STRIP_ROWS):
            wide = slice(max(rows.start - reach, 0), min(rows.stop + reach, len(stored)))
            window = wide, *(slice(0, size) for size in stored.shape[1:])
            clipped = self.samples[window] >= self._tiled(ceilings, window)
            if not clipped.any():
                continue
            gain, black = self._tiled(gains, window), self._tiled(blacks, window)
            light = (stored[window] - black) * gain
            if self.is_mosaic:
                # Where the green sites lie side by side, the ring still holds red or blue.
                brightest = over_ring(np.maximum, light[None, ..., None], 0)[0, ..., 0]
            else:
                brightest = light.max(2, keepdims=True)
            raised = np.rint(black + brightest / gain).clip(stored[window], self.white * factor)
            raised = np.where(clipped, np.maximum(raised, stored[window]), stored[window])
            stored[rows] = raised[rows.start - wide.start : rows.stop - wide.start]

    def developed(self, stored: np.ndarray, factor: int, **options: Any) -> np.ndarray:
        """With the camera's white balance. No exposure is taken from the picture itself, so every
        frame of a sequence matches."""
        self._buffer[...] = stored
        if factor > 1:
            excess = np.zeros(4, int)
            excess[self.channels] = (self.blacks - self.black) * factor
            options |= {
                "user_black": self.black * factor,
                "user_cblack": excess.tolist(),
                "user_sat": (self.white - self.black) * factor,
            }
        # LibRaw's threads race on X-Trans, and spoil other pixels in each run.
        with threadpool_limits(1 if len(self.channels) == 6 else None, "openmp"):
            return self.raw.postprocess(
                use_camera_wb="user_wb" not in options,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                **options,
            )

    def measured_matrix(self) -> np.ndarray:
        """From balanced colours to sRGB. LibRaw applies it for some cameras without telling it,
        so it is given three bands of pale colours to develop."""
        colours, probe = (4 + np.eye(3)) / 10, np.empty_like(self.samples)
        for band, colour in zip(np.array_split(range(len(probe)), 3), colours, strict=True):
            rows = slice(band[0], band[-1] + 1)
            cell = self.blacks + colour[self.colours] * (self.white - self.black)
            probe[rows] = self._tiled(np.rint(cell), (rows, slice(0, probe.shape[1])))
        linear = {"gamma": (1, 1), "output_bps": 16, "user_wb": [1] * 4}
        picture = self.developed(probe, 1, half_size=True, user_flip=0, **linear)
        seen = [np.median(band[:, ::16], (0, 1)) for band in np.array_split(picture, 3)]
        return np.linalg.solve(colours, np.array(seen) / _TOP).T
