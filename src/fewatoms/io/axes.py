"""Axis letters: from a file's own names or from the user, and the units along them."""

from collections.abc import Sequence
from dataclasses import replace

from fewatoms.errors import InputError
from fewatoms.image import Image

_FRAME_LETTERS = "TIJKLMNOPQRUVWADEFGH"
_UNITS = {
    1e-4: "Å angstrom",
    1e-3: "nm nanometer",
    1e3: "mm millimeter",
    1e4: "cm centimeter",
    1e6: "m meter",
}
_MICROMETRES = {name: length for length, names in _UNITS.items() for name in names.split()}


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


def with_axes(images: Sequence[Image], axes: str) -> list[Image]:
    """Give the user's axes to every image with that many."""
    axes = axes.upper()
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
