"""Whether a group is a colour filter mosaic, and what its sensor did."""

from dataclasses import replace

import numpy as np

from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.findings import Findings, Group, Mosaic
from fewatoms.denoising.settings import Settings
from fewatoms.errors import InputError
from fewatoms.noise import NoiseModel
from fewatoms.noise.mosaic.estimate import ceiling, estimate
from fewatoms.noise.mosaic.pattern import Pattern
from fewatoms.noise.mosaic.recognition import recognised

SENSOR_NOISES = "auto", "white", "gaussian", "poisson"


def with_mosaic(group: Group, findings: Findings, settings: Settings) -> Group:
    """The pattern is the file's, or else the one that the pixels show."""
    image, sensor = findings.image, findings.image.sensor
    if len(group.channels) > 1 or not group.is_picture or image.jpeg:
        return group
    is_sensors = not isinstance(settings.noise, str) or settings.noise in SENSOR_NOISES
    is_open = is_sensors if sensor.colours is None else sensor.may_be_shifted
    pattern = recognised(group.samples) if is_open else None
    if pattern is None and sensor.colours is not None:
        upright = image.axes.index("Y") < image.axes.index("X")
        pattern = Pattern.of(sensor.colours if upright else sensor.colours.T)
    if pattern is None:
        return group
    top = findings.limits[1] if findings.limits else np.inf
    ceilings = [
        min(ceiling(values, values.min(initial=np.inf)), top)
        for values in _by_colour(group.samples, pattern)
    ]
    return replace(group, mosaic=Mosaic(pattern, np.array(ceilings), np.ones(len(ceilings))))


def _by_colour(samples: list[Tile], pattern: Pattern) -> list[np.ndarray]:
    masks = [pattern.spread(np.eye(len(pattern.shares)), tile) > 0 for tile in samples]
    return [
        np.concatenate(
            [
                t.pixels[data_of(t) & m[colour, ..., None]]
                for t, m in zip(samples, masks, strict=True)
            ]
        )
        for colour in range(len(pattern.shares))
    ]


def sensor_noise(
    mosaic: Mosaic, samples: list[Tile], findings: Findings, settings: Settings
) -> tuple[NoiseModel, Mosaic]:
    sensor, least = findings.image.sensor, 3 * mosaic.pattern.period
    if settings.flat and min(settings.flat[2:]) < least:
        raise InputError(f"a flat region of this mosaic must be at least {least} pixels a side")
    model, spreads = estimate(
        samples,
        mosaic.pattern,
        black=sensor.black,
        ceilings=mosaic.ceilings,
        profile=sensor.noise_profile if settings.flat is None else None,
        grows=settings.noise in ("auto", "poisson"),
    )
    return model, mosaic._replace(spreads=spreads)
