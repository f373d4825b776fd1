"""The spectrum of a cell's quietest blocks.

One edge puts power in most of a cell's bins, but leaves most of its small blocks to the noise.
"""

from functools import cache, reduce
from operator import add

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.bases import cosines
from fewatoms.noise import spectrum

_BANDS = {8: (0, 1, 1, 2, 2, 3, 3, 3), 4: (0, 1, 2, 2)}
"""For each side of a block: the band of each cosine along an axis."""
SIDES = tuple(_BANDS)
_COUNTS = [max(bands) + 1 for bands in _BANDS.values()]
QUIET = sum(count**2 for count in _COUNTS)
_STEP = spectrum.SIDE // 2
LEAST, MOST = 1e-8, 1e12
"""Of a block's power, so that its weight fits single precision."""


def _band_numbers(side: int) -> np.ndarray:
    bands = np.array(_BANDS[side])
    return bands[:, None] * (bands.max() + 1) + bands


@cache
def matrices(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A block's cosine transform, and what takes its squares to the mean of each band.

    The first band would be the block's mean. It holds the block's roughness instead, in which the
    low frequencies count most, as they do in pictures.
    """
    members = np.eye(_band_numbers(side).max() + 1)[_band_numbers(side).ravel()]
    radius = np.hypot(*np.indices((side, side))).ravel()
    members[:, 0] = np.divide(1, radius, out=np.zeros_like(radius), where=radius > 0)
    return np.kron(cosines(side), cosines(side)).T[:, 1:], (members / members.sum(0))[1:]


def _blocks(planes: Array, side: int) -> Array:
    count, height, width = planes.shape
    blocks = planes.reshape(count, height // side, side, width // side, side).swapaxes(2, 3)
    return blocks.reshape(count, height // side, width // side, side * side)


def cell_sums(x: Array, side: int) -> Array:
    """Of (N, rows, columns, features) of blocks."""
    for _ in range(2):
        halves = reduce(add, (x[:, start :: _STEP // side] for start in range(_STEP // side)))
        x = (halves[:, 1:] + halves[:, :-1]).swapaxes(1, 2)
    return x


def weighted_means(sums: Array) -> Array:
    """From the sum of the weights, followed by those of the weighted values."""
    return sums[..., 1:] / (sums[..., :1] + 1e-30)


def quiet_powers(planes: Array, valid: Array | None) -> Array:
    """(N, rows, columns, QUIET) of (N, Y, X) planes whose sides are multiples of half a cell."""
    xp, found = namespace(planes), []
    for side in _BANDS:
        transform, averager = matrices(side)
        blocks = _blocks(planes, side)
        terms = astype(blocks.reshape(-1, side**2) @ like(transform, planes), "float32")
        bands = ((terms * terms) @ like(averager, terms)).reshape(*blocks.shape[:3], -1)
        bands = bands.clip(max=MOST)
        roughness = bands[..., :1]
        # Blocks that are flat, or that were filled in, show no noise.
        weight = astype(roughness > LEAST, "float32") / roughness.clip(min=LEAST) ** 2
        if valid is not None:
            weight = weight * _blocks(astype(valid, "float32"), side).mean(3)[..., None] ** 8
        sums = cell_sums(xp.concatenate([weight, weight * bands], axis=3), side)
        found.append(weighted_means(sums))
    return xp.concatenate(found, axis=3)


@cache
def in_bins() -> np.ndarray:
    """(QUIET, BINS): takes the bands of the largest blocks to the bins that they overlap."""
    side = max(_BANDS)
    cosine = np.ceil(abs(np.fft.fftfreq(spectrum.SIDE)) * 2 * side).clip(max=side - 1).astype(int)
    members = np.eye(QUIET)[_band_numbers(side)[np.ix_(cosine, cosine)]]
    overlap = np.tensordot(members, spectrum.hats(), ((0, 1), (0, 1)))
    overlap[0] = 0
    return overlap / overlap.sum(0)


def transposed() -> np.ndarray:
    """The order of the bands in a transposed image."""
    order: list[int] = []
    for count in _COUNTS:
        order += (len(order) + np.arange(count**2).reshape(count, count).T.ravel()).tolist()
    return np.array(order)
