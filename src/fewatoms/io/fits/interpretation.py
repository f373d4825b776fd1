"""Which extensions hold measurements, and what a header says about their axes and values."""

import re
from collections.abc import Sequence
from typing import Any

from astropy.io.fits import Header, VerifyError

from fewatoms.io.axes import lettered

_SCIENCE = "SCI", "SCIENCE", "DATA", "FLUX", "IMAGE"
_AUXILIARY = (
    r"err|errs|error|errors|var|variance|ivar|invvar|stat|unc|uncert|uncertainty|sigma|rms|noise"
    r"|wht|wt|weight|weights|wmap|dq|mask|msk|bpm|flag|flags|qual|quality|ctx|con|context|samp|time"
    r"|exp|expmap|exposure|cov|coverage|area|psf|wave|wavelength|seg|segm|segmap|wcsdvarr|d2imarr"
)
_AUXILIARY_NAME = re.compile(rf"(?<![a-z])({_AUXILIARY})(?![a-z])", re.IGNORECASE)
_AUXILIARY_FILE = re.compile(
    r"[._-](err|var|ivar|invvar|unc|rms|wht|weight|dq|mask|msk|bpm|flags?|seg|expmap)\.f",
    re.IGNORECASE,
)
"""Surveys often keep each plane in a file, and say only at the end of its name what it holds."""
_AXIS_TYPES = {
    "B": r"FREQ|[AW]AV|AWAV|V(ELO|RAD|OPT)|FELO|ENER|ZOPT|BETA|LAMB",
    "C": r"STOKES|COMPLEX",
    "T": r"TIME|UTC|TAI|TT$|TDB|M?JD",
}


def value(header: Header, keyword: str, kind: Any = str, default: Any = None) -> Any:
    """The default stands in for a card that is missing, malformed or of another type."""
    try:
        found = header.get(keyword)
    except VerifyError:
        return default
    return found if isinstance(found, kind) else default


def measurements(headers: Sequence[Header], file_name: str) -> list[bool]:
    """Whether each image holds data, and not its errors, weights, masks or calibration."""
    names = [value(header, "EXTNAME", default="PRIMARY").upper() for header in headers]
    said = any(name in _SCIENCE for name in names)
    return [
        not _AUXILIARY_FILE.search(file_name)
        and value(header, "HDUCLAS2") not in ("ERROR", "QUALITY")
        and not _AUXILIARY_NAME.search(name)
        and (not said or name == "PRIMARY" or any(word in name for word in _SCIENCE))
        for header, name in zip(headers, names, strict=True)
    ]


def axes_of(header: Header, shape: Sequence[int]) -> tuple[str, bool]:
    """The letters of the axes longer than 1, and whether any of them is a guess."""
    numbers = [len(shape) - place for place, size in enumerate(shape) if size > 1]
    kinds = [value(header, f"CTYPE{number}", default="").upper() for number in numbers]
    letters = [
        next((letter for letter, start in _AXIS_TYPES.items() if re.match(start, kind)), "")
        for kind in kinds
    ]
    # The plane is the sky if that is there, and else the first two axes, as in a slit's spectrum.
    plane = [place for place, letter in enumerate(letters) if not letter][-2:]
    if len(plane) < 2:
        plane = [len(letters) - 2, len(letters) - 1]
    letters[plane[0]], letters[plane[1]] = "YX"
    guessed = "" in letters
    if letters == ["", "Y", "X"] and shape[-numbers[0]] == 3:
        letters[0] = "B"  # a colour picture, as stacking programs write it
    return lettered(letters), guessed
