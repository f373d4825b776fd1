"""One step of the unrolled model in three kernels, cut where a patch needs its neighbours.

Pixels and codes can be thousands of sigmas large, so the analysis keeps single precision, by three
products on the tensor cores. What the other products multiply is relative to the noise and of
modest size, and is rounded to half precision. All sums are in single precision.

`pixels` is (planes, 2 rows + SIDE - 2, 2 columns + SIDE - 2, CHANNELS), with a border of zeros, for
a grid of rows x columns patches. Entries, atoms and features are padded with zeros. `cells` gives
each patch its row of `deviations` and `offsets`.
"""

import triton
import triton.language as tl

ENTRIES = tl.constexpr(16)
"""Of a patch, that one product of the analysis takes."""

_GRID = ["count", "rows", "columns"]


@triton.jit(do_not_specialize=_GRID)
def analyse(
    pixels,
    levels,
    cells,
    codes,
    context,
    activity,
    analysis,
    deviations,
    squeeze,
    count,
    rows,
    columns,
    SIDE: tl.constexpr,
    CHANNELS: tl.constexpr,
    ATOMS: tl.constexpr,
    WIDTH: tl.constexpr,
    PATCHES: tl.constexpr,
    CHUNK: tl.constexpr,
):
    """Add each patch's analysis to its codes, and sum up how active those are."""
    patch, real = _patches(count, PATCHES)
    features, run = tl.arange(0, WIDTH), SIDE * CHANNELS
    stride = (2 * columns + SIDE - 2) * CHANNELS
    line = patch // columns
    top = 2 * line + line // rows * (SIDE - 2)
    corner = pixels + top * stride + 2 * (patch - line * columns) * CHANNELS
    level, cell = tl.load(levels + patch), tl.load(cells + patch)
    total = 0.5 * tl.load(context + patch * WIDTH + features[None, :]).to(tl.float32)
    for first in range(0, ATOMS, CHUNK):
        atoms = first + tl.arange(0, CHUNK)
        u = tl.zeros((PATCHES, CHUNK), tl.float32)
        for start in range(0, SIDE * SIDE * CHANNELS, ENTRIES):
            entries = start + tl.arange(0, ENTRIES)
            places = (entries // run * stride + entries % run)[None, :]
            values = tl.load(corner + places, (entries < SIDE * run)[None, :], 0)
            filters = tl.load(analysis + entries[:, None] * ATOMS + atoms[None, :])
            u = tl.dot(values, filters, u, input_precision="tf32x3")
        own = codes + patch * ATOMS + atoms[None, :]
        u += tl.load(own, real, 0)
        tl.store(own, u, real)
        shares = tl.abs(u) / (
            tl.abs(u) + 2 * level * tl.load(deviations + cell * ATOMS + atoms[None, :])
        )
        weights = tl.load(squeeze + atoms[:, None] * WIDTH + features[None, :])
        total = tl.dot(shares.to(tl.float16), weights, total)
    tl.store(activity + patch * WIDTH + features[None, :], _half(total), real)


@triton.jit(do_not_specialize=[*_GRID, "spacing"])
def synthesise(
    activity,
    levels,
    cells,
    codes,
    context,
    patches,
    mix,
    offsets,
    expand,
    threshold_bias,
    deviations,
    synthesis,
    spacing,
    count,
    rows,
    columns,
    SIZE: tl.constexpr,
    PADDED_SIZE: tl.constexpr,
    ATOMS: tl.constexpr,
    WIDTH: tl.constexpr,
    PATCHES: tl.constexpr,
    CHUNK: tl.constexpr,
):
    """Clip the codes at thresholds set from the activity around, and make patches of them."""
    patch, real = _patches(count, PATCHES)
    features, entries = tl.arange(0, WIDTH), tl.arange(0, PADDED_SIZE)[None, :]
    row, column = patch // columns % rows, patch % columns
    cell = tl.load(cells + patch)
    mixed = tl.load(offsets + cell * WIDTH + features[None, :])
    for tap in range(9):
        down, across = (tap // 3 - 1) * spacing, (tap % 3 - 1) * spacing
        y, x = row + down, column + across
        there = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
        neighbour = activity + (patch + down * columns + across) * WIDTH + features[None, :]
        weights = tl.load(mix + (tap * WIDTH + features[:, None]) * WIDTH + features[None, :])
        mixed = tl.dot(tl.load(neighbour, there, 0), weights, mixed)
    own = context + patch * WIDTH + features[None, :]
    state = _half(0.5 * tl.load(own, real, 0).to(tl.float32) + tl.maximum(mixed, 0))
    tl.store(own, state, real)

    level = tl.load(levels + patch)
    total = tl.zeros((PATCHES, PADDED_SIZE), tl.float32)
    for first in range(0, ATOMS, CHUNK):
        atoms = first + tl.arange(0, CHUNK)
        scores = tl.dot(state, tl.load(expand + features[:, None] * ATOMS + atoms[None, :]))
        scores += tl.load(threshold_bias + atoms)[None, :]
        softplus = tl.maximum(scores, 0) + tl.log(1 + tl.exp(-tl.abs(scores)))
        threshold = softplus * tl.load(deviations + cell * ATOMS + atoms[None, :]) * level
        places = codes + patch * ATOMS + atoms[None, :]
        z = tl.minimum(tl.maximum(tl.load(places, real, 0), -threshold), threshold)
        tl.store(places, z, real)
        filters = tl.load(synthesis + atoms[:, None] * PADDED_SIZE + entries)
        total = tl.dot(_half(z * (1 / level)), filters, total)
    tl.store(patches + patch * SIZE + entries, total * level, real & (entries < SIZE))


@triton.jit(do_not_specialize=_GRID)
def average(
    noisy,
    patches,
    pixels,
    removed,
    count,
    rows,
    columns,
    SIDE: tl.constexpr,
    CHANNELS: tl.constexpr,
    VALUES: tl.constexpr,
):
    """Take the mean of the patches that hold each of `count` values off the noisy image."""
    value = tl.program_id(0) * VALUES + tl.arange(0, VALUES)
    real, cells = value < count, SIDE // 2
    height, width = 2 * rows - SIDE + 2, 2 * columns - SIDE + 2
    pixel, channel = value // CHANNELS, value % CHANNELS
    plane = pixel // width // height
    y, x = pixel // width % height + SIDE - 2, pixel % width + SIDE - 2
    last = (plane * rows + y // 2) * columns + x // 2
    total = tl.zeros((VALUES,), tl.float32)
    for up in tl.static_range(SIDE // 2):
        for back in tl.static_range(SIDE // 2):
            entry = ((y % 2 + 2 * up) * SIDE + x % 2 + 2 * back) * CHANNELS + channel
            patch = last - up * columns - back
            total += tl.load(patches + patch * (SIDE * SIDE * CHANNELS) + entry, real, 0)
    total /= cells * cells
    place = (
        (plane * (2 * rows + SIDE - 2) + y) * (2 * columns + SIDE - 2) + x
    ) * CHANNELS + channel
    tl.store(pixels + place, tl.load(noisy + value, real, 0) - total, real)
    tl.store(removed + value, total, real)


@triton.jit
def _patches(count, PATCHES: tl.constexpr):
    """This program's patches as a column, and which are real. The others repeat the last."""
    patch = tl.program_id(0) * PATCHES + tl.arange(0, PATCHES)[:, None]
    return tl.minimum(patch, count - 1), patch < count


@triton.jit
def _half(values):
    return tl.minimum(tl.maximum(values, -65504.0), 65504.0).to(tl.float16)
