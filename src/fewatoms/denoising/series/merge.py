"""Several shots of one scene, merged into the one that is the reference."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.arrays import is_tensor, like
from fewatoms.base.devices import Device, beside, chosen
from fewatoms.base.regions import Slices
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.analysis.findings import Findings
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.build import build
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.denoising.inputs import labelled_like
from fewatoms.denoising.layout import Layout
from fewatoms.denoising.series.shots import shifted, stacked
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Denoised, local_threads
from fewatoms.errors import InputError
from fewatoms.image import Image, read_all
from fewatoms.stages.holes import filled

MOST_SHOTS = 256
_VIEWED_SIDE, _THUMBNAIL_SIDE = 4096, 512
_SMALL_SHIFT = 12
"""The stages follow this much by themselves."""
_SHIFT_STEP = 12
"""It keeps the pattern of any colour filter."""
_LEAST_MARGIN, _TURN = 48, 0.02
"""What may remain of the motion: in pixels, and in radians about the centre."""


class Merge(NamedTuple):
    findings: Findings
    """Its image has the shots on its first axis."""
    pipeline: Pipeline
    region: Slices
    """The reference."""


def checked_reference(reference: int, count: int) -> int:
    if not 2 <= count <= MOST_SHOTS:
        raise InputError(f"merging takes 2 to {MOST_SHOTS} shots, not {count}")
    if not isinstance(reference, Integral) or not -count <= reference < count:
        raise InputError(f"the reference must be one of the {count} shots, not {reference!r}")
    return int(reference) % count


def merging(
    shots: Sequence[Image],
    reference: int,
    settings: Settings,
    threads: int | None,
    device: Device | None,
) -> Merge:
    """The first pass."""
    reference = checked_reference(reference, len(shots))
    settings, findings = (
        replace(settings, frames="together"),
        Findings.declared(stacked(shots, reference)),
    )
    if findings.image.unsuitable:
        raise InputError(f"these shots cannot be merged: {findings.image.unsuitable}")
    if settings.strength:
        findings = analyse(
            stacked(_roughly_aligned(shots, reference), reference), settings, threads, device
        )
    margin = _LEAST_MARGIN + int(_TURN * max(findings.plane) / 2)
    moves = any(group.series and group.series.moves for group in findings.groups)
    # One shot's JPEG tables do not bound what the others add.
    groups = (
        replace(group, jpeg=None, series=group.series._replace(moves=moves, margin=margin))
        if group.series
        else group
        for group in findings.groups
    )
    findings = replace(findings, groups=tuple(groups))
    pipeline = build(findings, settings.chosen_method, settings, device, threads)
    return Merge(findings, pipeline, findings.layout.slices(T=slice(reference, reference + 1)))


def merged(shots: Any, reference: int, options: Mapping[str, Any]) -> Any:
    """`fa.merge`, with its arguments."""
    if not isinstance(shots, list | tuple) and not getattr(shots, "shape", ()):
        raise InputError("the shots are a list of arrays, or an array with them on its first axis")
    reference, threads = checked_reference(reference, len(shots)), options["threads"]
    settings, model = Denoiser().with_options(**options)[0], shots[reference]
    images = [Denoiser().for_array(shot, options)[1] for shot in shots]
    device = chosen(options["device"], images[reference].pixels)
    findings, pipeline, region = merging(images, reference, settings, threads, device)
    with closing(Denoised(findings.image, pipeline, local_threads(threads, device), region)) as run:
        result = read_all(run)[0]
    result = like(beside(result, images[reference].pixels), model) if is_tensor(model) else result
    if isinstance(model, np.ma.MaskedArray):
        result = np.ma.MaskedArray(result, model.mask.copy(), fill_value=model.fill_value)
    return labelled_like(model, result)


def _thumbnail(image: Image) -> tuple[np.ndarray, int]:
    """Of the middle of the image, and how many times smaller it is."""
    layout = Layout.of(image)
    parts = layout.middle(layout.frame_axes + "Z")
    for axis in "YX":
        start = max(layout.size(axis) - _VIEWED_SIDE, 0) // 2
        parts[axis] = slice(start, min(start + _VIEWED_SIDE, layout.size(axis)))
    grey = filled(read_tile(image, layout.slices(**parts), image.nodata_ranges)).pixels[0].mean(2)
    step = 2 * -(-max(grey.shape) // (2 * _THUMBNAIL_SIDE))
    rows, columns = (size // step for size in grey.shape)
    cells = grey[: rows * step, : columns * step].reshape(rows, step, columns, step)
    return cells.mean((1, 3), np.float64), step


def _roughly_aligned(shots: Sequence[Image], reference: int) -> list[Image]:
    """A large shift is taken out first, so that tiles need no large halo."""
    from fewatoms.stages.series.flow import offset

    (model, step), aligned = _thumbnail(shots[reference]), list(shots)
    for number, shot in enumerate(shots):
        if (
            number != reference
            and abs(moves := step * offset(model, _thumbnail(shot)[0])).max() > _SMALL_SHIFT
        ):
            aligned[number] = shifted(
                shot, *(_SHIFT_STEP * round(m / _SHIFT_STEP) for m in moves.tolist())
            )
    return aligned
