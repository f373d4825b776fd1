"""libjpeg makes up what a damaged JPEG lacks, and only warns. The usual decoders hide that."""

import re

import simplejpeg

from fewatoms.errors import FileError
from fewatoms.io.limits import check_size

_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_END = 0xD9
_AFTER_CODED_DATA = {*range(0xD0, 0xDB), 0xC4}  # restarts, the end, and a next scan or its tables
_BIT_BUFFER_BYTES = 8
_LOSSLESS_FRAME = re.compile(rb"\xff[\xc3\xc7\xcb\xcf]")
_DEEP_FRAME = re.compile(rb"(\xff[\xc1\xc3]\0[\x0b\x11])[\x09-\x10]")
_DECODED_AS = {"CMYK": "CMYK", "YCCK": "CMYK", "RGB": "RGB"}


def check_jpeg(stream: bytes, tables: bytes | None = None) -> None:
    """Refuse a stream in which the decoder finds damage. A TIFF keeps the tables apart."""
    stream = tables[:-2] + stream[2:] if tables else stream
    # It takes only 8 bits, but the Huffman codes, in which damage shows, are alike at any depth.
    stream = _DEEP_FRAME.sub(lambda frame: frame[1] + b"\x08", stream, count=1)
    # Decoding it small is quicker. A lossless stream would overrun the small buffer.
    small = {} if _LOSSLESS_FRAME.search(stream) else {"min_height": 1, "min_width": 1}
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(stream)
        check_size((height, width), "u1")
        simplejpeg.decode_jpeg(stream, _DECODED_AS.get(space, "GRAY"), **small)
    except (ValueError, KeyError) as error:
        # Its other errors are about harmless quirks, or kinds of JPEG that it does not read.
        message = str(error)
        if re.search("Corrupt JPEG|Premature end", message) and not _is_padding(message, stream):
            cause = message.rpartition(": ")[2]
            raise FileError(f"it is damaged: the JPEG decoder reports {cause.lower()}") from None


def _is_padding(message: str, stream: bytes) -> bool:
    """Cameras end the coded data with zeros or a whole bit buffer, and some programs put junk
    between segments."""
    if not (found := _LEFT_OVER.search(message)):
        return False
    count, marker = int(found[1]), int(found[2], 16)
    if marker not in _AFTER_CODED_DATA or (marker == _END and count <= _BIT_BUFFER_BYTES):
        return True
    return bytes(count) + bytes([0xFF, marker]) in stream
