"""What each cell of an image shows: its power spectrum, and how Gaussian its detail is.

A cell is measured over 32 x 32 pixels under a taper, and cells lie 16 pixels apart.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.base.bases import OPPONENTS
from fewatoms.noise import spectrum
from fewatoms.noise.estimation.cells.quiet import quiet_powers
from fewatoms.noise.estimation.cells.waves import LARGEST, TERMS, bin_weights, constant_terms, waves
from fewatoms.noise.spectrum import SIDE, TAPER
from fewatoms.noise.statistics import median, quantiles

STEP = SIDE // 2
SHAPE_FEATURES = 21
_FLAT = 6
"""The last of each scale's features: how much of the cell is flat."""
_LEAST_DATA = 0.2
"""The share of a cell that must be data."""


class Cells(NamedTuple):
    """Each field starts with the axes (planes, rows, columns)."""

    power: Array
    """(..., C, BINS) along the colour axes."""
    shape: Array
    """(..., SHAPE_FEATURES): moments of the Haar detail at three scales, free of its size."""
    quiet: Array
    """(..., C, QUIET): the powers of its quietest blocks."""
    brightness: Array
    active: Array
    """1 where a cell has enough data that varies, else 0."""


class Gauge(NamedTuple):
    """How an image's pixels are put before they are measured. It is the same for all its tiles."""

    centre: float
    unit: float
    """A typical step between neighbours."""
    spike: float
    """In units: a pixel may always stand this far out from its neighbours."""
    axes: np.ndarray
    """(C, C): orthonormal rows, along which the noise of the channels is uncorrelated."""

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray | None = None) -> Self:
        """From (N, Y, X, C) windows without holes, of which `valid` (N, Y, X) marks the data."""
        count, height, width, channels = planes.shape
        chosen = slice(None, None, count * height * width // 2**14 | 1)
        rows = planes.reshape(-1, width, channels)[chosen].astype(np.float64)
        steps = np.diff(rows, axis=1)
        if valid is not None:
            known = valid.reshape(-1, width)[chosen]
            steps *= (known[:, 1:] & known[:, :-1])[..., None]
        sizes, unit, spike = abs(steps).ravel(), 0.0, 0.0
        if moving := int(np.count_nonzero(sizes)):
            ranks = [len(sizes) - moving + moving // 2, int(0.98 * len(sizes))]
            unit, spike = np.sort(sizes)[ranks].tolist()
        unit = unit or float(np.ptp(planes) or 1)
        axes = _principal_axes(steps / unit) if channels > 1 else np.eye(1)
        return cls(median(rows[:, ::8]), unit, spike / unit, axes)


def _principal_axes(steps: np.ndarray) -> np.ndarray:
    """Of the steps in the quieter runs of a row, which are mostly noise. Strongest first."""
    length, channels = min(steps.shape[1], 8) or 1, steps.shape[2]
    runs = steps[:, : steps.shape[1] // length * length].reshape(-1, length, channels)
    energy = np.einsum("nic,nic->n", runs, runs)
    covariance = np.zeros((channels, channels))
    if energy.any():
        quiet = (energy > 0) & (energy <= quantiles(energy[energy > 0], 0.7)[0])
        scaled = (runs[quiet] / np.sqrt(energy[quiet])[:, None, None]).reshape(-1, channels)
        covariance = scaled.T @ scaled / quiet.sum()
    # Where the noise has no preferred axes, luma and chroma suit the picture best.
    least = max(float(np.linalg.eigvalsh(covariance)[0]), 1e-9)
    covariance += 0.4 * least * (OPPONENTS.T * [3, 1, 0]) @ OPPONENTS
    return np.linalg.eigh(covariance)[1].T[::-1].copy()


@cache
def _binning() -> tuple[np.ndarray, np.ndarray]:
    """What takes the terms' squares, and their cross products, to bin powers."""
    # A frequency and its mirror image share four terms, whose cross products tell them apart.
    upper, lower = bin_weights()
    squares = np.tile(upper + lower, (2, 2, 1))
    return squares.reshape(-1, spectrum.BINS), 2 * (lower - upper).reshape(TERMS**2, -1)


def _halves(x: Array, axis: int) -> Array:
    """Blocks of STEP on the axis after this one become overlapping windows of SIDE."""
    before = (slice(None),) * axis
    return namespace(x).concatenate([x[*before, :-1], x[*before, 1:]], axis=axis + 1)


def powers(planes: Array, keep_mean: bool = False) -> Array:
    """(N, rows, columns, BINS) of (N, Y, X) planes whose sides are multiples of STEP."""
    xp, (count, height, width) = namespace(planes), planes.shape
    squares, crosses = _binning()
    constant, transform = like(constant_terms(), planes), like(waves(), planes)
    down = transform @ _halves(planes.reshape(count, height // STEP, STEP, width), 1)
    down = down.reshape(count, -1, 2 * TERMS, width // STEP, STEP).swapaxes(2, 3)
    down = xp.concatenate([down[:, :, :-1], down[:, :, 1:]], axis=4)
    grid = down.shape[:3]
    terms = (down.reshape(-1, SIDE) @ transform.T).reshape(-1, 2 * TERMS, 2 * TERMS)
    if not keep_mean:
        terms[:, :2, :2] -= terms[:, :1, :1] * (constant[:, None] * constant)
    terms, cos, sin = astype(terms, "float32"), slice(TERMS), slice(TERMS, None)
    cross = terms[:, cos, cos] * terms[:, sin, sin] - terms[:, cos, sin] * terms[:, sin, cos]
    terms *= terms
    power = terms.reshape(len(terms), -1) @ like(squares, terms)
    power += cross.reshape(len(terms), -1) @ like(crosses, terms)
    return power.clip(min=0).reshape(*grid, -1)


@cache
def _pooling(length: int, block: int, tapered: bool) -> np.ndarray:
    """(cells, length): means over each cell, of entries that lie `block` to a step."""
    weights = TAPER.reshape(2 * block, -1) ** 2 if tapered else np.ones((2 * block, 1))
    matrix = np.zeros((length // block - 1, length), np.float32)
    for cell, row in enumerate(matrix):
        row[cell * block : (cell + 2) * block] = weights.sum(1) / weights.sum()
    return matrix


def _cell_means(x: Array, block: int, tapered: bool = False) -> Array:
    down, across = (like(_pooling(length, block, tapered), x) for length in x.shape[-2:])
    return down @ x @ across.T


def shares(marks: Array) -> Array:
    """(N, rows, columns): how much of each of `measure`'s cells is marked in (N, Y, X)."""
    if min(marks.shape[1:]) < SIDE:
        marks = _cut(marks, *(_mirror_index(n, 0, max(n, SIDE)) for n in marks.shape[1:]))
    height, width = (n // STEP * STEP for n in marks.shape[1:])
    return _cell_means(astype(marks[:, :height, :width], "float32"), STEP, tapered=True)


def _haar_moments(plane: Array, block: int) -> tuple[Array, Array]:
    """(8, N, rows, columns) moments of the detail in squares of 2 x 2, and the squares' sums."""
    xp = namespace(plane)
    sums, steps = plane[:, ::2] + plane[:, 1::2], plane[:, ::2] - plane[:, 1::2]
    across = astype(sums[..., ::2] - sums[..., 1::2], "float32")
    steps = astype(steps, "float32")
    down, diagonal = steps[..., ::2] + steps[..., 1::2], steps[..., ::2] - steps[..., 1::2]
    finest = diagonal * diagonal
    energy = across * across + down * down + finest
    size = xp.sqrt(energy)
    # The product of the three details is the square's third central moment.
    skew, flat = across * down * diagonal, astype(energy == 0, "float32")
    maps = energy, size, xp.sqrt(size), energy * size, skew, finest, abs(diagonal), flat
    return _cell_means(xp.stack(maps), block), sums[..., ::2] + sums[..., 1::2]


def _shape_of(moments: Array) -> list[Array]:
    """Each is near 0 for white Gaussian noise."""
    xp = namespace(moments)
    energy, size, root, cube, skew, finest, finest_size, flat = moments
    energy = energy + 1e-20

    def log(ratio: Array) -> Array:
        return xp.log(ratio + 1e-4)

    return [
        4 * log(size * size / energy) + 0.65,
        8 * log(root * root / (size + 1e-10)) + 0.4,
        3 * log(cube / energy**1.5) - 0.6,
        xp.arcsinh(25 * skew / energy**1.5),
        log(3 * finest / energy),
        4 * log(finest_size * finest_size / (finest + 1e-20)) + 1.8,
        4 * flat,
    ]


def _without_spikes(x: Array, allowed: float) -> Array:
    """(..., Y, X) less its border, with lone outliers drawn towards their four neighbours."""
    xp = namespace(x)
    up, down, left, right = x[..., :-2, 1:-1], x[..., 2:, 1:-1], x[..., 1:-1, :-2], x[..., 1:-1, 2:]
    high = xp.maximum(xp.maximum(up, down), xp.maximum(left, right))
    low = xp.minimum(xp.minimum(up, down), xp.minimum(left, right))
    room = 2 * (high - low) + allowed
    return xp.maximum(xp.minimum(x[..., 1:-1, 1:-1], high + room), low - room)


def _mirror_index(size: int, start: int, stop: int) -> np.ndarray:
    """The places from `start` to `stop` on an axis that is mirrored at its ends."""
    period = max(2 * size - 2, 1)
    places = np.arange(start, stop) % period
    return np.minimum(places, period - places)


def _cut(x: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
    return x[:, rows.tolist()][:, :, columns.tolist()]


def _sums(pixels: Array, valid: Array | None, gauge: Gauge) -> tuple[Array, Array, Array, Array]:
    """The powers, (8, scales, ...) Haar moments, quiet powers and brightness.

    The arrays have one pixel before those that their cells cover, and two after.
    """
    xp, channels = namespace(pixels), pixels.shape[3]
    planes = (xp.moveaxis(pixels, 3, 0) - gauge.centre) * (1 / gauge.unit)
    planes = _without_spikes(planes.clip(-LARGEST, LARGEST), gauge.spike)
    brightness = _cell_means(planes[..., :-1, :-1], STEP, tapered=True).mean(0)
    if channels > 1:
        planes = (like(gauge.axes, planes) @ planes.reshape(channels, -1)).reshape(planes.shape)
    power = powers(planes.reshape(-1, *planes.shape[2:])[:, :-1, :-1])
    power = xp.moveaxis(power.reshape(channels, -1, *power.shape[1:]), 0, 3)
    # Off the image's grid, where the squares of an enlarged picture would hold no detail.
    plane, moments = planes[0, :, 1:, 1:], []
    for block in (STEP // 2, STEP // 4, STEP // 8):
        found, plane = _haar_moments(plane, block)
        moments.append(found)
    known = None if valid is None else valid[:, 2:-1, 2:-1]
    quiet = xp.stack([quiet_powers(each[:, 1:, 1:], known) for each in planes], 3)
    return power, xp.stack(moments, 1), quiet, brightness


def measure(pixels: Array, valid: Array | None, gauge: Gauge, threads: int | None = 1) -> Cells:
    """Of (N, Y, X, C) pixels whose holes are filled smoothly. Powers are in the gauge's unit.

    Cell (i, j) starts at pixel (16 i, 16 j). A plane smaller than a cell is mirrored.
    """
    xp = namespace(pixels)
    rows, columns = (_mirror_index(n, -1, STEP * max(n // STEP, 2) + 2) for n in pixels.shape[1:3])
    if is_tensor(pixels):
        known = None if valid is None else _cut(valid, rows, columns)
        power, moments, quiet, brightness = _sums(_cut(pixels, rows, columns), known, gauge)
    else:
        from fewatoms.noise.estimation.cells.sums import cell_sums

        power, moments, quiet, brightness = cell_sums(
            pixels, valid, (rows, columns), gauge, threads
        )
    shape = xp.stack(_shape_of(moments), -1).clip(-8, 8)
    shape = xp.moveaxis(shape, 0, 3).reshape(*brightness.shape, -1)
    active = moments[0].sum(0) > 0
    if valid is not None:
        share = shares(valid)
        power = power / share.clip(min=_LEAST_DATA)[..., None, None]
        active &= share >= _LEAST_DATA
        shape[..., _FLAT :: _FLAT + 1] += 4 * (1 - share[..., None])  # holes are as good as flat
    brightness = brightness * gauge.unit + gauge.centre
    return Cells(power, shape, quiet, brightness, astype(active, "float32"))
