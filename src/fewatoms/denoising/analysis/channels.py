"""Which channels are denoised, and which of them together."""

import math
from dataclasses import replace

from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis import ultrasound
from fewatoms.denoising.analysis.colours import is_composite, like_colours
from fewatoms.denoising.analysis.fill import UnseenFlags, find_fills, without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.labels import holds_classes
from fewatoms.denoising.analysis.sampling import distinct_channels
from fewatoms.denoising.layout import channels_of
from fewatoms.denoising.series import bands
from fewatoms.denoising.settings import Settings
from fewatoms.errors import InputError
from fewatoms.noise.impulses.detection import find_impulses

_LARGEST = 1e70
"""Estimating the noise takes fourth powers."""


def grouped(
    findings: Findings,
    frame: int,
    samples: list[Tile],
    settings: Settings,
    whole_colour: bool,
    threads: int | None,
) -> tuple[Findings, list[Group]]:
    """The groups at one index of the C axis, and the findings with what is set aside there."""
    channels = findings.wanted(findings.layout.channel_axis)
    if not samples or not channels:
        return findings.noting("passed through: no variation in the data"), []
    if ultrasound.is_asked_for(settings):
        sets = [channels] if _is_picture(findings, channels) else [(c,) for c in channels]
        groups = [_group(findings, frame, each, samples) for each in sets]
        return findings, [ultrasound.with_graphics(group, findings.limits) for group in groups]
    # A picture may be grey stored as RGB, or one or two stains and a blank channel.
    is_rgb = len(channels) == 3 and _is_picture(findings, channels)
    copies = distinct_channels(samples, channels) if is_rgb else {}
    distinct = tuple(copies) or channels
    if splits := settings.splits_colour and not whole_colour:
        channels = distinct

    if classes := _class_maps(findings, channels, samples, settings):
        which = "" if classes == channels else f"band {', '.join(str(c + 1) for c in classes)} "
        findings = findings.noting(
            f"{which}passed through: a class map or a drawing, with no noise"
        )
    rest = tuple(channel for channel in channels if channel not in classes)
    if _is_picture(findings, channels):
        sets = [rest] if rest else []
        # JPEG has mixed the channels' noise, and its blocks are known only for the whole picture.
        may_part = splits and len(rest) == 3 and not findings.image.jpeg
        if may_part and settings.chroma_strength == 1 and _are_unlike(samples, rest, settings):
            sets = [(channel,) for channel in rest]
            findings = findings.noting("unlike channels, each on its own")
    else:
        rest = tuple(distinct_channels(samples, rest, merge_copies=False))
        if len(rest) >= bands.FEWEST:
            cube = _with_fills(_group(findings, frame, rest, samples), findings, settings)
            if joined := bands.joined(cube, findings, settings, threads, whole_colour):
                return findings, [joined]
        # The edge of a fill would make any bands seem alike.
        fills = find_fills(samples, whole_pixels=False) if len(rest) > 2 else ()
        data = [without_fills(tile, fills) for tile in samples]
        sets = _ones_and_threes(findings, frame, rest, data, settings)
    groups = [_group(findings, frame, each, samples) for each in sets]
    # JPEG leaves its artefacts in flat areas too.
    if not findings.image.jpeg:
        groups = [_with_fills(group, findings, settings) for group in groups]
    if channels == distinct:
        groups = [replace(g, copies=tuple(copies.get(g.channels[0], ()))) for g in groups]
    return findings, groups


def planes(findings: Findings, frame: int, samples: list[Tile], settings: Settings) -> list[Group]:
    """Every channel that varies, as grey and colour images, whatever it holds."""
    channels = findings.wanted(findings.layout.channel_axis)
    sets = [channels]
    if not _is_picture(findings, channels):
        varying = tuple(distinct_channels(samples, channels, merge_copies=False))
        sets = _ones_and_threes(findings, frame, varying, samples, settings)
    return [_group(findings, frame, each, samples) for each in sets]


def _is_picture(findings: Findings, channels: tuple[int, ...]) -> bool:
    return findings.layout.channel_axis == "S" and len(channels) in (1, 3)


def _are_unlike(samples: list[Tile], three: tuple[int, ...], settings: Settings) -> bool:
    """Dense impulses hit each channel on its own, so they pass for edges that only one has."""
    return is_composite(samples, three) and not find_impulses(
        [channels_of(tile, three) for tile in samples],
        "random" if settings.impulses == "random" else "dense",
    )


def _group(findings: Findings, frame: int, channels: tuple[int, ...], samples: list[Tile]) -> Group:
    own = [channels_of(tile, channels) for tile in samples]
    if own[0].pixels.itemsize > 4 and max(abs(tile.pixels).max() for tile in own) > _LARGEST:
        raise InputError(f"values must stay within {_LARGEST:g}: scale them down")
    return Group(frame, channels, own, _is_picture(findings, channels))


def _with_fills(group: Group, findings: Findings, settings: Settings) -> Group:
    lone_flags = settings.impulses in ("auto", "none")
    fills = find_fills(group.samples, group.is_picture, lone_flags)
    samples = [without_fills(tile, fills) for tile in group.samples]
    if sum(math.prod(tile.pixels.shape[:3]) for tile in samples) < findings.pixel_count:
        fills += (UnseenFlags.beyond(samples, lone_flags),)
    return replace(group, samples=samples, fills=fills)


def _class_maps(
    findings: Findings, channels: tuple[int, ...], samples: list[Tile], settings: Settings
) -> tuple[int, ...]:
    if findings.image.jpeg or not (findings.image.scientific or settings.estimates_noise):
        return ()
    sets = [channels] if _is_picture(findings, channels) else [(c,) for c in channels]
    found = (each for each in sets if holds_classes([channels_of(t, each) for t in samples]))
    return sum(found, ())


def _ones_and_threes(
    findings: Findings, frame: int, bands: tuple[int, ...], samples: list[Tile], settings: Settings
) -> list[tuple[int, ...]]:
    models, count, sets = settings.noise_models, len(bands), []
    while bands:
        if len(models) > 1 or (models and models[0].channels == count):
            size = settings.model_at(findings.layout.channel_number(frame, bands[0])).channels
        else:
            can_join = settings.joins_bands and len(bands) >= 3
            size = 3 if can_join and like_colours(samples, bands[:3]) else 1
        sets.append(bands[:size])
        bands = bands[size:]
    return sets
