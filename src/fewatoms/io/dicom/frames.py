"""What a header says about each frame: where it lies, and what its values mean."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from fewatoms.image import Modality
from fewatoms.io.dicom.decoding import photometric
from fewatoms.io.dicom.reading import sop_class

_UNSUITABLE_CLASSES = {
    "RT Dose": "it is a dose grid, which is computed and has no noise",
    "Segmentation": "it is a segmentation",
    "Parametric Map": "it is a parametric map",
    "Thickness Map": "it is a parametric map",
    "Topography Map": "it is a parametric map",
    "Whole Slide": "its frames are the tiles of a slide, and would show seams",
}
_UNSUITABLE_TYPES = {
    "it is a parametric map": "ADC EADC FA COLFA TENSOR TTP MTT CBF CBV RCBF RCBV TMAX T1_MAP "
    "T2_MAP T2_STAR_MAP R2_MAP R2_STAR_MAP DIFFUSION_MAP FIELD_MAP QUANTITY",
    "it is a phase image, whose values wrap around": "P PHASE PHASE_MAP VELOCITY VELOCITY_MAP",
    "it is a page of text": "SCREEN_SAVE DOSE_INFO DOSE_REPORT CT_SOM5_PROT",
}
_CONTRAST = (
    "FrameOfReferenceUID",
    "StackID",
    "EchoNumbers",
    "EchoTime",
    "EffectiveEchoTime",
    "InversionTime",
    "ConvolutionKernel",
)
_TIME_POINT = "TemporalPositionIdentifier", "TemporalPositionIndex", "DiffusionBValue"
_B_MATRIX = tuple(f"DiffusionBValue{pair}" for pair in ("XX", "XY", "XZ", "YY", "YZ", "ZZ"))
_NESTED = "DiffusionGradientDirectionSequence", "DiffusionBMatrixSequence"
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_MODALITIES: dict[str, Modality] = {
    **dict.fromkeys(["US", "IVUS"], "ultrasound"),
    **dict.fromkeys(["CT", "CR", "DX", "MG", "XA", "RF", "IO", "PX", "RG"], "x-ray"),
}
_SHORTEST_RAMP = 32

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Kind:
    """What frames must have in common to be denoised as one image."""

    shape: tuple[int, ...]
    dtype: np.dtype
    photometric: str
    limits: tuple[int, int] | None
    """Stored values that measure something. Others stand for colours in a palette."""
    step: int
    """Between those values. The bits below it flag graphics."""
    modality: Modality
    padding: tuple[float, float] | None
    regions: tuple[Box, ...]
    """Top, bottom, left and right of each part that shows tissue, if not all does."""
    unit: str
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    tilted: bool
    contrast: Hashable
    unsuitable: str | None


@dataclass(frozen=True, eq=False)
class Frame:
    file: int
    index: int
    kind: Kind
    position: tuple[float, ...]
    time_point: tuple[tuple[float, ...], ...]
    """The time point and diffusion weighting, where the header states them."""
    instance: tuple[float, ...]
    slope: float
    intercept: float


class _Attributes:
    """Looks up a frame's own attributes, then those shared by all frames, then the file's."""

    def __init__(self, dataset: Dataset, index: int) -> None:
        own = dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = dataset.get("SharedFunctionalGroupsSequence") or []
        groups = [*own[index : index + 1], *shared]
        items = [item for group in groups for item in macros(group)]
        nested = [inner for item in items for name in _NESTED for inner in item.get(name) or []]
        self.places = [*items, *nested, dataset]

    def values(self, keyword: str) -> list[Any]:
        for place in self.places:
            try:
                value = place.get(keyword)
            except ValueError:  # a malformed number says nothing
                continue
            if value is not None and value != "":
                return list(value) if isinstance(value, MultiValue | list) else [value]
        return []

    def numbers(self, keyword: str, count: int = 1) -> tuple[float, ...]:
        """`count` finite numbers, or none."""
        try:
            numbers = tuple(map(float, self.values(keyword)))
        except (TypeError, ValueError):
            return ()
        return numbers if len(numbers) == count and np.isfinite(numbers).all() else ()

    def words(self, keyword: str) -> tuple[str, ...]:
        return tuple(str(value).upper().replace(" ", "_") for value in self.values(keyword))


def macros(group: Dataset) -> Iterator[Dataset]:
    """The items of a functional group, which hold the attributes of enhanced images."""
    for tag in group.keys():  # noqa: SIM118  (iterating would parse private elements too)
        if not tag.is_private and group[tag].VR == "SQ":
            yield from group[tag].value[:1]


def describe(dataset: Dataset, pixels: np.ndarray, file: int) -> Iterator[Frame]:
    limits, step = _limits(dataset, pixels), 1
    if limits and dataset.PhotometricInterpretation == "PALETTE COLOR":
        limits, step = _echo_strengths(dataset, pixels, limits)
    padding, regions = _padding(dataset, pixels.dtype), _regions(dataset)
    for index in range(len(pixels)):
        attributes = _Attributes(dataset, index)
        types = attributes.words("FrameType") or attributes.words("ImageType")
        position = attributes.numbers("ImagePositionPatient", 3)
        orientation = attributes.numbers("ImageOrientationPatient", 6)
        placed = bool(position and orientation)
        modality, component = (
            attributes.words("Modality"),
            attributes.words("ComplexImageComponent") or _ge_component(dataset),
        )
        hounsfield = modality == ("CT",) and attributes.words("RescaleType") in ((), ("HU",))
        kind = Kind(
            shape=pixels.shape[1:],
            dtype=pixels.dtype,
            photometric=photometric(dataset),
            limits=limits,
            step=step,
            modality=_MODALITIES.get("".join(modality), ""),
            padding=padding,
            regions=regions,
            unit="HU" if hounsfield else "Bq/ml" if attributes.words("Units") == ("BQML",) else "",
            orientation=tuple(round(value, 3) for value in orientation) if placed else (),
            pixel_spacing=tuple(round(value, 4) for value in attributes.numbers("PixelSpacing", 2)),
            tilted=any(abs(tilt) > 0.5 for tilt in attributes.numbers("GantryDetectorTilt")),
            # Files that have no place in a volume are separate exposures.
            contrast=(
                types,
                component,
                *map(attributes.words, _CONTRAST),
                None if placed else file,
            ),
            unsuitable=_unsuitable(dataset, {*types[2:], *component}, limits),
        )
        yield Frame(
            file,
            index,
            kind,
            position,
            time_point=(
                *map(attributes.numbers, _TIME_POINT + _B_MATRIX),
                attributes.numbers("DiffusionGradientOrientation", 3),
            ),
            instance=attributes.numbers("InstanceNumber"),
            slope=sum(attributes.numbers("RescaleSlope")) or 1.0,
            intercept=sum(attributes.numbers("RescaleIntercept")),
        )


def _ge_component(dataset: Dataset) -> tuple[str, ...]:
    """GE says only in a private tag which part of the complex signal an MR image holds."""
    element = dataset.get((0x0043, 0x102F))
    if element is None or not str(dataset.get("Manufacturer")).upper().startswith("GE"):
        return ()
    value = (
        element.value[0]
        if isinstance(element.value, bytes | MultiValue) and element.value
        else element.value
    )
    return (_GE_COMPONENTS[value],) if value in _GE_COMPONENTS else ()


def stored_range(dataset: Dataset) -> tuple[int, int]:
    top = 1 << dataset.BitsStored
    return (-top // 2, top // 2 - 1) if dataset.PixelRepresentation else (0, top - 1)


def _limits(dataset: Dataset, pixels: np.ndarray) -> tuple[int, int] | None:
    if pixels.dtype.kind == "f":
        return None
    low, high = stored_range(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return low, min(high, 65535)
    supplement = dataset.get("RedPaletteColorLookupTableDescriptor")
    if supplement and dataset.get("PixelPresentation") in ("COLOR", "MIXED"):
        return low, supplement[1] - 1
    if pixels.min() < low or pixels.max() > high:  # a code stream may be deeper than stated
        return None
    return low, high


def _echo_strengths(
    dataset: Dataset, pixels: np.ndarray, ends: tuple[int, int]
) -> tuple[tuple[int, int], int]:
    """The ends and the step of the palette's ramp that most pixels lie on."""
    indices = np.arange(ends[0], ends[1] + 1, dtype=pixels.dtype)
    colours = apply_color_lut(indices[None], dataset)[0, :, :3].astype(float)
    steps = [
        2**bits for bits in reversed(range((len(indices) // _SHORTEST_RAMP or 1).bit_length()))
    ]
    ramps = [(_palette_ramp(indices[::step], colours[::step]), step) for step in steps]
    values = pixels[0].ravel()[:: pixels[0].size // 2**14 | 1]

    def held(ramp: tuple[tuple[int, int], int]) -> int:
        (low, high), step = ramp
        return int(np.sum((low < values) & (values <= high) & (values % step == 0)))

    return max(ramps, key=held)


def _palette_ramp(indices: np.ndarray, colours: np.ndarray) -> tuple[int, int]:
    """The longest run of entries that brighten smoothly."""
    steps = np.diff(colours / max(colours.max(), 1), axis=0)
    breaks = np.flatnonzero((steps.sum(axis=1) < 0) | (abs(steps).max(axis=1) > 0.05)) + 1
    start, stop = max(
        pairwise([0, *breaks, len(indices)]),
        key=lambda run: np.count_nonzero(steps[run[0] : run[1] - 1].any(axis=1)),
    )
    rising = np.count_nonzero(steps[start : stop - 1].any(axis=1))
    return int(indices[start]), int(indices[stop - 1 if rising >= _SHORTEST_RAMP else start])


def _padding(dataset: Dataset, dtype: np.dtype) -> tuple[float, float] | None:
    prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(dtype.name, "")
    ends = [dataset.get(f"{prefix}PixelPadding{end}") for end in ("Value", "RangeLimit")]
    if ends[0] is None:
        return None
    # The cast mends a value that was written with the wrong sign, such as 63536 for -2000.
    values = np.array([end for end in ends if end is not None]).astype(dtype)
    return None if np.isnan(values).any() else (float(values.min()), float(values.max()))


def _regions(dataset: Dataset) -> tuple[Box, ...]:
    """An ultrasound's pictures, without its traces and the text around them."""
    return tuple(
        (top, region.RegionLocationMaxY1 + 1, left, region.RegionLocationMaxX1 + 1)
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") in (1, 2)
        and (top := region.RegionLocationMinY0) < dataset.Rows
        and (left := region.RegionLocationMinX0) < dataset.Columns
    )


def _unsuitable(dataset: Dataset, types: set[str], limits: tuple[int, int] | None) -> str | None:
    name = sop_class(dataset).name
    for part, reason in _UNSUITABLE_CLASSES.items():
        if part in name:
            return reason
    if dataset.get("Modality") != "MR":
        types -= {"P", "PHASE", "VELOCITY"}
    for reason, words in _UNSUITABLE_TYPES.items():
        if types.intersection(words.split()):
            return reason
    if limits and limits[1] - limits[0] < 2:
        return "its values are labels or colours, and measure nothing"
    if photometric(dataset) in ("ARGB", "CMYK", "HSV") or "PARTIAL" in photometric(dataset):
        return "its colour space is one that DICOM has retired"
    return None
