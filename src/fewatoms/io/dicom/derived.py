"""Turning a data set into a derived image with other pixels."""

from collections import defaultdict
from datetime import datetime
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.multival import MultiValue

from fewatoms.io.dicom.decoding import is_lossy, photometric
from fewatoms.io.dicom.frames import macros, stored_range
from fewatoms.io.dicom.reading import PIXEL_KEYWORDS, sop_class

_DESCRIPTION = "Denoised by fewatoms"
_ABOUT_OLD_BYTES = (
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "InstanceCreatorUID",
    "MACParametersSequence",
    "DigitalSignaturesSequence",
)
_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)


class Derivation:
    """One derived series. Its UIDs are new on every run, since its pixels may be."""

    def __init__(self, extremes: tuple[float, float]) -> None:
        self.extremes = extremes
        self.notes: dict[str, None] = {}
        self._new_uids: dict[Any, uid.UID] = defaultdict(lambda: uid.generate_uid(None))

    def encode(self, dataset: Dataset, pixels: np.ndarray) -> memoryview:
        """The file that `dataset` becomes with these (frames, rows, columns, samples)."""
        if "DigitalSignaturesSequence" in dataset:
            self.notes["digital signatures are dropped: they sign the old pixels"] = None
        syntax = self._replace_pixels(dataset, pixels)
        _refer_to_source(dataset)
        self._rename(dataset)
        for keyword in _ABOUT_OLD_BYTES:
            dataset.pop(keyword, None)
        del dataset[:0x00030000]  # network commands and stray file meta elements
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.preamble = bytes(128)  # it may be a TIFF header that points into the old file
        if any(element.VR is None for element in dataset.values()):  # whatever its meta said
            dataset.set_original_encoding(True, True, dataset.original_character_set)
        file = BytesIO()
        dcmwrite(file, dataset, enforce_file_format=True)
        return file.getbuffer()

    def _replace_pixels(self, dataset: Dataset, pixels: np.ndarray) -> uid.UID:
        """Stores them uncompressed, and returns the transfer syntax."""
        syntax, colours = dataset.file_meta.TransferSyntaxUID, photometric(dataset)
        keyword = next(key for key in PIXEL_KEYWORDS if key in dataset)
        if colours != dataset.PhotometricInterpretation:
            self.notes[f"{dataset.PhotometricInterpretation} colour is written as RGB"] = None
            dataset.PhotometricInterpretation = colours
            dataset.PlanarConfiguration = 0
        if pixels.dtype.kind != "f":
            self._state_range(dataset, pixels)
        if pixels.shape[-1] > 1 and dataset.get("PlanarConfiguration"):
            pixels = np.moveaxis(pixels, -1, 1)
        values = pixels.astype(pixels.dtype.newbyteorder("<" if syntax.is_little_endian else ">"))
        if syntax.is_encapsulated:
            self.notes[f"it is written uncompressed, and was {syntax.name}"] = None
            if is_lossy(dataset):
                dataset.LossyImageCompression = "01"
            icons = dataset.get("IconImageSequence") or []
            if any(icon["PixelData"].is_undefined_length for icon in icons):
                self.notes["its compressed thumbnail is dropped"] = None
                del dataset.IconImageSequence
            syntax = uid.ExplicitVRLittleEndian
        elif bits := _overlay_bits(dataset):
            old = np.frombuffer(dataset[keyword].value, values.dtype, values.size)
            mask = np.array(bits).astype(values.dtype)
            values[...] = values & ~mask | old.reshape(values.shape) & mask
        representation = {"f4": "OF", "f8": "OD", "u1": "OB", "i1": "OB"}
        dataset.add_new(keyword, representation.get(values.dtype.str[1:], "OW"), values.tobytes())
        return syntax

    def _state_range(self, dataset: Dataset, pixels: np.ndarray) -> None:
        low, high = int(pixels.min()), int(pixels.max())
        lowest, highest = stored_range(dataset)
        if low < lowest or high > highest:
            dataset.BitsStored = dataset.BitsAllocated
        if dataset.file_meta.TransferSyntaxUID.is_encapsulated:
            dataset.HighBit = dataset.BitsStored - 1
        for keyword, value in (
            ("SmallestImagePixelValue", low),
            ("LargestImagePixelValue", high),
            ("SmallestPixelValueInSeries", self.extremes[0]),
            ("LargestPixelValueInSeries", self.extremes[1]),
        ):
            signed = dataset.PixelRepresentation
            if dataset.pop(keyword, None) is not None and 0 <= value + 32768 * signed < 65536:
                dataset.add_new(keyword, "SS" if signed else "US", int(value))

    def _rename(self, dataset: Dataset) -> None:
        dataset.SOPClassUID = sop_class(dataset) or uid.SecondaryCaptureImageStorage
        dataset.SOPInstanceUID = uid.generate_uid(None)
        dataset.SeriesInstanceUID = self._new_uids[dataset.get("SeriesInstanceUID")]
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            if keyword in dataset:
                dataset[keyword].value = self._new_uids[dataset[keyword].value]
        dataset.SeriesDescription = f"{_text(dataset, 'SeriesDescription')[:55]} denoised".strip()
        if "InstanceCreationDate" in dataset or "InstanceCreationTime" in dataset:
            day, time = f"{datetime.now():%Y%m%d %H%M%S}".split()
            dataset.InstanceCreationDate, dataset.InstanceCreationTime = day, time


