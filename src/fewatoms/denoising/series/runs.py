"""Samples of a series: runs of consecutive frames, and aligned pairs from them."""

from dataclasses import replace
from itertools import compress

import numpy as np

from fewatoms.base.tile import ALIGNMENT, Tile, data_of
from fewatoms.denoising.analysis.fill import without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.layout import Layout, channels_of
from fewatoms.noise.series.differences import Pairs
from fewatoms.stages.holes import filled
from fewatoms.stages.tint import as_grey

_RUNS, RUN_FRAMES, _RUN_SIDE = 3, 20, 160
_PAIRED_PIXELS, _MOST_PAIRS = 2**17, 16
_CUT = 1.15


def runs_of(group: Group, findings: Findings, axis: str) -> list[Tile]:
    """A few windows of consecutive frames, as slices. Holes are filled, and still marked."""
    image, (height, width) = findings.image, findings.plane
    image = replace(image, axes=image.axes.translate(str.maketrans(axis + "Z", "Z" + axis)))
    layout = Layout.of(image)
    lengths = {"Z": RUN_FRAMES, "Y": _RUN_SIDE, "X": _RUN_SIDE}
    fixed = layout.middle(layout.frame_axes) | {"C": slice(group.frame, group.frame + 1)}
    # The image's sample knows where the data is.
    corners = list(dict.fromkeys(tile.origin[1:] for tile in group.samples))
    if group.samples[0].pixels.shape[1:3] == (height, width):
        count = min(max(height * width // (2 * _RUN_SIDE**2), 1), _RUNS)
        along = (np.arange(count) + 0.5) / count
        corners = [(int(u * (height - _RUN_SIDE)), int(u * (width - _RUN_SIDE))) for u in along]
    chosen = np.array_split(range(len(corners)), min(len(corners), _RUNS))
    runs = []
    for number, part in enumerate(chosen):
        top, left = (start // ALIGNMENT * ALIGNMENT for start in corners[part[len(part) // 2]])
        first = (layout.size("Z") - RUN_FRAMES) * (2 * number + 1) // (2 * len(chosen))
        parts = {}
        for (name, length), start in zip(lengths.items(), (first, top, left), strict=True):
            start = max(min(start, layout.size(name) - length), 0)
            parts[name] = slice(start, min(start + length, layout.size(name)))
        run = read_tile(image, layout.slices(**fixed | parts), findings.nodata)
        run = without_fills(channels_of(run, group.channels), group.fills)
        run = run if group.tint is None else as_grey(run)
        run = group.impulses.masked(run) if group.impulses else run
        if data_of(run).all(3).mean() > 0.05:
            runs.append(replace(filled(run), valid=run.valid))
    return runs


def pairs_of(runs: list[Tile], steady: list[np.ndarray], can_move: bool) -> tuple[Pairs, bool]:
    """Consecutive frames, and whether aligning them made them much more alike."""
    count, height, width, _ = steady[0].shape
    wanted = min(max(_PAIRED_PIXELS // (height * width), 2), _MOST_PAIRS)
    starts = np.linspace(0, count - 2, min(-(-wanted // len(runs)), count - 1)).round().astype(int)
    found, moved = [], []
    for run, frames in zip(runs, steady, strict=True):
        valid = data_of(run).all(3)
        for start in starts:
            second, seen = run.pixels[start + 1], valid[start + 1]
            places = _places(frames[start : start + 2]) if can_move else None
            if places is not None:
                y, x = places
                seen = (y >= 0) & (y < height) & (x >= 0) & (x < width)
                y, x = y.clip(0, height - 1), x.clip(0, width - 1)
                second, seen = second[y, x], seen & valid[start + 1][y, x]
            found.append((run.pixels[start], second, valid[start] & seen, run.origin))
            moved.append(places is not None)
    # Across a cut, or where the flow was lost, the scenes differ.
    sizes = np.array(
        [
            np.median(abs(first - second)[seen]) if seen.any() else np.inf
            for first, second, seen, _ in found
        ]
    )
    sizes = sizes.reshape(len(runs), -1)
    usual = (sizes <= _CUT * np.median(sizes, 1, keepdims=True)).ravel()
    first, second, seen, origins = zip(*compress(found, usual), strict=True)
    pairs = Pairs(np.stack(first), np.stack(second), np.stack(seen), list(origins))
    return pairs, sum(moved) > 0.3 * len(moved)


def _places(two: np.ndarray) -> np.ndarray | None:
    """The rows and columns of the second frame that match the first, unless nothing moved."""
    from fewatoms.stages.series import flow

    two = ((two - two.mean()) / (two.std() or 1)).astype(np.float32)
    with flow.serial_opencv():
        first, second = map(flow.Guide, two)
        own = flow.grid(*two.shape[1:3])
        places = flow.best_places(first, second, [own + flow.free_flow(first, second)])
        before = first.misfit(second.grey).mean()
        after = first.misfit(flow.warped(second.grey, places)).mean()
    return np.moveaxis(places.round().astype(int), 2, 0)[::-1] if after < 0.75 * before else None
