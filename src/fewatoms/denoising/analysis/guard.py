"""The check before an estimate is trusted: denoise a little, and see whether what goes is noise."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import ALIGNMENT, Tile, data_of
from fewatoms.denoising.analysis.drawings import is_drawn
from fewatoms.denoising.analysis.fill import without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.fringes import fringes_at_stake
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.layout import channels_of
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel
from fewatoms.noise.laws import PoissonGaussian, Speckle, is_lopsided
from fewatoms.noise.speckle.recognition import is_as_fine_as_radar
from fewatoms.stages.holes import filled
from fewatoms.stages.speckle import Symmetrise
from fewatoms.stages.stabilise import Standardiser

_SIDE, _MOST_WINDOWS = 112, 4
_WHITE = 0.1
"""The most correlation between neighbours."""
_LONGEST_LAG = 64
_SMALL = 64
"""Pictures under this side allow only a rough estimate."""
_SPAN_OF_NOISE = 5.15
"""In sigmas, from its 0.5th to its 99.5th percentile."""
_THUMBNAILS = (24, 64, 96, 128), (4, 2.6, 1.8, 0)
"""Sides, and how much it counts at each that the noise would be most of the picture."""
_LEAST_SHARE = 0.35
"""Less would gain little if it is noise, and still spoil a texture."""
_TRY = "give --flat X,Y,W,H on an empty region, or --sigma"


class _Sign(NamedTuple):
    """A statistic of the removed part that is near 0 for noise."""

    usual: float
    """Real noise reaches this."""
    certain: float
    meaning: str

    def share(self, value: float) -> float:
        """How much of the removal to trust."""
        share = float(np.interp(value, self[:2], (1, 0)))
        return share if share >= _LEAST_SHARE else 0.0


Signs = dict[_Sign, float]

_SKEW = _Sign(0.55, 1.1, "is lopsided, as spots and cracks are")
_FLATNESS = _Sign(0.55, 1.1, "has two tones, as print and lattices have")
_EDGES = _Sign(0.5, 0.75, "follows the picture's edges")
_EVERYTHING = _Sign(0.55, 0.8, "is nearly all of a small picture")
_SMALLNESS = _Sign(0.4, 1.8, "cannot be told from detail in so few pixels")
_FILTERED = _Sign(0.55, 0.75, "is as smooth as the density of a refined map")
_FRINGES = _Sign(0.85, 1.1, "may be the envelope of the picture's fringes")
_DRAWN = _Sign(0, 1, "is drawn, as the points and lines of a plot are")
_FRAMES = _Sign(0.45, 0.95, "is the same in another frame")


class _Trial(NamedTuple):
    """A window denoised by the fast weights. Each array has its data pixels in rows."""

    noisy: np.ndarray
    clean: np.ndarray
    """Still stabilised."""
    level: np.ndarray
    removed: np.ndarray
    """Grey, and in units of the noise that was found there."""
    detail: np.ndarray
    """Of the result, in the same units."""

    @classmethod
    def of(cls, windows: list[Tile], standardise: Standardiser) -> "_Trial":
        stage, found = Unrolled(fast=True).stage(standardise.scene), []
        stage = Symmetrise.around(stage, standardise.noise, standardise.unit)
        for window in windows:
            data = data_of(window).all(3)
            stabilised = replace(window, pixels=standardise.noise.stabilise(window.pixels))
            standard = standardise.scaled(stabilised)
            result = stage(replace(standard, valid=None))
            removed, grey = standard.pixels - result, result.mean(3, keepdims=True)
            detail = grey - box_sum(grey, 2) / box_sum(np.ones_like(grey), 2)
            level = np.ones(data.shape) if standard.level is None else standard.level
            clean = stabilised.pixels - removed * standardise.unit
            arrays = window.pixels, clean, level, removed.mean(3) / level, detail[..., 0] / level
            found.append([each[data].astype(np.float64) for each in arrays])
        return cls(*map(np.concatenate, zip(*found, strict=True)))


def checked(group: Group, findings: Findings, finds_law: bool) -> Group:
    """A group whose noise was estimated, with how far to trust that."""
    noise = group.noise
    if not (standardise := Standardiser.of(noise, group.repaired, field=group.field)):
        doubt = f"no noise could be told from the picture. If there is some, {_TRY}"
        return group if group.is_damaged or group.series else replace(group, doubt=doubt)
    trial = None
    if finds_law and (noise.tone_curve or isinstance(noise.transform, PoissonGaussian | Speckle)):
        trial = _Trial.of(_windows(group), standardise)
        group = replace(group, lift=_lift(trial, standardise))
    if group.series:  # its frames have been a better check
        return group

    # No picture is as white as noise, so only correlated noise can be mistaken.
    correlation = noise.gaussian.neighbour_correlation
    # White noise may linger for some frames, as after a running mean. A texture may drift away.
    lag = 1 if abs(correlation) > _WHITE else _LONGEST_LAG
    signs = {_FRAMES: _between_frames(group, findings, standardise, lag)}
    side = math.sqrt(math.prod(findings.plane))
    signs[_SMALLNESS] = min(8 * abs(correlation), 1) * math.log2(_SMALL / side)
    signs[_FILTERED] = correlation * (findings.image.modality == "density map")
    signs[_FRINGES] = fringes_at_stake(noise.gaussian, group.repaired)
    signs[_DRAWN] = is_drawn(group.samples)
    if trial or correlation > _WHITE:
        trial = trial or _Trial.of(_windows(group), standardise)
        signs |= _within_frames(trial, correlation, standardise.scene.data_range, side)
    if is_lopsided(noise.transform) and is_as_fine_as_radar(noise.gaussian):
        # Radar's speckle is both.
        signs = {sign: value for sign, value in signs.items() if sign not in (_SKEW, _EVERYTHING)}
    share, sign = min((sign.share(value), sign) for sign, value in signs.items())
    if share > 0.95:
        return group
    part = f"only {share:.0%}" if share else "none"
    doubt = f"what seemed to be noise {sign.meaning}, so {part} of it was removed"
    if not share:
        group = replace(group, noise=NoiseModel.white(0), field=None, levels=None, lift=0.0)
    return replace(group, trust=share or 1.0, doubt=f"{doubt}. If it is noise, {_TRY}")


def _windows(group: Group) -> list[Tile]:
    """The middles of a few samples. Their holes are filled, and still marked."""
    tiles, windows = group.marked, []
    for part in np.array_split(range(len(tiles)), min(len(tiles), _MOST_WINDOWS)):
        tile = tiles[part[len(part) // 2]]
        depth, height, width, _ = tile.pixels.shape
        top, left = (max(size - _SIDE, 0) // 2 // ALIGNMENT * ALIGNMENT for size in (height, width))
        box = np.s_[depth // 2 : depth // 2 + 1, top : top + _SIDE, left : left + _SIDE]
        origin = tile.origin[0], tile.origin[1] + top, tile.origin[2] + left
        valid = None if tile.valid is None else tile.valid[box]
        windows.append(replace(Tile.whole(tile.pixels[box], origin), valid=valid))
    return windows


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def _within_frames(trial: _Trial, correlation: float, span: float, side: float) -> Signs:
    if not trial.removed.any():
        return {}
    # A few points must not decide.
    removed = (trial.removed / np.sqrt(np.mean(trial.removed**2))).clip(-3.5, 3.5)
    removed = (removed - removed.mean()) / (removed.std() + 1e-9)
    values = trial.noisy
    at_ends = (np.isin(values, (values.min(), values.max())).sum() - 2) / values.size
    unclipped = max(1 - 20 * at_ends, 0)  # clipping shows noise, and takes its Gaussian shape
    shape = unclipped * min(2 * correlation, 1)
    # Shrinking makes any texture Gaussian, and nobody needs an empty thumbnail denoised.
    is_thumbnail = unclipped * min(6 * correlation, 1) * np.interp(side, *_THUMBNAILS)
    detail = float(np.median(abs(trial.detail)))
    return {
        _SKEW: shape * abs(np.mean(removed**2 * removed)),
        _FLATNESS: shape * (3 - np.mean((removed**2) ** 2)),
        _EVERYTHING: float(is_thumbnail) * (_SPAN_OF_NOISE / span) ** 2,
        # What little is left of pure noise follows it too.
        _EDGES: _correlation(removed, trial.detail.clip(-2, 2)) * detail / (detail + 0.05),
    }


def _between_frames(group: Group, findings: Findings, standardise: Standardiser, lag: int) -> float:
    """The correlation of what is removed from two frames of a measurement, up to `lag` apart."""
    image, layout = findings.image, findings.layout
    axes = [axis for axis in layout.frame_axes if axis != "C" and layout.size(axis) > 1]
    if not axes or not image.may_be_measurement:
        return 0.0
    window = _windows(group)[0]
    place = layout.middle(layout.frame_axes + "Z") | {"C": slice(group.frame, group.frame + 1)}
    for axis, start, size in zip("YX", window.origin[1:], window.pixels.shape[1:], strict=False):
        place[axis] = slice(start, start + size)
    earlier = max(place[axes[0]].start - (lag + 1) // 2, 0)
    later = min(earlier + lag, layout.size(axes[0]) - 1)
    slices = (layout.slices(**place | {axes[0]: slice(t, t + 1)}) for t in (earlier, later))
    tiles = (channels_of(read_tile(image, s, findings.nodata), group.channels) for s in slices)
    first, second = (without_fills(tile, group.fills) for tile in tiles)
    valid = data_of(first) & data_of(second)
    if np.mean((first.pixels != second.pixels) & valid) < 0.1:
        return 0.0  # a repeated frame repeats its noise
    both = [replace(filled(tile), valid=valid) for tile in (first, second)]
    return _correlation(*np.split(_Trial.of(both, standardise).removed.clip(-3, 3), 2))


def _lift(trial: _Trial, standardise: Standardiser) -> float:
    """What to add to the stabilised result so that it keeps the mean.

    A law's inverse does that only for noise of just the size and shape that the law expects.
    """
    unit = standardise.unit
    result, lifted = (standardise.restored(trial.clean, trial.level, s * unit) for s in (0, 0.01))
    slope = (lifted - result) / (0.01 * unit)
    if not (slope > 0).any():
        return 0.0
    # Bright points would outweigh all else.
    weight = 1 / np.maximum(slope, np.quantile(slope[slope > 0], 0.99))
    lost, total = weight * (trial.noisy - result), np.sum(weight * slope)
    lift, error = lost.sum() / total, np.linalg.norm(lost) / total
    return float(np.clip(lift**3 / (lift**2 + error**2 + 1e-300), -0.3 * unit, 0.3 * unit))
