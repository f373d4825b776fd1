"""Which outlying pixels are faults, and which are data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from fewatoms.base.regions import row_strips
from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.fill import without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.layout import channels_of
from fewatoms.noise.impulses.detection import Impulses, Search, find_impulses, find_outliers
from fewatoms.noise.impulses.fixed import FEWEST_FRAMES, FixedPixels, find_fixed
from fewatoms.noise.statistics import side_by_side

_MOST_FRAMES = 5
_MANY = 0.01
_STRIP_VALUES = 2**21


def with_impulses(group: Group, findings: Findings, choice: str, compressed: bool) -> Group:
    """The group with its faults, and with its other points as data unless it is a photo."""
    image = findings.image
    if choice == "none" or len(group.channels) > 3:
        return replace(group, keeps_points=choice == "none" or image.may_be_measurement)
    if choice != "auto":
        return replace(group, impulses=find_impulses(group.samples, cast(Search, choice)))
    if compressed:
        return group  # JPEG smears an impulse over its block, so a lone pixel is picture
    if not image.may_be_measurement:
        return replace(group, impulses=find_impulses(group.samples, "photo"))
    if impulses := find_impulses(group.samples, "dense"):
        return replace(group, impulses=impulses)

    samples, outliers = group.samples, find_outliers(group.samples)
    if outliers and (impulses := _stuck_across_frames(group, findings)):
        outliers = find_outliers(list(map(impulses.masked, samples)))
    # They are kept in the result, but must not pass for noise.
    masked = list(map(outliers.masked, samples)) if outliers else samples
    has_outliers = bool(outliers) and not _are_photons(samples, masked)
    group = replace(group, samples=masked if has_outliers else samples, impulses=impulses)
    return replace(group, keeps_points=True, has_outliers=has_outliers)


def _are_photons(samples: list[Tile], masked: list[Tile]) -> bool:
    """On black, every pulse stands apart. So many of them are the noise itself."""
    before, after = side_by_side(samples), side_by_side(masked)
    values = before.pixels[data_of(before)]
    is_black = np.mean(values == values.min()) > 0.5
    return bool(is_black and np.count_nonzero(data_of(after)) < (1 - _MANY) * values.size)


def _stuck_across_frames(group: Group, findings: Findings) -> Impulses | None:
    layout = findings.layout
    axes = [a for a in layout.frame_axes.replace("C", "") + "Z" if layout.size(a) >= FEWEST_FRAMES]
    if not axes:
        return None
    found = (find_fixed(frames, axes[0] != "Z") for frames in _strips(group, findings, axes[0]))
    places = np.concatenate(list(found), axis=1)
    density = places.shape[1] / (math.prod(findings.plane) * len(group.channels))
    return Impulses(density=density, fixed=FixedPixels(places)) if density else None


def _strips(group: Group, findings: Findings, axis: str) -> Iterator[Tile]:
    """The whole plane, strip by strip, with frames from all along the axis as slices."""
    layout, (height, width) = findings.layout, findings.plane
    count, first, last = layout.size(axis), min(group.channels), max(group.channels)
    times = np.linspace(0, count - 1, min(count, _MOST_FRAMES)).round().astype(int).tolist()
    parts = layout.middle(layout.frame_axes + "Z") | {
        "C": slice(group.frame, group.frame + 1),
        layout.channel_axis: slice(first, last + 1),
    }
    channels = tuple(channel - first for channel in group.channels)
    for rows in row_strips(height, max(_STRIP_VALUES // (width * (last + 1 - first)), 8)):
        places = (layout.slices(**parts | {axis: slice(t, t + 1), "Y": rows}) for t in times)
        tiles = [
            channels_of(read_tile(findings.image, p, findings.nodata), channels) for p in places
        ]
        frames = side_by_side(tiles, sum(tile.pixels.size for tile in tiles))
        yield without_fills(replace(frames, origin=tiles[0].origin), group.fills)
