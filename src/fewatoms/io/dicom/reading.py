"""Reading data sets, without letting pydicom quote from them."""

import logging
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid

from fewatoms.errors import FewatomsError, FileError, NotAnImageError

PIXEL_KEYWORDS = "PixelData", "FloatPixelData", "DoubleFloatPixelData"
_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_filters_lock = threading.Lock()


@contextmanager
def without_patient_details(failure: str) -> Iterator[None]:
    """pydicom's warnings, logs and errors quote values, which may be a patient's details."""
    logger = logging.getLogger("pydicom")
    with _filters_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        except (FewatomsError, MemoryError):
            raise
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else None
            raise FileError(cause or f"{failure} ({type(error).__name__})") from None
        finally:
            logger.disabled = was_disabled


def read_dataset(path: Path, **options: Any) -> Dataset:
    """A data set that describes an image, and names its transfer syntax."""
    dataset = pydicom.dcmread(path, force=True, **options)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = map(bool, dataset.original_encoding)
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES[implicit, little_endian]
    if "BitsAllocated" not in dataset:
        if not dataset or "Image Storage" in sop_class(dataset).name:
            raise FileError("it is truncated: it ends before its image")
        raise NotAnImageError("it is a DICOM file with no image, such as a report or an index")
    return dataset


def sop_class(dataset: Any) -> uid.UID:
    return uid.UID(
        dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""
    )


def place_in_series(path: Path) -> tuple[Hashable, Hashable] | None:
    """What names a file's series, and what names the file within it."""
    series, instance = (
        ("StudyInstanceUID", "SeriesInstanceUID"),
        ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient"),
    )
    with without_patient_details("its DICOM header is truncated or damaged"):
        tags = [*series, *instance, "SOPClassUID", "BitsAllocated"]
        dataset = read_dataset(path, stop_before_pixels=True, specific_tags=tags)
        if not dataset.get("SeriesInstanceUID"):
            return None
        return str([*map(dataset.get, series)]), str([*map(dataset.get, instance)])
