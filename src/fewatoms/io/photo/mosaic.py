"""A colour filter mosaic as frames, and back."""

import numpy as np


def phases_of(mosaic: np.ndarray, period: int) -> np.ndarray:
    """One frame for each place in the filter's pattern: 4 for Bayer, 36 for X-Trans.

    Frames share a noise model, as one sensor's pixels do. Joining them as colours gains nothing,
    since they are aliased and offset from one another.
    """
    for axis, size in enumerate(mosaic.shape):
        if size % period:  # complete the last cell from the one before it
            places = np.arange(size + -size % period)
            mosaic = mosaic.take(np.where(places < size, places, places - period), axis)
    height, width = (size // period for size in mosaic.shape)
    cells = mosaic.reshape(height, period, width, period).transpose(1, 3, 0, 2)
    return cells.copy().reshape(period**2, height, width)


def mosaic_of(phases: np.ndarray) -> np.ndarray:
    count, height, width = phases.shape
    period = round(count**0.5)
    cells = phases.reshape(period, period, height, width).transpose(2, 0, 3, 1)
    return cells.reshape(height * period, width * period)
