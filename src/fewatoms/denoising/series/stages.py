"""The stages that mix a group's frames or bands, around those that denoise one of them."""

from dataclasses import replace

from fewatoms.base.tile import Stage
from fewatoms.denoising.analysis.findings import Findings, Group, Problem
from fewatoms.denoising.series.tiles import frames_at_once
from fewatoms.methods.protocol import Method
from fewatoms.stages.faint import KeepFaint
from fewatoms.stages.series.bands import AcrossBands
from fewatoms.stages.series.dictionary import LARGE_SIDE, SeriesDictionary, side_for
from fewatoms.stages.series.shake import Steadied
from fewatoms.stages.series.window import Learner
from fewatoms.stages.stabilise import Stabilise, Standardiser

_MANY_VOLUMES = 16
"""From here on, maps are denoised as planes: three times quicker, and the series gains more."""
_VOLUME_GAIN = 2.0
"""In dB, over planes."""


def has_plane_maps(group: Group, findings: Findings, method: Method) -> bool:
    """Whether the maps of a series of volumes need a stage of their own, for planes."""
    is_long = _mixed_count(group, findings) >= _MANY_VOLUMES
    return findings.depth > 1 and is_long and not method.spans_slices


def mixing(
    group: Group,
    problem: Problem,
    findings: Findings,
    single: Stabilise,
    for_maps: Stabilise,
    keep_faint: bool,
) -> Stage:
    """`single` denoises one frame, and `for_maps` is the same or its form for planes."""
    told, true = single.standardise, Standardiser.of(problem.noise, problem.samples)
    assert true
    noise, strength = true.scene.noise, told.unit / true.unit * problem.noise.margin
    if group.series and group.series.moves:
        from fewatoms.stages.series.motion import FollowMotion, Merger

        pattern = group.mosaic.pattern if group.mosaic else None
        stage = FollowMotion(single.inner, Merger(noise), strength=strength, pattern=pattern)
        if (margin := group.series.margin) is not None:
            merger = Merger(noise, findings.layout.size(group.series.axis) - 1, any_order=True)
            stage = replace(stage, merger=merger, margin=margin)
        return replace(single, inner=stage)

    alone, maps = single.inner, for_maps.inner
    handicap = _VOLUME_GAIN if alone.halo.depth > maps.halo.depth else 0.0
    relation = group.bands or group.series
    assert relation
    fixed = group.series.fixed if group.series else 0.0
    learner = Learner(noise, relation.measures, handicap, fixed, keep_faint)
    # A cube's materials recur all over it, where each cell of a movie has a course of its own.
    side = LARGE_SIDE if group.bands else side_for(_mixed_count(group, findings), findings.depth)
    events = KeepFaint(maps, told.scene.noise)
    dictionary = SeriesDictionary(alone, maps, events, learner, findings.plane, side, strength)
    if bands := group.bands:
        inner = replace(single, inner=dictionary)
        return AcrossBands(inner, bands.scales, alone.halo.depth, bands.clipped)
    return replace(single, inner=Steadied(dictionary))


def _mixed_count(group: Group, findings: Findings) -> int:
    """How many frames or bands a dictionary runs along."""
    return frames_at_once(findings.layout, group.series) if group.series else len(group.channels)
