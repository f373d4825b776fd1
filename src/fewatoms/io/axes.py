"""Axis letters: from a file's own names or from the user, and the units along them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fewatoms.errors import InputError
from fewatoms.image import Image, Spacing

_FRAME_LETTERS = "TIJKLMNOPQRUVWADEFGH"
_UNITS = {
    1e-4: "Å angstrom",
    1e-3: "nm nanometer",
    1.0: "µm μm um micron micrometer",
    1e3: "mm millimeter",
    1e4: "cm centimeter",
    1e6: "m meter",
    1e9: "km kilometer",
}
_MICROMETRES = {name: length for length, names in _UNITS.items() for name in names.split()}
_NAMES = {
    "X": "x lon longitude easting col cols column columns width",
    "Y": "y lat latitude northing row rows height",
    "Z": "z depth slice plane",
    "T": "t time frame",
    "C": "c ch channel channels variable polarization polarisation",
    "B": "b band bands wavelength",
    "S": "s rgb color colour",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def cf_letter(name: object, attributes: Mapping[str, Any] | None = None) -> str:
    """A dimension's letter, from the CF conventions' `axis` attribute or its name; or ""."""
    stated = str((attributes or {}).get("axis", "")).upper()
    return stated if stated in ("X", "Y", "Z", "T") else _LETTERS.get(str(name).lower(), "")


def named_axes(letters: Sequence[str]) -> str | None:
    """The axes, if any has a letter. The plane is the last two without one, unless it is named."""
    letters = list(letters)
    if not any(letters):
        return None
    # Failing those, a section through a volume, or a kymograph.
    spare = [
        n
        for kinds in ("", "Z", "T")
        for n, each in reversed([*enumerate(letters)])
        if each == kinds
    ]
    for axis in "XY":
        if axis not in letters:
            if not spare:
                return None
            letters[spare.pop(0)] = axis
    return lettered(letters)


def lettered(letters: Sequence[str]) -> str:
    """One distinct letter an axis: a repeated or empty one becomes an axis of frames."""
    spare = (letter for letter in _FRAME_LETTERS if letter not in letters)
    return "".join(
        letter if letter and letter not in letters[index + 1 :] else next(spare)
        for index, letter in enumerate(letters)
    )


def unit_length(unit: str) -> float:
    """In micrometres. Axes that share an unknown unit still compare rightly."""
    return _MICROMETRES.get(unit, 1.0)


def voxel_size(sizes: Sequence[float], units: Sequence[str]) -> Spacing | None:
    """Along Z, Y and X, if all are known and in units that can be compared."""
    units = [unit.replace("metre", "meter").removesuffix("s") for unit in units]
    if len(set(units)) > 1 and not set(units) <= {"", *_MICROMETRES}:
        return None
    z, y, x = (abs(size) * unit_length(unit) for size, unit in zip(sizes, units, strict=True))
    return (z, y, x) if all(0 < size < float("inf") for size in (z, y, x)) else None


def with_axes(images: Sequence[Image], axes: str) -> list[Image]:
    """Give the user's axes to every image with that many."""
    axes = axes.strip().upper()
    if not (axes.isascii() and axes.isalpha()):
        raise InputError(f"axes are letters, such as ZYX or TCYX, not {axes!r}")
    if all(len(image.axes) != len(axes) for image in images):
        first = images[0]
        raise InputError(
            f"axes {axes!r} do not fit shape {tuple(first.pixels.shape)}, read as {first.axes}"
        )
    return [_relabelled(image, axes) if len(image.axes) == len(axes) else image for image in images]


def _relabelled(image: Image, axes: str) -> Image:
    if axes == image.axes:
        return image
    new = replace(image, axes=axes, jpeg=None)
    if _channel_position(new) == _channel_position(image):
        return new
    return replace(new, kept=(), valid=None if image.kept else image.valid)


def _channel_position(image: Image) -> int | None:
    return image.axes.index(image.kept_axis) if image.kept_axis else None
