"""Whether the frames of a series are mixed, in which way, and their noise if they are."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np

from fewatoms.base.tile import ALIGNMENT, Tile, data_of
from fewatoms.denoising.analysis.fill import without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.layout import Layout, channels_of
from fewatoms.denoising.series import gains
from fewatoms.denoising.series.relations import Series
from fewatoms.denoising.settings import Settings
from fewatoms.image import Image
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.laws import Clipped, PoissonGaussian, Speckle
from fewatoms.noise.series import similarity
from fewatoms.noise.series.differences import Pairs, across_frames, predicted
from fewatoms.noise.series.scales import filtered_covariance
from fewatoms.noise.statistics import ROUNDING
from fewatoms.stages.holes import filled
from fewatoms.stages.inpainting import passes_for
from fewatoms.stages.series.dictionary import SMALLEST_SIDE
from fewatoms.stages.series.window import Learner
from fewatoms.stages.stabilise import Standardiser
from fewatoms.stages.tint import as_grey

SMALLEST_MOVING_SIDE = 32
_RUNS, _RUN_FRAMES, _RUN_SIDE = 3, 20, 160
_PAIRED_PIXELS, _MOST_PAIRS = 2**17, 16
_ALIKE, _SOMEWHAT_ALIKE = 0.5, 0.35
_LEAST_GAIN, _PLAIN_GAIN = 0.5, 4.5
"""In dB: below which frames stay apart, and above which a dictionary needs no rival."""
_LEAST_CHANGING = 0.55
"""Of the noise's variance. If less changes between frames, they share the rest."""
_MISSED, _FAR_LESS = 1.6, 2.5
_AGREEMENT = 1.2
_CUT = 1.15


def series_axis(image: Image) -> str | None:
    """Time, or else the longest axis of frames."""
    layout = Layout.of(image)
    axes = [axis for axis in layout.frame_axes if axis != "C" and layout.size(axis) > 1]
    return max(axes, key=lambda axis: (axis == "T", layout.size(axis)), default=None)


