"""Reading patches from a tile, and adding their estimates back."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count"])
def gather(
    pixels,
    corners,
    offsets,
    means,
    scales,
    block,
    count,
    CHANNELS: tl.constexpr,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """Each row of the block becomes (patch - means) / scale."""
    patch, entry, place, inside = _places(corners, offsets, count, SIZE, ROWS, ENTRIES)
    mean = tl.load(means + patch * CHANNELS + entry % CHANNELS, inside, 0)
    scale = tl.load(scales + patch, patch < count, 1)
    tl.store(
        block + patch * SIZE + entry, (tl.load(pixels + place, inside, 0) - mean) / scale, inside
    )


@triton.jit(do_not_specialize=["count"])
def scatter(
    sums,
    corners,
    offsets,
    factors,
    block,
    count,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """Add each row times its factor to the sums. Whole numbers add up the same in any order."""
    patch, entry, place, inside = _places(corners, offsets, count, SIZE, ROWS, ENTRIES)
    estimate = tl.load(block + patch * SIZE + entry, inside, 0)
    estimate *= tl.load(factors + patch, patch < count, 0)
    tl.atomic_add(sums + place, estimate.to(tl.int64), inside, sem="relaxed")


@triton.jit
def _places(corners, offsets, count, SIZE: tl.constexpr, ROWS: tl.constexpr, ENTRIES: tl.constexpr):
    patch = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    entry = tl.program_id(1) * ENTRIES + tl.arange(0, ENTRIES)[None, :]
    place = tl.load(corners + patch, patch < count, 0) + tl.load(offsets + entry, entry < SIZE, 0)
    return patch, entry, place, (patch < count) & (entry < SIZE)
