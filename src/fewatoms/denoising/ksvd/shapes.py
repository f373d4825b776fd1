"""What shape of patch suits a scene."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

from fewatoms.denoising.ksvd.patches import PatchShape
from fewatoms.denoising.method import Scene
from fewatoms.errors import InputError

_USUAL_SIDE = 8
_USUAL_VALUES = 150
_MOST_VALUES = 4096


def _with_side(side: int, scene: Scene) -> PatchShape:
    """As near to a cube in space as the slices allow."""
    depth = min(max(round(side / scene.slice_ratio), 1), side, scene.depth)
    return depth, side, side, scene.noise.channels


def choose(side: int | None, scene: Scene) -> PatchShape:
    """The patch with this side, or else the largest that a few hundred atoms describe well."""
    if side is None:
        sides = range(3, _USUAL_SIDE + 1)
        side = max(
            (n for n in sides if math.prod(_with_side(n, scene)) <= _USUAL_VALUES), default=2
        )
    shape = _with_side(side, scene)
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


def check(shape: Any, size: int) -> None:
    whole = isinstance(shape, tuple) and all(isinstance(n, Integral) and n > 0 for n in shape)
    if not (whole and len(shape) == 4 and shape[1] == shape[2] and math.prod(shape) == size):
        raise InputError(f"patch_shape {shape} does not describe atoms of {size} entries")
