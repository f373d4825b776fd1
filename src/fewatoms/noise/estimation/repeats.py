"""Images that were enlarged by repeating their pixels, whose noise is found at the first size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewatoms.noise.estimation.windows import Window
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.model import NoiseModel

_MOST_REPEATS = 4
"""Larger squares are more likely the cells of a chart."""


def _repeats(windows: Sequence[Window], axis: int) -> int:
    period = 0
    for window in windows:
        lines = window.pixels.swapaxes(0, axis)
        changes = np.flatnonzero((lines[1:] != lines[:-1]).any((1, 2)))
        period = int(np.gcd.reduce(np.diff(changes), initial=period))
        if period == 1:
            break
    return period if 0 < period <= _MOST_REPEATS else 1


def repeats(windows: Sequence[Window]) -> tuple[int, int]:
    """How many times each row is there, and each column."""
    return _repeats(windows, 0), _repeats(windows, 1)


def shrunk(window: Window, down: int, across: int) -> Window:
    valid = None if window.valid is None else window.valid[::down, ::across]
    origin = window.origin[0] // down, window.origin[1] // across
    return Window(window.pixels[::down, ::across], valid, origin)


def enlarged(model: NoiseModel, down: int, across: int, shape: tuple[int, int]) -> NoiseModel:
    """The model of a shrunk image, for the image of this shape."""
    radius = model.gaussian.radius
    reach = (radius + 1) * max(down, across) - 1
    lag, first_lag = np.arange(-reach, reach + 1)[:, None], np.arange(-radius, radius + 1)
    rows, columns = ((1 - np.abs(lag / n - first_lag)).clip(min=0) for n in (down, across))
    lags = (rows @ model.gaussian.autocovariance.transpose(2, 3, 0, 1) @ columns.T).transpose(
        2, 3, 0, 1
    )
    level_map = model.level_map and replace(model.level_map, height=shape[0], width=shape[1])
    return replace(model, gaussian=GaussianNoise(lags), level_map=level_map)
