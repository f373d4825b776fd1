"""Resampling the Y and X of (Z, Y, X, ...). Beyond its ends, an image repeats its last pixel."""

from fewatoms.base.arrays import Array, namespace


def halved(pixels: Array) -> Array:
    """The means of 2 x 2 cells."""
    for _ in range(2):
        if pixels.shape[1] % 2:
            pixels = namespace(pixels).concat([pixels, pixels[:, -1:]], 1)
        pixels = (pixels[:, ::2] + pixels[:, 1::2]).swapaxes(1, 2)
    return pixels / 4


def _before_and_after(pixels: Array) -> tuple[Array, Array]:
    padded = namespace(pixels).concat([pixels[:, :1], pixels, pixels[:, -1:]], 1)
    return padded[:, :-2], padded[:, 2:]


def smoothed(pixels: Array) -> Array:
    """The means of 3 x 3 squares."""
    for _ in range(2):
        before, after = _before_and_after(pixels)
        pixels = (before + pixels + after).swapaxes(1, 2)
    return pixels / 9


def doubled(pixels: Array) -> Array:
    """By linear interpolation."""
    for _ in range(2):
        pixels = pixels.swapaxes(1, 2)
        slices, rows, *rest = pixels.shape
        pairs = [pixels + (side - pixels) / 4 for side in _before_and_after(pixels)]
        pixels = namespace(pixels).stack(pairs, 2).reshape(slices, 2 * rows, *rest)
    return pixels
