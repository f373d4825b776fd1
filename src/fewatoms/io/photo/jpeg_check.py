"""libjpeg makes up what a damaged JPEG lacks, and only warns. The usual decoders hide that."""

import re

import simplejpeg

from fewatoms.errors import FileError

_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_AFTER_CODED_DATA = {*range(0xD0, 0xDB), 0xC4}  # restarts, the end, and a next scan or its tables


def check_jpeg(stream: bytes) -> None:
    """Refuse a stream in which the decoder finds damage. It is decoded small, which is quicker."""
    try:
        inks = simplejpeg.decode_jpeg_header(stream)[2] in ("CMYK", "YCCK")
        simplejpeg.decode_jpeg(stream, "CMYK" if inks else "GRAY", min_height=1, min_width=1)
    except (ValueError, KeyError) as error:
        # Its other errors are about harmless quirks, or kinds of JPEG that it does not read.
        message = str(error)
        if re.search("Corrupt JPEG|Premature end", message) and not _is_padding(message, stream):
            cause = message.rpartition(": ")[2]
            raise FileError(f"it is damaged: the JPEG decoder reports {cause.lower()}") from None


def _is_padding(message: str, stream: bytes) -> bool:
    """Some cameras put zeros after the coded data, and some programs junk between segments."""
    if not (found := _LEFT_OVER.search(message)):
        return False
    count, marker = int(found[1]), int(found[2], 16)
    return marker not in _AFTER_CODED_DATA or bytes(count) + bytes([0xFF, marker]) in stream
