"""Pixel data in every transfer syntax. This module is also a pydicom decoding plugin."""

import re
import struct
import warnings
from functools import cache
from math import prod
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder
from pydicom.pixels.utils import get_expected_length

from fewatoms.errors import FileError
from fewatoms.io.dicom.reading import PIXEL_KEYWORDS
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.photo.jpeg_check import check_jpeg

_CODED = {
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
}
_DECODED_BY_PYDICOM = {*uid.UncompressedTransferSyntaxes, uid.RLELossless}
_LOSSY = uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless
_JPEG_2000_START, _CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"


def decode(dataset: Dataset) -> np.ndarray:
    """Stored values as (frames, rows, columns, samples), with colour as `photometric` says."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in _CODED | _DECODED_BY_PYDICOM:
        name = syntax.name if syntax in uid.AllTransferSyntaxes else "a private or recent one"
        raise FileError(f"its transfer syntax ({name}) is not one that fewatoms decodes")
    frames = int(dataset.get("NumberOfFrames") or 1)
    shape = frames, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    sample_bytes = -(-dataset.BitsAllocated // 8)
    check_size(shape, f"V{sample_bytes}")
    data = next((dataset[key].value for key in PIXEL_KEYWORDS if key in dataset), None)
    if not data:
        raise FileError("it is truncated: its pixel data is missing or cut short")
    if not syntax.is_encapsulated:
        check_length(get_expected_length(dataset), len(data))
        if "BitsStored" in dataset and dataset.get("HighBit") not in (None, dataset.BitsStored - 1):
            raise FileError("its pixels do not start at the lowest bit, which DICOM has retired")
    decoder = _own_decoder(syntax) if syntax in _CODED else get_decoder(syntax)
    as_rgb: Any = photometric(dataset) == "RGB"
    try:
        with warnings.catch_warnings(record=True) as caught:  # the reader holds the filters' lock
            warnings.simplefilter("always")
            pixels, _ = decoder.as_array(dataset, as_rgb=as_rgb)
        if any(map(_is_overlong, caught)):
            raise RuntimeError
    except (RuntimeError, StopIteration):
        raise FileError(f"its pixel data ({syntax.name}) is truncated or damaged") from None
    if pixels.size != prod(shape):
        raise FileError(f"it holds more than the {frames} frames that its header states")
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False).reshape(shape)


def _is_overlong(warning: warnings.WarningMessage) -> bool:
    """pydicom only warns of a run-length segment that is too long. One more byte is padding."""
    lengths = re.search(r"RLE segment .* (\d+) vs. (\d+) bytes", str(warning.message))
    return bool(lengths and int(lengths[1]) > int(lengths[2]) + 1)


def photometric(dataset: Dataset) -> str:
    """What the decoded samples mean. Only plain YBR_FULL is not turned into RGB."""
    stated = str(dataset.PhotometricInterpretation)
    if stated == "YBR_FULL" and not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        return stated
    return "RGB" if stated in ("YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT") else stated


def is_lossy(dataset: Dataset) -> bool:
    """JPEG 2000 is lossy if its COD segment names the irreversible wavelet."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in uid.JPEG2000TransferSyntaxes:
        return syntax in _LOSSY
    data = dataset.PixelData
    place = data.index(_JPEG_2000_START) + 2
    while data[place : place + 2] != _CODING_STYLE:
        place += 2 + struct.unpack_from(">H", data, place + 2)[0]
    return data[place + 13] == 0


@cache
def _own_decoder(syntax: uid.UID) -> Decoder:
    """Apart from pydicom's, so that results do not depend on what other plugins are installed."""
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    return syntax in _CODED


def decode_frame(stream: bytes, runner: Any) -> bytearray:
    """The samples as they were coded. pydicom then sees to sign and colour."""
    shape = runner.rows, runner.columns, runner.samples_per_pixel
    # A stream that claims more than the header does will not fit, and is never allocated.
    room: Any = bytearray(prod(shape) * max(runner.bits_allocated // 8, 2))
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        right, bottom, left, top = struct.unpack_from(
            ">4I", stream, stream.index(_JPEG_2000_START) + 8
        )
        if (bottom - top, right - left) != shape[:2]:
            raise ValueError("the code stream has another size than the header")
        frame = imagecodecs.jpeg2k_decode(stream, planar=False)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(stream, out=room)
    else:
        if b"\xff\xd9" not in stream[len(stream) // 2 :]:
            raise ValueError("the stream has no end, and libjpeg would make up the rest")
        check_jpeg(stream)
        space = "RGB" if shape[2] == 3 else None  # the same in and out means no conversion
        frame = imagecodecs.jpeg_decode(stream, colorspace=space, outcolorspace=space, out=room)
    if shape[2] > 1:
        runner.set_option("planar_configuration", 0)
        if frame.shape == (shape[2], *shape[:2]) != shape:
            frame = np.moveaxis(frame, 0, -1)
    if np.atleast_3d(frame).shape != shape:
        raise ValueError("the stream has another size than the header")
    return bytearray(np.ascontiguousarray(frame, runner.pixel_dtype).data)
