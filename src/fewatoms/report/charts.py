"""Line charts, drawn with Pillow so that a report needs no plotting library."""

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

SIZE = 960, 600
_LEFT, _TOP, _RIGHT, _BOTTOM = 130, 70, 930, 500
_COLOURS = "#1f6fb4", "#d9541e"
_INK, _GRID, _FONT = "#333333", "#e4e4e4", 26


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that enclose the range."""
    span = high - low or abs(high) or 1.0
    power = 10.0 ** math.floor(math.log10(span / 4))
    step = power * next(factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 6)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step


def line_chart(
    lines: Mapping[str, tuple[np.ndarray, np.ndarray]],
    x_label: str,
    y_label: str,
    from_zero: bool = True,
) -> Image.Image:
    xs, ys = (np.concatenate(values) for values in zip(*lines.values(), strict=True))
    x_ticks, y_ticks = _ticks(xs.min(), xs.max()), _ticks(0 if from_zero else ys.min(), ys.max())

    def across(x: np.ndarray) -> np.ndarray:
        return np.interp(x, x_ticks[[0, -1]], (_LEFT, _RIGHT))

    def down(y: np.ndarray) -> np.ndarray:
        return np.interp(y, y_ticks[[0, -1]], (_BOTTOM, _TOP))

    chart = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(chart)

    def write(x: float, y: float, text: str, anchor: str, colour: str = _INK) -> None:
        draw.text((x, y), text, colour, anchor=anchor, font_size=_FONT)

    for tick, x in zip(x_ticks, across(x_ticks), strict=True):
        draw.line([x, _TOP, x, _BOTTOM], _GRID, 2)
        write(x, _BOTTOM + 12, f"{tick:g}", "ma")
    for tick, y in zip(y_ticks, down(y_ticks), strict=True):
        draw.line([_LEFT, y, _RIGHT, y], _GRID, 2)
        write(_LEFT - 12, y, f"{tick:g}", "rm")
    write((_LEFT + _RIGHT) / 2, SIZE[1] - 12, x_label, "md")
    write(16, 16, y_label, "la")
    for number, (name, (x, y)) in enumerate(lines.items()):
        draw.line(list(zip(across(x), down(y), strict=True)), _COLOURS[number], 4, "curve")
        write(_RIGHT - 190 * number, 16, name, "ra", _COLOURS[number])
    return chart
