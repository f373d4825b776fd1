"""The pictures in a report: pixels made visible, the noise's curves, and what was learned."""

import math
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter1d

from fewatoms.base.atomic import staged
from fewatoms.methods.protocol import Method
from fewatoms.noise import NoiseModel
from fewatoms.report.charts import SIZE, line_chart

_BINS = 24


def visible(values: np.ndarray, low: float, high: float) -> Image.Image:
    """(Y, X, 1 or 3) values, with `low` as black and `high` as white."""
    scaled = np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
    levels = np.rint(255 * scaled).astype(np.uint8)
    return Image.fromarray(levels if levels.shape[-1] == 3 else levels[..., 0])


def field_picture(deviations: np.ndarray, largest: float) -> Image.Image:
    picture = visible(deviations[..., None], 0, largest)
    picture.thumbnail(SIZE)
    return picture


def _binned(positions: np.ndarray, values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = np.histogram(positions, bins)
    totals = np.histogram(positions, edges, weights=values)[0]
    filled = counts > min(20, counts.max() - 1)
    return uniform_filter1d(edges, 2)[1:][filled], totals[filled] / counts[filled]


def spectrum_chart(removed: np.ndarray, noise: NoiseModel) -> Image.Image:
    """Amplitude against frequency, scaled so that white noise is flat at 1."""

    def radial(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, power.shape), indexing="ij"))
        inside = radius <= 0.5
        frequency, mean = _binned(radius[inside], power[inside] / (power.mean() or 1), _BINS)
        return frequency, np.sqrt(mean)

    lags = np.trace(noise.gaussian.autocovariance, axis1=2, axis2=3)
    lines = {
        "noise model": radial(abs(np.fft.fft2(lags, (256, 256), (0, 1)))),
        "removed": radial((abs(np.fft.fft2(removed, axes=(0, 1))) ** 2).mean(-1)),
    }
    return line_chart(lines, "cycles per pixel", "relative amplitude")


def intensity_chart(clean: np.ndarray, removed: np.ndarray, noise: NoiseModel) -> Image.Image:
    """Both arrays hold only pixels that are data."""
    usual = clean <= np.quantile(clean, 0.999)
    intensity, variance = _binned(clean[usual], removed[usual].astype(np.float64) ** 2, _BINS)
    lines = {
        "noise model": (intensity, noise.std(intensity)),
        "removed": (intensity, np.sqrt(variance)),
    }
    return line_chart(lines, "stored value", "standard deviation")


def atom_sheet(atoms: np.ndarray) -> Image.Image:
    columns = math.ceil(math.sqrt(len(atoms)))
    rows = math.ceil(len(atoms) / columns)
    peaks = abs(atoms).max((1, 2, 3), keepdims=True).clip(min=1e-12)
    borders = (0, rows * columns - len(atoms)), (0, 1), (0, 1), (0, 0)
    cells = np.pad(atoms / peaks, borders, constant_values=1)
    _, side, _, channels = cells.shape
    grid = cells.reshape(rows, columns, side, side, channels).swapaxes(1, 2)
    sheet = visible(grid.reshape(rows * side, columns * side, channels), -1, 1)
    zoom = max(SIZE[1] // sheet.height, 1)
    return sheet.resize((sheet.width * zoom, sheet.height * zoom), Image.Resampling.NEAREST)


def learning_chart(method: Method) -> Image.Image | None:
    if method.errors is None or not len(method.errors):
        return None
    curve = np.arange(1, len(method.errors) + 1), method.errors
    return line_chart({"": curve}, "iteration", "the coder's objective", from_zero=False)


def write_learning_plot(path: Path, method: Method) -> None:
    """The atoms beside the learning curve."""
    atoms = method.atom_pictures(1)
    panels = [
        p for p in (None if atoms is None else atom_sheet(atoms), learning_chart(method)) if p
    ]
    size = sum(panel.width for panel in panels), max(panel.height for panel in panels)
    plot = Image.new("RGB", size, "white")
    for number, panel in enumerate(panels):
        plot.paste(panel, (panels[0].width * number, 0))
    with staged([path]) as (temporary,):
        plot.save(temporary)
