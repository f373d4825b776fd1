"""The first pass: from a sample of an image to its `Findings`."""

from dataclasses import replace
from functools import partial

import numpy as np

from fewatoms.base.devices import Device
from fewatoms.base.parallel import serial_blas
from fewatoms.denoising.analysis import channels, stripes, ultrasound
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.guard import checked
from fewatoms.denoising.analysis.measuring import with_noise
from fewatoms.denoising.analysis.mosaics import with_mosaic
from fewatoms.denoising.analysis.outliers import with_impulses
from fewatoms.denoising.analysis.repair import between_impulses
from fewatoms.denoising.analysis.sampling import sample
from fewatoms.denoising.deviations import with_levels
from fewatoms.denoising.series.frames import with_series
from fewatoms.denoising.settings import Settings
from fewatoms.image import Image, JpegCoding
from fewatoms.noise.quantisation import leaves_artefacts


def analyse(
    image: Image,
    settings: Settings,
    threads: int | None = None,
    device: Device | None = None,
    *,
    whole_colour: bool = False,
) -> Findings:
    """What is data, which channels belong together, and the noise and damage in each group.

    `whole_colour` keeps RGB together even where a channel is blank or a copy, as a model that is
    to serve other pictures needs.
    """
    if isinstance(settings.noise, np.ndarray) and settings.noise.ndim:
        image = with_levels(image, settings.noise)
    findings = replace(Findings.declared(image), device=device)
    settings = ultrasound.as_scanned(settings, image)
    if image.unsuitable:
        return findings.noting(f"passed through: {image.unsuitable}")
    with serial_blas():
        if settings.stripes != "none":
            findings = stripes.with_pattern(findings, settings, partial(analyse, threads=threads))
            image = findings.image
        for frame in findings.wanted("C"):
            samples = sample(image, frame, findings.nodata, findings.depth)
            findings, groups = channels.grouped(
                findings, frame, samples, settings, whole_colour, threads
            )
            examined = (_examined(group, findings, settings, threads) for group in groups)
            examined = (with_series(group, findings, settings, threads) for group in examined)
            examined = (_checked(group, findings, settings) for group in examined)
            examined = (stripes.with_drift(group, settings) for group in examined)
            findings = replace(findings, groups=(*findings.groups, *examined))
    return findings.noting(*stripes.seen(findings, settings))


def _examined(group: Group, findings: Findings, settings: Settings, threads: int | None) -> Group:
    if ultrasound.is_asked_for(settings):
        return replace(with_noise(group, findings, settings, threads), keeps_points=True)
    jpeg = _jpeg_of(group, findings.image) if settings.estimates_noise else None
    group = with_mosaic(group, findings, settings)
    if group.mosaic:
        return with_noise(group, findings, settings, threads)
    group = with_impulses(group, findings, settings.impulses, compressed=bool(jpeg))
    if group.impulses:
        return between_impulses(group, findings, settings, threads)
    group = group if group.bands else with_noise(group, findings, settings, threads)
    return replace(group, jpeg=jpeg if jpeg and leaves_artefacts(jpeg) else None)


def _checked(group: Group, findings: Findings, settings: Settings) -> Group:
    """Only what was told from the picture's own detail can be mistaken for it."""
    if not settings.guesses_noise or group.mosaic or group.impulses or len(group.channels) > 3:
        return group
    return checked(group, findings, finds_law=settings.noise in ("auto", "poisson"))


def _jpeg_of(group: Group, image: Image) -> JpegCoding | None:
    """How the group was quantised, if it is the whole picture."""
    jpeg = image.jpeg
    if not (jpeg and group.is_picture) or len(group.channels + group.copies) != len(jpeg.tables):
        return None
    return JpegCoding(jpeg.tables[:1]) if group.copies else jpeg
