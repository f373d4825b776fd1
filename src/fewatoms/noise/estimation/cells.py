"""What each cell of an image shows: its power spectrum, and how Gaussian its detail is.

A cell is measured over 32 x 32 pixels under a taper, and cells lie 16 pixels apart.
"""

from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.base.bases import OPPONENTS
from fewatoms.base.parallel import map_threads
from fewatoms.noise import spectrum
from fewatoms.noise.estimation.quiet import quiet_powers
from fewatoms.noise.spectrum import SIDE, TAPER

STEP = SIDE // 2
SHAPE_FEATURES = 21
_FLAT = 6
"""The last of each scale's features: how much of the cell is flat."""
_TERMS = STEP + 1
_STRIP_VALUES = 2**16
_LEAST_DATA = 0.2
"""The share of a cell that must be data."""
_LARGEST = 1e10
"""In typical steps between neighbours: the third powers of sums must fit single precision."""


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

    @classmethod
    def joined(cls, parts: list[Self], axis: int) -> Self:
        xp = namespace(parts[0].power)
        return cls(*(xp.concatenate(each, axis=axis) for each in zip(*parts, strict=True)))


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
        sizes = np.sort(abs(steps), None)
        moving = sizes[np.searchsorted(sizes, 0, "right") :]
        unit = float(moving[len(moving) // 2] if len(moving) else np.ptp(planes) or 1)
        spike = float(sizes[int(0.98 * len(sizes))]) / unit if len(sizes) else 0.0
        axes = _principal_axes(steps / unit) if channels > 1 else np.eye(1)
        return cls(float(np.median(rows[:, ::8])), unit, spike, axes)


def _principal_axes(steps: np.ndarray) -> np.ndarray:
    """Of the steps in the quieter runs of a row, which are mostly noise. Strongest first."""
    length, channels = min(steps.shape[1], 8) or 1, steps.shape[2]
    runs = steps[:, : steps.shape[1] // length * length].reshape(-1, length, channels)
    energy = np.einsum("nic,nic->n", runs, runs)
    covariance = np.zeros((channels, channels))
    if energy.any():
        quiet = (energy > 0) & (energy <= np.quantile(energy[energy > 0], 0.7))
        scaled = (runs[quiet] / np.sqrt(energy[quiet])[:, None, None]).reshape(-1, channels)
        covariance = scaled.T @ scaled / quiet.sum()
    # Where the noise has no preferred axes, luma and chroma suit the picture best.
    least = max(float(np.linalg.eigvalsh(covariance)[0]), 1e-9)
    covariance += 0.4 * least * (OPPONENTS.T * [3, 1, 0]) @ OPPONENTS
    return np.linalg.eigh(covariance)[1].T[::-1].copy()


@cache
def _transform() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tapered cosines then sines, and what takes their squares and cross terms to bin powers."""
    phase = 2 * np.pi * np.arange(_TERMS)[:, None] * (np.arange(SIDE) - (SIDE - 1) / 2) / SIDE
    waves = np.concatenate([np.cos(phase), np.sin(phase)]) * TAPER
    # A frequency and its mirror image share four terms, whose cross products tell them apart.
    weights = spectrum.averager()
    k = np.arange(_TERMS)
    copies = np.where(k % STEP == 0, 0.5, 1)
    copies = 2 * np.outer(copies, copies)[..., None]
    upper, lower = (copies * weights[np.ix_(rows, k)] for rows in (k, -k))
    squares = np.tile(upper + lower, (2, 2, 1))
    return waves, squares.reshape(-1, spectrum.BINS), 2 * (lower - upper).reshape(_TERMS**2, -1)


def _halves(x: Array, axis: int) -> Array:
    """Blocks of STEP on the axis after this one become overlapping windows of SIDE."""
    before = (slice(None),) * axis
    return namespace(x).concatenate([x[*before, :-1], x[*before, 1:]], axis=axis + 1)


def powers(planes: Array, keep_mean: bool = False) -> Array:
    """(N, rows, columns, BINS) of (N, Y, X) planes whose sides are multiples of STEP."""
    xp, (count, height, width) = namespace(planes), planes.shape
    waves, squares, crosses = _transform()
    constant, waves = like(waves[:2].sum(1) / TAPER.sum(), planes), like(waves, planes)
    down = waves @ _halves(planes.reshape(count, height // STEP, STEP, width), 1)
    down = down.reshape(count, -1, 2 * _TERMS, width // STEP, STEP).swapaxes(2, 3)
    down = xp.concatenate([down[:, :, :-1], down[:, :, 1:]], axis=4)
    grid = down.shape[:3]
    terms = (down.reshape(-1, SIDE) @ waves.T).reshape(-1, 2 * _TERMS, 2 * _TERMS)
    if not keep_mean:
        terms[:, :2, :2] -= terms[:, :1, :1] * (constant[:, None] * constant)
    terms, cos, sin = astype(terms, "float32"), slice(_TERMS), slice(_TERMS, None)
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


def shares(marks: np.ndarray) -> np.ndarray:
    """(N, rows, columns): how much of each of `measure`'s cells is marked in (N, Y, X)."""
    for axis in 1, 2:
        size = marks.shape[axis]
        marks = marks[*[slice(None)] * axis, _mirror_index(size, 0, STEP * max(size // STEP, 2))]
    return _cell_means(marks.astype(np.float32), STEP, tapered=True)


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


def _without_spikes(x: Array, allowed: float) -> None:
    """Draws lone outliers of (..., Y, X) towards their four neighbours, in place."""
    xp = namespace(x)
    up, down, left, right = x[..., :-2, 1:-1], x[..., 2:, 1:-1], x[..., 1:-1, :-2], x[..., 1:-1, 2:]
    high = xp.maximum(xp.maximum(up, down), xp.maximum(left, right))
    low = xp.minimum(xp.minimum(up, down), xp.minimum(left, right))
    room = high - low
    room += room
    room += allowed
    high += room
    low -= room
    x[..., 1:-1, 1:-1] = xp.maximum(xp.minimum(x[..., 1:-1, 1:-1], high), low)


def _mirror_index(size: int, start: int, stop: int) -> slice | list[int]:
    if start >= 0 and stop <= size:
        return slice(start, stop)
    return np.pad(np.arange(size), SIDE + 1, "reflect")[start + SIDE + 1 : stop + SIDE + 1].tolist()


def _measure_strip(pixels: Array, valid: Array | None, gauge: Gauge) -> Cells:
    """The arrays have one more pixel all round than their cells cover."""
    xp = namespace(pixels)
    planes = xp.empty(
        (pixels.shape[3], *pixels.shape[:3]), dtype=pixels.dtype, device=pixels.device
    )
    planes[...] = xp.moveaxis(pixels, 3, 0)
    planes -= gauge.centre
    planes *= 1 / gauge.unit
    planes = planes.clip(-_LARGEST, _LARGEST)
    _without_spikes(planes, gauge.spike)
    channels = len(planes)
    brightness = _cell_means(planes[..., 1:-1, 1:-1], STEP, tapered=True).mean(0)
    if channels > 1:
        planes = (like(gauge.axes, planes) @ planes.reshape(channels, -1)).reshape(planes.shape)
    power = powers(planes.reshape(-1, *planes.shape[2:])[:, 1:-1, 1:-1])
    power = xp.moveaxis(power.reshape(channels, -1, *power.shape[1:]), 0, 3)
    # Off the image's grid, where the squares of an enlarged picture would hold no detail.
    plane, moments = planes[0, :, 2:, 2:], []
    for block in (STEP // 2, STEP // 4, STEP // 8):
        found, plane = _haar_moments(plane, block)
        moments.append(found)
    shape = xp.stack(_shape_of(xp.stack(moments, 1)), -1).clip(-8, 8)
    shape = xp.moveaxis(shape, 0, 3).reshape(*brightness.shape, -1)
    known = None if valid is None else valid[:, 2:, 2:]
    quiet = xp.stack([quiet_powers(each[:, 2:, 2:], known) for each in planes], 3)
    active = sum(each[0] for each in moments) > 0
    if valid is not None:
        share = _cell_means(astype(valid[:, 1:-1, 1:-1], "float32"), STEP, tapered=True)
        power = power / share.clip(min=_LEAST_DATA)[..., None, None]
        active &= share >= _LEAST_DATA
        shape[..., _FLAT :: _FLAT + 1] += 4 * (1 - share[..., None])  # holes are as good as flat
    brightness = brightness * gauge.unit + gauge.centre
    return Cells(power, shape, quiet, brightness, astype(active, "float32"))


def measure(pixels: Array, valid: Array | None, gauge: Gauge, threads: int | None = 1) -> Cells:
    """Of (N, Y, X, C) pixels whose holes are filled smoothly. Powers are in the gauge's unit.

    Cell (i, j) starts at pixel (16 i, 16 j). A plane smaller than a cell is mirrored.
    """
    count, height, width, channels = pixels.shape
    rows, columns = (max(size // STEP - 1, 1) for size in (height, width))
    across = _mirror_index(width, -1, STEP * (columns + 1) + 1)
    # A device takes all at once, and the CPU what fits its cache.
    budget = pixels.numel() if is_tensor(pixels) else _STRIP_VALUES
    rows_at_once = rows if is_tensor(pixels) else max(budget // (STEP * width * channels), 6)
    planes_at_once = max(budget // (max(height, SIDE) * max(width, SIDE) * channels), 1)

    def strip(place: tuple[int, int]) -> Cells:
        first, top = place
        down = _mirror_index(height, STEP * top - 1, STEP * (min(top + rows_at_once, rows) + 1) + 1)

        def cut(x: Array) -> Array:
            return x[first : first + planes_at_once][:, down][:, :, across]

        return _measure_strip(cut(pixels), None if valid is None else cut(valid), gauge)

    tops = range(0, rows, rows_at_once)
    strips = list(map_threads(strip, product(range(0, count, planes_at_once), tops), threads))
    stacks = (strips[start : start + len(tops)] for start in range(0, len(strips), len(tops)))
    return Cells.joined([Cells.joined(stack, 1) for stack in stacks], 0)
