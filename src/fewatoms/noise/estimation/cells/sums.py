"""Running `kernel` over planes of any size."""

from functools import cache

import numpy as np

from fewatoms.base.bases import cosines
from fewatoms.base.parallel import map_threads
from fewatoms.kernels.vector import aligned_zeros, whole_vectors
from fewatoms.noise.estimation.cells import quiet
from fewatoms.noise.estimation.cells.kernel import (
    BLOCK,
    KNOWN,
    LINES,
    MOMENTS,
    SCALES,
    SEEN,
    Tables,
    Work,
    block_sums,
)
from fewatoms.noise.estimation.cells.waves import LARGEST, bin_weights, constant_terms, waves
from fewatoms.noise.spectrum import BINS, TAPER

_MOST_LANES = 48
"""So that a row of blocks stays in the L2 cache."""
_QUIET_SUMS = quiet.QUIET + len(quiet.SIDES)


@cache
def _tables(dtype: np.dtype) -> Tables:
    half, bins = waves()[:, :BLOCK], np.concatenate(bin_weights(), 1).swapaxes(1, 2)
    terms, count = max(quiet.SIDES) ** 2, len(quiet.SIDES)
    transforms, shares = np.zeros((count, terms)), np.zeros((count, 2, terms))
    bands, first = np.zeros((count, terms), np.intp), 0
    for kind, side in enumerate(quiet.SIDES):
        averager, rest = quiet.matrices(side)[1], slice(1, side**2)
        transforms[kind, : side**2] = cosines(side).ravel()
        bands[kind] = first
        bands[kind, rest] += 2 + averager[:, 1:].argmax(1)
        shares[kind, :, rest] = averager[:, 1:].max(1), averager[:, 0]
        first += 1 + averager.shape[1]

    def floats(values: object) -> np.ndarray:
        return np.array(values, dtype, order="C")

    return Tables(
        floats([TAPER[:BLOCK] ** 2 / np.sum(TAPER**2), *half[:BLOCK]]),
        floats(half[-BLOCK:]),
        floats(constant_terms()),
        floats(bins),
        bins.any(2).argmax(1),
        np.array(quiet.SIDES),
        floats(transforms),
        bands,
        floats(shares),
        floats([LARGEST, quiet.LEAST, quiet.MOST]),
    )


def _work(channels: int, count: int, dtype: np.dtype) -> Work:
    work = Work(
        aligned_zeros((channels, SEEN, SEEN, count), dtype),
        aligned_zeros((4, channels, SEEN, SEEN, count), dtype),
        aligned_zeros((2 * BLOCK, BLOCK, count), dtype),
        aligned_zeros((LINES + 1, BLOCK, count), dtype),  # the last lane looks at a next one
        aligned_zeros((3, LINES, count), dtype),
    )
    work.planes[KNOWN, 0] = 1
    return work


def cell_sums(
    pixels: np.ndarray,
    valid: np.ndarray | None,
    places: tuple[np.ndarray, np.ndarray],
    gauge: tuple[float, float, float, np.ndarray],
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The powers, Haar moments, quiet powers and brightness, as `features` lays them out.

    `places` are the rows and the columns of the (N, Y, X, C) pixels that the blocks see.
    """
    (count, height, width, channels), dtype = pixels.shape, pixels.dtype
    down, across = (len(each) // BLOCK for each in places)
    seen = places[1][np.arange(SEEN)[:, None] + BLOCK * np.arange(across)]
    columns = (seen[:, None] + height * width * np.arange(count)[:, None]).reshape(SEEN, -1)
    flat = np.require(pixels, requirements=["C", "A", "W"]).reshape(-1, channels)
    known = (
        np.zeros(0, bool) if valid is None else np.require(valid, requirements=["C", "W"]).ravel()
    )
    centre, unit, spike, axes = gauge
    numbers, turn = np.array([centre, 1 / unit, spike], dtype), np.array(axes, dtype, order="C")
    sums = BINS + 1 + _QUIET_SUMS + SCALES * MOMENTS
    found = np.empty((count * across, down, channels, sums), np.float32)

    def measure(start: int) -> None:
        """The last block only completes the cell before it, unless no block follows."""
        own = np.ascontiguousarray(columns[:, start : start + _MOST_LANES])
        out = aligned_zeros((down, channels, sums, whole_vectors(own.shape[1], dtype)), dtype)
        work = _work(channels, out.shape[3], dtype)
        block_sums(flat, known, places[0] * width, own, numbers, turn, _tables(dtype), work, out)
        kept = own.shape[1] - (start + _MOST_LANES < len(found))
        found[start : start + kept] = np.moveaxis(out[..., :kept], 3, 0)

    list(map_threads(measure, range(0, len(found) - 1, _MOST_LANES - 1), threads))
    found = found.reshape(count, across, down, channels, sums).swapaxes(1, 2)
    spectra, haar = found[:, 1:, :-1, :, : BINS + 1], BINS + 1 + _QUIET_SUMS
    moments = quiet.cell_sums(found[..., 0, haar:], BLOCK)
    moments = moments.reshape(*moments.shape[:3], SCALES, MOMENTS)
    moments *= (np.float32(4) ** np.arange(SCALES) / BLOCK**2)[:, None]
    weighted = quiet.cell_sums(found[..., BINS + 1 : haar], BLOCK)
    parts = np.split(weighted, _tables(dtype).bands[1:, 0], -1)
    return (
        np.ascontiguousarray(spectra[..., :BINS]),
        np.ascontiguousarray(moments.transpose(4, 3, 0, 1, 2)),
        np.concatenate([quiet.weighted_means(part) for part in parts], -1),
        (spectra[..., BINS] @ axes.mean(1)).astype(dtype),
    )
