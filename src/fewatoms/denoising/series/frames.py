"""Whether the frames of a series are mixed, in which way, and their noise if they are."""

import math
from dataclasses import replace

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.layout import Layout
from fewatoms.denoising.series import gains
from fewatoms.denoising.series.measuring import (
    is_far_less,
    remeasured,
    stabilised,
    with_own_levels,
)
from fewatoms.denoising.series.relations import Series
from fewatoms.denoising.series.runs import RUN_FRAMES, pairs_of, runs_of
from fewatoms.denoising.settings import Settings
from fewatoms.image import Image
from fewatoms.noise import NoiseModel
from fewatoms.noise.series import similarity
from fewatoms.noise.series.differences import Pairs, predicted
from fewatoms.stages.inpainting import passes_for
from fewatoms.stages.series.dictionary import SMALLEST_SIDE
from fewatoms.stages.series.window import Learner
from fewatoms.stages.stabilise import Standardiser

SMALLEST_MOVING_SIDE = 32
_ALIKE = 0.5
_LEAST_GAIN, _PLAIN_GAIN = 0.5, 4.5
"""In dB: below which frames stay apart, and above which a dictionary needs no rival."""
_LEAST_CHANGING = 0.55
"""Of the noise's variance. If less changes between frames, they share the rest."""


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
    if not (runs := runs_of(group, findings, axis)):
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
    pairs, moves = pairs_of(runs, steady, can_move)
    if not (forced or moves) and all(map(similarity.noise_lingers, steady)):
        return group
    still = moving = group
    if measures:
        fits = None if moves else predicted(runs, -(-len(pairs.first) // len(runs)))
        still, moving = remeasured(group, findings, settings, fits or pairs, threads)
        still, moving = with_own_levels(group, still, moving, steady, moves)
        if is_far_less(still.noise, single) and findings.image.may_be_measurement:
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
    if still.noise is not single and single.sigma and not moves:
        fixed = min(similarity.fixed_pattern(frames, single.gaussian) for frames in steady)
    can_move = can_move and "Z" not in findings.image.axes and not fixed
    if can_move and not is_plain and (standardise := _standardiser(moving, runs)):
        by_motion = gains.of_motion(_standard(runs, standardise), standardise.scene.noise)
    if not forced and max(by_dictionary, by_motion) < _LEAST_GAIN:
        return group
    # A dictionary gains from frames beyond the run, and less than foreseen from a few that move.
    length = findings.layout.size(axis) / RUN_FRAMES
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


def _standardiser(group: Group, runs: list[Tile]) -> Standardiser | None:
    return Standardiser.of(
        group.noise, [replace(run, valid=None) for run in runs], field=group.field
    )


def _standard(runs: list[Tile], standardise: Standardiser) -> list[Tile]:
    return [replace(standardise(run), valid=None) for run in runs]


def _are_alike(
    pairs: Pairs, standardise: Standardiser, single: NoiseModel, findings: Findings, measures: bool
) -> bool:
    """Whether the frames share their scene, and do not share their noise."""
    if similarity.shared_structure(*stabilised(pairs, standardise.noise)) < _ALIKE:
        return False
    # In a measurement, what single frames took for noise and all of them hold is the specimen.
    if (measures and findings.image.may_be_measurement) or not single.sigma:
        return True
    return (
        similarity.changing_share(*stabilised(pairs, single)) > _LEAST_CHANGING * pairs.valid.mean()
    )
