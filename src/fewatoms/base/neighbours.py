"""What surrounds each pixel of a (Z, Y, X, C) array or tensor, within its slice and channel."""

from collections.abc import Callable
from functools import reduce

from fewatoms.base.arrays import Array, namespace


def bordered(x: Array, width: int, value: float = 0) -> Array:
    depth, height, length, channels = x.shape
    shape = depth, height + 2 * width, length + 2 * width, channels
    result = namespace(x).empty(shape, dtype=x.dtype, device=x.device)
    for edge in slice(width), slice(-width, None):
        result[:, edge] = result[:, :, edge] = value
    result[:, width:-width, width:-width] = x
    return result


def ring(x: Array, outside: float) -> list[Array]:
    """The 8 neighbours, which are `outside` beyond the edge."""
    height, length = x.shape[1:3]
    padded = bordered(x, 1, outside)
    offsets = [(i, j) for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    return [padded[:, i : i + height, j : j + length] for i, j in offsets]


def over_ring(combine: Callable[[Array, Array], Array], x: Array, outside: float) -> Array:
    """`reduce(combine, ring(x, outside))` in 4 operations."""
    padded = bordered(x, 1, outside)
    sides = combine(padded[:, :, :-2], padded[:, :, 2:])
    rows = combine(sides, padded[:, :, 1:-1])
    return combine(combine(rows[:, :-2], rows[:, 2:]), sides[:, 1:-1])


def over_square(
    combine: Callable[[Array, Array], Array], x: Array, radius: int, outside: float
) -> Array:
    """A minimum, a maximum or the like over a square, the pixel itself included."""
    x, length = bordered(x, radius, outside) if radius else x, 1
    while shift := min(length, 2 * radius + 1 - length):
        x = combine(x[:, shift:], x[:, :-shift])
        x, length = combine(x[:, :, shift:], x[:, :, :-shift]), length + shift
    return x


def middle_two(padded: Array, distance: int) -> tuple[Array, Array]:
    """Of the 4 pixels this far along the axes, in either order. `padded` has that border."""
    xp, inner, span = namespace(padded), slice(distance, -distance), 2 * distance
    left, right = padded[:, inner, :-span], padded[:, inner, span:]
    up, down = padded[:, :-span, inner], padded[:, span:, inner]
    first = xp.minimum(xp.maximum(left, right), xp.maximum(up, down))
    return first, xp.maximum(xp.minimum(left, right), xp.minimum(up, down))


def box_sum(x: Array, radius: int) -> Array:
    """The sum over a square, the pixel itself included."""
    add, (height, length) = namespace(x).add, x.shape[1:3]
    padded = bordered(x, radius)
    rows = reduce(add, (padded[:, :, j : j + length] for j in range(2 * radius + 1)))
    return reduce(add, (rows[:, i : i + height] for i in range(2 * radius + 1)))


def line_sums(x: Array, reach: int) -> tuple[Array, Array]:
    """The sums over the pixels above and below, and over those left and right."""
    height, length = x.shape[1:3]
    padded, starts = bordered(x, reach), [i for i in range(2 * reach + 1) if i != reach]
    down = sum(padded[:, i : i + height, reach:-reach] for i in starts)
    return down, sum(padded[:, reach:-reach, j : j + length] for j in starts)


def ring_sums(x: Array) -> tuple[Array, Array]:
    """The sums over the 8 neighbours, and over the 16 pixels around those."""
    near = over_ring(namespace(x).add, x, 0)
    return near, box_sum(x, 2) - near - x
