"""Whatever a file library raises becomes a one-line `FileError` here."""

import logging
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fewatoms.base.regions import Slices
from fewatoms.errors import FewatomsError, FileError
from fewatoms.image import Pixels

_NOT_FOR_USERS = re.compile(r"""\bb(['"])(\\.|(?!\1)[^\\])*\1|'<python_buffer>'""")
"""Raw bytes, and what OpenEXR calls a file in memory."""

# These log what they take for damage and carry on. The readers check for it, and raise one error.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class _DenoiserError(BaseException):
    """Carries an error of the denoiser through a writer, so that the file is not blamed for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except _DenoiserError as carrier:
        raise carrier.error from carrier.error.__cause__
    except (FewatomsError, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{action}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, LookupError | TypeError | AttributeError | struct.error):
        return "a header is not valid"  # their own text is for programmers
    text = (
        error.args[0].decode(errors="replace")
        if error.args and type(error.args[0]) is bytes
        else str(error)
    )
    text = _NOT_FOR_USERS.sub("", text)
    return " ".join(text.split())[:200] or type(error).__name__


@dataclass(frozen=True, eq=False)
class _Wrapped:
    pixels: Pixels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype


@dataclass(frozen=True, eq=False)
class ReadPixels(_Wrapped):
    """Pixels that a library reads on demand."""

    action: str

    def __getitem__(self, window: Slices, /) -> Any:
        with failing_as(self.action):
            return self.pixels[window]


class ComputedPixels(_Wrapped):
    """Pixels on their way to a writer, whose errors `failing_as` leaves as they are."""

    def __getitem__(self, window: Slices, /) -> Any:
        try:
            return self.pixels[window]
        except Exception as error:
            raise _DenoiserError(error) from None