def _overlay_bits(dataset: Dataset) -> int:
    """The unused bits of each pixel in which old files keep their overlays."""
    positions = (
        dataset[group, 0x0102].value
        for group in _OVERLAY_GROUPS
        if (group, 0x0102) in dataset and (group, 0x3000) not in dataset
    )
    return sum({1 << bit for bit in positions if bit and bit >= dataset.BitsStored})


def _refer_to_source(dataset: Dataset) -> None:
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    dataset.ImageType = _derived(dataset.get("ImageType"))
    for group in [*shared, *own]:
        for item in macros(group):
            if "FrameType" in item:
                item.FrameType = _derived(item.FrameType)
    if not (sop_class(dataset) and dataset.get("SOPInstanceUID")):
        return
    if not own:
        _describe_derivation(dataset, _reference(dataset))
        return
    # An enhanced image says it frame by frame, and lists its sources once more by series.
    earlier = [item for group in shared for item in group.get("DerivationImageSequence") or []]
    for group in shared:
        group.pop("DerivationImageSequence", None)
    for number, group in enumerate(own, 1):
        item, source = Dataset(), _reference(dataset)
        source.ReferencedFrameNumber = number
        _describe_derivation(item, source)
        _extend(group, "DerivationImageSequence", *earlier, item)
    series = _item(
        SeriesInstanceUID=dataset.get("SeriesInstanceUID"),
        ReferencedSOPSequence=[_reference(dataset)],
    )
    study = _item(
        StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series]
    )
    _extend(dataset, "SourceImageEvidenceSequence", study)


def _describe_derivation(holder: Dataset, source: Dataset) -> None:
    purpose = _code("121322", "Source image for image processing operation")
    source.PurposeOfReferenceCodeSequence = [purpose]
    source.SpatialLocationsPreserved = "YES"
    _extend(holder, "SourceImageSequence", source)
    _extend(holder, "DerivationCodeSequence", _code("113087", "Smoothing"))
    earlier = _text(holder, "DerivationDescription")[:1000]
    holder.DerivationDescription = f"{earlier}; {_DESCRIPTION}" if earlier else _DESCRIPTION


def _derived(types: Any) -> list[str]:
    rest = list(types)[1:] if isinstance(types, MultiValue) else []
    return ["DERIVED", *(rest or ["SECONDARY"])]


def _text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword) or ""
    return " ".join(value) if isinstance(value, MultiValue) else str(value)


def _reference(dataset: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=sop_class(dataset), ReferencedSOPInstanceUID=dataset.SOPInstanceUID
    )


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _extend(holder: Dataset, keyword: str, *items: Dataset) -> None:
    setattr(holder, keyword, [*(holder.get(keyword) or []), *items])
