"""Pixels, and what a file says about them that matters for denoising."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from fewatoms.base.regions import Slices, whole
from fewatoms.errors import InputError

CHANNEL_AXES = "SBC"

ChannelAxis = int | Literal["auto"] | None
Modality = Literal["", "ultrasound", "x-ray", "sky", "density map"]
Spacing = tuple[float, float, float]


class Pixels(Protocol):
    """An array, or something that reads or computes parts of one on demand.

    It is indexed with one step-less slice per axis, from one thread at a time.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, window: Slices, /) -> Any: ...


def read_all(pixels: Pixels) -> Any:
    return pixels[whole(pixels.shape)]


def default_axes(shape: tuple[int, ...], channel_axis: ChannelAxis = "auto") -> str:
    """The axes of a bare array: the last of T, Z, Y and X, around its channel axis."""
    if channel_axis == "auto":
        last = shape[-1] if len(shape) > 2 else None
        if last in (2, 4):
            raise InputError(
                f"a last axis of {last} may be bands, a picture with alpha, or width: name the "
                "axes (--axes YXB, or in Python channel_axis=-1 or None), and leave alpha out"
            )
        channel_axis = -1 if last in (1, 3) else None
    count = len(shape) - (channel_axis is not None)
    if not 2 <= count <= 5:
        raise InputError(f"an image has 2 to 5 axes besides its channels, but the shape is {shape}")
    axes = list("QTZYX"[-count:])
    if channel_axis is not None:
        if channel_axis not in range(-len(shape), len(shape)):
            raise InputError(f"channel_axis={channel_axis!r} is not an axis of shape {shape}")
        axes.insert(channel_axis % len(shape), "S" if shape[channel_axis] in (1, 3) else "B")
    return "".join(axes)


@dataclass(frozen=True, eq=False)
class JpegCoding:
    """How a JPEG was quantised. Its block grid starts at the first pixel."""

    tables: np.ndarray
    """(components, 8, 8) steps in natural order: grey, or Y, Cb and Cr."""
    chroma_step: tuple[int, int] = (1, 1)
    """Pixels per chroma sample, down and across."""


@dataclass(frozen=True, eq=False)
class Sensor:
    """What a camera's file says of its mosaic."""

    colours: np.ndarray | None = None
    """One square period of the colour filter, from the first pixel: a label for each site."""
    black: float | None = None
    noise_profile: tuple[float, float] | None = None
    """(a, b): the noise's variance is a * (stored - black) + b."""
    may_be_shifted: bool = False
    """Whether the pixels know better than `colours` where the pattern starts."""


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """What a sensor's lines and pixels add to the stored values."""

    terms: tuple[tuple[np.ndarray, np.ndarray], ...]
    """Offsets and gains, which are taken off in turn. Their axes are like an image's `valid`."""
    spared: tuple[tuple[float, float], ...]
    """Ranges of values that it did not touch: no data, and fill."""
    ends: tuple[tuple[float, float], ...]
    """Likewise, wherever such values form an area: the limits at which the data was clipped."""


@dataclass(frozen=True, eq=False)
class Image:
    """Stored values, in the file's own order and dtype."""

    pixels: Pixels
    axes: str
    """One letter an axis. Y and X are the plane and Z is depth. S holds the samples of a
    picture (grey or RGB once `kept` is set aside), B spectral bands, and C unrelated channels,
    each with its own noise. Any other letter, such as T, counts frames, which share a noise
    model and may be mixed."""
    valid: Pixels | None = None
    """True where a pixel is data. Each axis has the image's size, or 1."""
    levels: np.ndarray | None = None
    """Where it is known, each pixel's noise over the overall size. Its axes are like `valid`'s."""
    pattern: FixedPattern | None = None
    """Where it was measured. It is taken off whatever is read."""
    nodata: tuple[float, float] | None = None
    """The lowest and highest stored value that means no data. NaN and infinity always do."""
    kept: tuple[int, ...] = ()
    """Channels to pass through, such as alpha, on the first of the axes S, B and C present."""
    limits: tuple[float, float] | None = None
    """The range of stored values, where it is narrower than the dtype's."""
    spacing: Spacing | None = None
    """Voxel size along Z, Y and X."""
    aligned_slices: bool = True
    """False if slices are unevenly spaced or shifted, so that they must not be mixed."""
    scale: float = 1.0
    """Physical units per stored unit. It may be negative."""
    offset: float = 0.0
    """The physical value is `stored * scale + offset`."""
    band_calibrations: tuple[tuple[float, float], ...] = ()
    """Each band's scale and offset, where they differ from band to band."""
    unit: str = ""
    scientific: bool = False
    """A measurement, whose faint features matter more than its looks."""
    is_array: bool = False
    """Given as an array, so that nothing says whether it is a photo or a measurement."""
    shot_noise: bool = False
    """A sensor's linear counts, whose noise is known to grow with the signal."""
    modality: Modality = ""
    """What made it, where that matters. CT is "x-ray"."""
    sensor: Sensor = field(default_factory=Sensor)
    jpeg: JpegCoding | None = None
    unsuitable: str | None = None
    """Why this is not an image with noise (a dose grid, a class map) and passes through."""

    def __post_init__(self) -> None:
        axes, shape = self.axes, tuple(self.pixels.shape)
        if len(axes) != len(shape) or len(set(axes)) != len(axes) or not {"Y", "X"} <= set(axes):
            raise InputError(
                f"axes {axes!r} do not fit shape {shape}: give each axis its own letter, "
                "Y and X among them"
            )

    def calibration(self, band: int) -> tuple[float, float]:
        """The scale and the offset of one band."""
        return self.band_calibrations[band] if self.band_calibrations else (self.scale, self.offset)

    @property
    def may_be_measurement(self) -> bool:
        """So that its lone points, and what all its frames hold, may be the specimen."""
        return self.scientific or self.is_array

    @property
    def kept_axis(self) -> str:
        """The axis that `kept` counts along, or "" if there are no channels."""
        return next((axis for axis in CHANNEL_AXES if axis in self.axes), "")

    @property
    def nodata_ranges(self) -> tuple[tuple[float, float], ...]:
        """`nodata`, as none or one of the ranges that mean no data."""
        return (self.nodata,) if self.nodata else ()