def with_series(group: Group, findings: Findings, settings: Settings, threads: int | None) -> Group:
    axis = series_axis(findings.image)
    if settings.frames == "separate" or not axis or min(findings.plane) < SMALLEST_SIDE:
        return group
    measures = settings.guesses_noise
    if group.bands or not (group.noise.sigma or measures):
        return group
    if findings.depth > 1 and group.impulses and passes_for(group.impulses):
        return group  # they are filled volume by volume
    if not (runs := _runs(group, findings, axis)):
        return group
    forced, single = settings.frames == "together", group.noise
    steady = [single.stabilise(run.pixels) for run in runs]
    if not forced and any(map(similarity.repeats, steady)):
        return group

    can_move = min(findings.plane) >= SMALLEST_MOVING_SIDE
    if group.mosaic:
        return (
            _of_mosaic(group, runs, axis, forced)
            if can_move and "Z" not in findings.image.axes
            else group
        )
    pairs, moves = _pairs(runs, steady, can_move)
    if not (forced or moves) and all(map(similarity.noise_lingers, steady)):
        return group
    still = moving = group
    if measures:
        fits = None if moves else predicted(runs, -(-len(pairs.first) // len(runs)))
        still, moving = _remeasured(group, findings, settings, fits or pairs, threads)
        # Only the field knows each frame's own level.
        sees_noise = group.levels and _is_outline_of(single, still.noise)
        if sees_noise and any(map(similarity.noise_is_unlike, steady)):
            still = moving = group
        elif sees_noise and moves and group.levels and group.levels[1] > _MISSED * group.levels[0]:
            moving = group  # motion hides whether the frames are unlike
        if _shows_specimen(findings.image) and _FAR_LESS * still.noise.sigma < single.sigma:
            group = still  # even if the frames stay apart
    if not (standardise := _standardiser(moving if moves else still, runs)):
        return group
    if not forced and not _are_alike(pairs, standardise, single, findings, measures):
        return group

    by_dictionary, by_motion = -math.inf, -math.inf
    if standardise := _standardiser(still, runs):
        learner = Learner(standardise.scene.noise, measures)
        by_dictionary = gains.of_dictionary(_standard(runs, standardise), learner, may_shake=True)
    is_plain = by_dictionary > min(_PLAIN_GAIN, 6 * math.log10(len(runs[0].pixels))) and not moves
    fixed = 0.0
    if still is not group and single.sigma and not moves:
        fixed = min(similarity.fixed_pattern(frames, single.gaussian) for frames in steady)
    can_move = can_move and "Z" not in findings.image.axes and not fixed
    if can_move and not is_plain and (standardise := _standardiser(moving, runs)):
        by_motion = gains.of_motion(_standard(runs, standardise), standardise.scene.noise)
    if not forced and max(by_dictionary, by_motion) < _LEAST_GAIN:
        return group
    # A dictionary gains from frames beyond the run, and less than foreseen from a few that move.
    length = findings.layout.size(axis) / _RUN_FRAMES
    by_dictionary *= length**0.15 if length > 1 else 0.4 if moves else 1
    follows = by_motion > by_dictionary - 0.01 * moves
    return replace(moving if follows else still, series=Series(axis, follows, measures, fixed))


def _of_mosaic(group: Group, runs: list[Tile], axis: str, forced: bool) -> Group:
    """A dictionary's maps would be no mosaics, so still frames too are matched and averaged."""
    from fewatoms.stages.series.mosaics import Sites

    if not (group.mosaic and (standardise := _standardiser(group, runs))):
        return group
    greys, noise = [], standardise.scene.noise
    for run in [] if forced else _standard(runs, standardise):
        sites = Sites.of(group.mosaic.pattern, run)
        greys.append(replace(run, pixels=np.stack([sites.split(x)[0] for x in run.pixels])))
    if forced or gains.of_motion(greys, noise) > 2 * _LEAST_GAIN:
        return replace(group, series=Series(axis, moves=True, measures=False))
    return group


def _runs(group: Group, findings: Findings, axis: str) -> list[Tile]:
    """A few windows of consecutive frames, as slices. Holes are filled, and still marked."""
    image, (height, width) = findings.image, findings.plane
    image = replace(image, axes=image.axes.translate(str.maketrans(axis + "Z", "Z" + axis)))
    layout = Layout.of(image)
    lengths = {"Z": _RUN_FRAMES, "Y": _RUN_SIDE, "X": _RUN_SIDE}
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
        first = (layout.size("Z") - _RUN_FRAMES) * (2 * number + 1) // (2 * len(chosen))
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


def _pairs(runs: list[Tile], steady: list[np.ndarray], can_move: bool) -> tuple[Pairs, bool]:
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


def _remeasured(
    group: Group, findings: Findings, settings: Settings, pairs: Pairs, threads: int | None
) -> tuple[Group, Group]:
    """The group with the noise that its frames' differences show: for a dictionary, and for motion.

    A field that they agree with is kept. But a dictionary, which measures the level anew in each
    window, has no use for an even one.
    """
    single, image = group.noise, findings.image
    are_counts = isinstance(single.transform, PoissonGaussian) and pairs.are_sparse
    if isinstance(single.transform, Clipped | Speckle) or are_counts or pairs.valid.mean() < 0.05:
        return group, group
    kind = "poisson" if image.shot_noise and settings.noise == "auto" else str(settings.noise)
    noise = across_frames(pairs, single, findings.plane, kind, threads)
    measured = replace(group, noise=noise, field=None, levels=None)
    if noise.sigma <= (ROUNDING if findings.limits else 0):
        # Either the frames are as good as equal, or their changes hide the noise.
        are_equal = _FAR_LESS * np.std(pairs.steps(single)[pairs.valid]) < single.gaussian.sigma
        return replace(measured, noise=NoiseModel.white(0)) if are_equal else group, group
    if not single.sigma:
        return measured, group

    ratios = np.log(_sizes(noise) / _sizes(single)) / math.log(_AGREEMENT)
    # The differences of unlike textures look like strong noise.
    if (
        ratios.max() > 1
        and similarity.shared_structure(*_stabilised(pairs, single)) < _SOMEWHAT_ALIKE
    ):
        return group, group
    agrees = abs(ratios).max() < 1
    return group if agrees and group.levels else measured, group if agrees else measured


def _shows_specimen(image: Image) -> bool:
    """In a measurement, what single frames took for noise and all of them hold is the specimen."""
    return image.scientific or image.is_array


def _sizes(model: NoiseModel) -> np.ndarray:
    """The noise's standard deviation in one pixel, and in the sum of 4 x 4."""
    shape = model.gaussian.scaled(model.sigma / model.gaussian.sigma)
    return np.sqrt([filtered_covariance(shape, np.ones((n, n))).trace() for n in (1, 4)])


def _is_outline_of(single: NoiseModel, measured: NoiseModel) -> bool:
    """Whether single frames neither missed most of the noise, nor took coarse texture for it."""
    if not measured.sigma:
        return False
    fine, coarse = _sizes(single) / _sizes(measured)
    return bool(fine > 1 / _MISSED and coarse < _MISSED * fine)


def _standardiser(group: Group, runs: list[Tile]) -> Standardiser | None:
    return Standardiser.of(
        group.noise, [replace(run, valid=None) for run in runs], field=group.field
    )


def _standard(runs: list[Tile], standardise: Standardiser) -> list[Tile]:
    return [replace(standardise(run), valid=None) for run in runs]


def _stabilised(pairs: Pairs, noise: NoiseModel) -> tuple[np.ndarray, np.ndarray, GaussianNoise]:
    first, second = (noise.stabilise(each).astype(np.float64) for each in pairs[:2])
    lags = noise.gaussian.autocovariance * (np.eye(first.shape[3]) if noise.channels == 1 else 1)
    return first, second, GaussianNoise(lags)


def _are_alike(
    pairs: Pairs, standardise: Standardiser, single: NoiseModel, findings: Findings, measures: bool
) -> bool:
    """Whether the frames share their scene, and do not share their noise."""
    if similarity.shared_structure(*_stabilised(pairs, standardise.noise)) < _ALIKE:
        return False
    if (measures and _shows_specimen(findings.image)) or not single.sigma:
        return True
    return (
        similarity.changing_share(*_stabilised(pairs, single))
        > _LEAST_CHANGING * pairs.valid.mean()
    )
