"""What shape of patch suits a scene."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

from fewatoms.errors import InputError
from fewatoms.methods.ksvd.patches import PatchShape
from fewatoms.methods.protocol import Scene

_USUAL_VALUES = 400
_MOST_VALUES = 4096
_FARTHEST_SLICES = 2.5
"""In pixels. Further apart, a wider patch in one slice gains more than a second slice does."""


def _with_side(side: int, scene: Scene) -> PatchShape:
    """As near to a cube in space as the slices allow."""
    depth = round(side / scene.slice_ratio) if scene.slice_ratio <= _FARTHEST_SLICES else 1
    return min(max(depth, 1), side, scene.depth), side, side, scene.noise.channels


def _is_usual(shape: PatchShape) -> bool:
    return (
        math.prod(shape[:3]) <= (64 if shape[3] < 3 else 50) and math.prod(shape) <= _USUAL_VALUES
    )


def choose(side: int | None, scene: Scene) -> PatchShape:
    """The patch with this side, or else the largest that a few hundred atoms describe well."""
    side = side or max((n for n in range(3, 9) if _is_usual(_with_side(n, scene))), default=2)
    return _bounded(_with_side(side, scene))


def _bounded(shape: PatchShape) -> PatchShape:
    if math.prod(shape) > _MOST_VALUES:
        raise InputError(
            f"a patch of shape {shape} holds more than {_MOST_VALUES} values: "
            "lower patch_size, or denoise fewer channels together"
        )
    return shape


def of_size(size: int, side: int | None, scene: Scene) -> PatchShape:
    """The shape of given atoms with `size` entries. Flat ones serve a volume slice by slice."""
    sides = [side] if side else [choose(None, scene)[1], *range(2, math.isqrt(size) + 1)]
    for candidate in sides:
        for seen_as in scene, replace(scene, depth=1):
            if math.prod(shape := _with_side(candidate, seen_as)) == size:
                return shape
    raise InputError(
        f"init has atoms of {size} entries, which is no patch "
        f"{f'of side {side} ' if side else ''}with {scene.noise.channels} channel(s)"
    )


def check(shape: Any, size: int | None, side: int | None) -> None:
    """That this is the shape of a patch, with that size and side where they are given."""
    whole = isinstance(shape, tuple) and all(isinstance(n, Integral) and int(n) > 0 for n in shape)
    if not (whole and len(shape) == 4 and shape[1] == shape[2] > 1):
        raise InputError(f"patch_shape must be (slices, side, side, channels), not {shape}")
    if size not in (None, math.prod(shape)):
        raise InputError(f"patch_shape {shape} does not describe atoms of {size} entries")
    if side not in (None, shape[1]):
        raise InputError(f"patch_size is {side}, but the atoms have a side of {shape[1]}")


def checked_against(shape: PatchShape, scene: Scene) -> PatchShape:
    if shape[3] != scene.noise.channels:
        raise InputError(
            f"the atoms have {shape[3]} channel(s), but this image has {scene.noise.channels}"
        )
    if shape[0] > 1 and scene.depth == 1:
        raise InputError("the atoms span several slices, but this image has none that may be mixed")
    return _bounded(shape)
