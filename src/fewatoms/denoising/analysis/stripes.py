"""A sensor's stripes and fixed pattern. Whole lines show them, so this reads the whole image."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from fewatoms.base.regions import Slices, mask_slices, row_strips
from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.fill import find_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.mosaics import with_mosaic
from fewatoms.denoising.analysis.reference import reference_denoiser
from fewatoms.denoising.analysis.sampling import read_tile, sample
from fewatoms.denoising.layout import Layout
from fewatoms.denoising.settings import Settings
from fewatoms.image import FixedPattern, Image
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.impulses.fixed import FEWEST_FRAMES, scene_changes
from fewatoms.noise.statistics import side_by_side
from fewatoms.noise.stripes import BLOCK
from fewatoms.noise.stripes.detection import drift_of_columns, has_striped_columns
from fewatoms.stages.holes import filled

_DIRECTIONS = {"none": "", "columns": "X", "rows": "Y", "both": "XY"}
"""The axis along which the stripes differ."""
_NAMES = {"X": "columns", "Y": "rows"}
_MOST_VALUES, _STRIP_VALUES = 2**24, 2**21
_LENGTHS = 64, 1024
"""Of the part of each line that is looked at."""
_POOLED_FRAMES, _AVERAGED_FRAMES, _COMPARED_FRAMES = 8, 256, 5
_DRIFT_REACH, _DRIFT_MARGIN = 31, 2.0
"""The margin is for a measure that is made to err low."""
_GLIMPSED_WINDOWS, _GLIMPSED_SIDE = 8, 512

Term = tuple[np.ndarray, np.ndarray]
Analyse = Callable[[Image, Settings], Findings]


def seen(findings: Findings, settings: Settings) -> list[str]:
    """Notes on stripes that were not to be removed."""
    found = []
    for group in findings.groups[:3]:
        windows = group.repaired[:: len(group.repaired) // _GLIMPSED_WINDOWS + 1]
        if windows and not group.mosaic:
            box = np.s_[0, :_GLIMPSED_SIDE, :_GLIMPSED_SIDE, windows[0].pixels.shape[3] // 2]
            planes = np.stack([window.pixels[box] for window in windows])
            for axis, lines in ("X", planes), ("Y", planes.swapaxes(1, 2)):
                if axis not in _DIRECTIONS[settings.stripes] and has_striped_columns(lines):
                    found.append(axis)
    if not found:
        return []
    names = [_NAMES[axis] for axis in "XY" if axis in found]
    option = names[0] if len(names) == 1 and settings.stripes == "none" else "both"
    return [f"{' and '.join(names)} look striped (--stripes {option} removes that)"]


def with_pattern(findings: Findings, settings: Settings, analyse: Analyse) -> Findings:
    """The findings of an image that is read without its stripes."""
    pattern, period = _sensor(findings, settings)
    image = replace(findings.image, pattern=pattern)
    axes = _DIRECTIONS[settings.stripes]
    image = _with_lines(image, axes, period)
    notes = [f"stripes of {' and '.join(_NAMES[axis] for axis in axes)} removed"]
    if period == 1 and (offsets := _fixed_offsets(image, analyse)).any():
        image = _with_terms(image, (offsets, np.zeros((1,) * offsets.ndim)))
        notes.append("a fixed pattern removed")
    return replace(findings, image=image).noting(*notes)


def with_drift(group: Group, settings: Settings) -> Group:
    """A line's offset may wander along it. That is left to the method, as noise of that shape."""
    axes, noise = _DIRECTIONS[settings.stripes], group.noise
    if not (axes and noise.sigma and settings.estimates_noise) or group.mosaic or group.bands:
        return group
    planes = noise.stabilise(side_by_side(group.repaired).pixels).mean(3)
    lags = noise.gaussian.lags(_DRIFT_REACH)
    middle = len(lags) // 2
    along = (1 - abs(np.arange(len(lags)) - middle) / (middle + 1))[:, None, None]
    if "X" in axes:
        lags[:, middle] += _DRIFT_MARGIN * drift_of_columns(planes) * along
    if "Y" in axes:
        lags[middle] += _DRIFT_MARGIN * drift_of_columns(planes.swapaxes(1, 2)) * along
    growth = GaussianNoise(lags).sigma / noise.gaussian.sigma
    if growth <= 1 + 1e-9:
        return group
    noise = replace(noise, sigma=noise.sigma * growth, gaussian=GaussianNoise(lags))
    field = group.field and replace(group.field, added=1 - growth**-2)
    return replace(group, noise=noise, field=field)


def _with_terms(image: Image, *terms: Term) -> Image:
    assert image.pattern
    return replace(image, pattern=replace(image.pattern, terms=image.pattern.terms + terms))


def _sensor(findings: Findings, settings: Settings) -> tuple[FixedPattern, int]:
    """An empty pattern, which knows what values to spare, and the period of any colour filter."""
    spared, ends, period = [*findings.nodata], [(end, end) for end in findings.limits or ()], 1
    for frame in findings.wanted("C"):
        if samples := sample(findings.image, frame, findings.nodata, 1):
            for fill in find_fills(samples, whole_pixels=False):
                values = fill.value - fill.tolerance, fill.value + fill.tolerance
                (spared if fill.is_reserved and values not in ends else ends).append(values)
            group = Group(frame, (0,), samples, is_picture=samples[0].pixels.shape[3] == 1)
            if mosaic := with_mosaic(group, findings, settings).mosaic:
                period = mosaic.pattern.period
    return FixedPattern((), tuple(spared), tuple(ends)), period


def _frame_axes(layout: Layout) -> str:
    """Those along which one sensor took plane after plane."""
    return (layout.frame_axes + "Z").replace("C", "")


def _planes(layout: Layout, axes: str, most: int | None = None) -> Iterator[dict[str, slice]]:
    """The entries of these axes, or so many of them, evenly spread."""
    sizes = [layout.size(axis) for axis in axes]
    count = math.prod(sizes)
    for number in np.linspace(0, count - 1, min(count, most or count)).round().astype(int):
        indices = map(int, np.unravel_index(number, sizes or [1]))
        yield {axis: slice(i, i + 1) for axis, i in zip(axes, indices, strict=False)}


def _read(image: Image, slices: Slices) -> np.ndarray:
    """(Y, X, C), with NaN where there is no data, or where the pattern cannot show."""
    assert image.pattern
    pattern = replace(image.pattern, spared=image.pattern.spared + image.pattern.ends, ends=())
    tile = read_tile(replace(image, pattern=pattern), slices, pattern.spared)
    return np.where(data_of(tile), tile.pixels, np.nan)[0]


def _crossings(image: Image, plane: dict[str, slice], axes: str, share: int) -> list[np.ndarray]:
    """For each axis, (length, lines, C): a few runs along every line of the plane."""
    layout = Layout.of(image)
    height, width, channels = map(layout.size, "YX" + layout.channel_axis)

    def chosen(size: int, lines: int) -> np.ndarray:
        length = int(np.clip(_MOST_VALUES // (lines * channels * share), *_LENGTHS))
        starts = np.linspace(0, size - BLOCK, length // BLOCK).astype(int)
        return np.arange(size) if size <= length else np.add.outer(starts, range(BLOCK)).ravel()

    rows, columns, down, across = chosen(height, width), chosen(width, height), [], []
    for strip in row_strips(height, max(_STRIP_VALUES // (width * channels), BLOCK)):
        pixels = _read(image, layout.slices(**plane, Y=strip))
        down.append(pixels[rows[(strip.start <= rows) & (rows < strip.stop)] - strip.start])
        across.append(pixels[:, columns] if "Y" in axes else pixels[:, :0])
    both = {"X": np.concatenate(down), "Y": np.concatenate(across).swapaxes(0, 1)}
    return [both[axis] for axis in axes]


def _empty(layout: Layout, axes: str) -> np.ndarray:
    """Zeros with the image's size along these axes and its channels, and 1 along the others."""
    axes += "C" + layout.channel_axis
    return np.zeros([layout.size(axis) if axis in axes else 1 for axis in layout.axes])


def _place(term: np.ndarray, layout: Layout, plane: dict[str, slice], values: np.ndarray) -> None:
    """Writes (Y or 1, X or 1, C) values into one plane of a term."""
    term[mask_slices(layout.slices(**plane), term.shape)] = layout.from_block(values[None])


def _fitted(lines: np.ndarray, period: int, has_gains: bool = True) -> np.ndarray:
    """(2, lines, C): offsets and gains. Under a colour filter, only like lines are compared."""
    from fewatoms.noise.stripes.lines import columns  # SciPy is slow to import

    values = np.zeros((2, *lines.shape[1:]))
    for phase, channel in np.ndindex(period, lines.shape[2]):
        values[:, phase::period, channel] = columns(lines[:, phase::period, channel], has_gains)
    return values


def _roughness(lines: np.ndarray) -> float:
    """Of the scene, as it is along the lines, and so with no stripes."""
    means = lines[: len(lines) // BLOCK * BLOCK].reshape(-1, BLOCK, *lines.shape[1:]).mean(1)
    return float(np.nansum(abs(np.diff(means, axis=0))))


def _with_lines(image: Image, axes: str, period: int) -> Image:
    """Stripes that frames share are measured on several at once, and then what each has left."""
    layout = Layout.of(image)
    frames = _frame_axes(layout)
    pooled = list(_planes(layout, frames, _POOLED_FRAMES))
    shared, own = (
        [(_empty(layout, apart + axis), _empty(layout, apart + axis)) for axis in axes]
        for apart in ("", frames)
    )

    def place(terms: list[Term], plane: dict[str, slice], found: Iterable[np.ndarray]) -> None:
        for axis, term, values in zip(axes, terms, found, strict=True):
            for part, each in zip(term, values, strict=True):
                _place(part, layout, plane, each[None] if axis == "X" else each[:, None])

    def read(source: Image, planes: list[dict[str, slice]]) -> list[np.ndarray]:
        found = (_crossings(source, plane, axes, len(pooled)) for plane in planes)
        return [np.stack(each) for each in zip(*found, strict=True)]

    for channel in _planes(layout, "C"):
        several = [channel | plane for plane in pooled]
        place(shared, channel, (_fitted(_in_turn(each), period) for each in read(image, several)))
        if len(pooled) == 1:
            continue
        rest = _with_terms(image, *shared)
        scenes = [each.mean(0) for each in read(rest, several)]
        scenes = [scene - _fitted(scene, period, has_gains=False)[0] for scene in scenes]
        for plane in _planes(layout, frames):
            pairs = zip(read(rest, [channel | plane]), scenes, strict=True)
            # What is still in the scene can be taken off, and then disturbs nothing.
            plain = (min(lines[0] - scene, lines[0], key=_roughness) for lines, scene in pairs)
            place(own, channel | plane, (_fitted(x, period, has_gains=False) for x in plain))
    return _with_terms(image, *shared, *own[: len(own) * (len(pooled) > 1)])


def _in_turn(frames: np.ndarray) -> np.ndarray:
    """As one frame, block by block, so that all their upper halves stay together."""
    tops = range(0, max(frames.shape[1] - BLOCK, 0) + 1, BLOCK)
    return np.concatenate([each[top : top + BLOCK] for top in tops for each in frames])


def _fixed_offsets(image: Image, analyse: Analyse) -> np.ndarray:
    """A scene that moves blurs in the mean of the frames, and leaves the pattern as its noise.

    That of a still scene is no more than noise which the frames share, and is removed with theirs.
    """
    layout = Layout.of(image)
    compared = list(_planes(layout, layout.frame_axes.replace("C", ""), _COMPARED_FRAMES))
    if len(compared) < FEWEST_FRAMES:
        return np.zeros(())
    offsets = _empty(layout, "YX")
    for own in _planes(layout, "C"):
        middle = own | layout.middle("Z")
        few = np.stack([_read(image, layout.slices(**middle | plane)) for plane in compared])
        if not scene_changes(np.nan_to_num(few), ~np.isnan(few)):
            continue
        sums, counts = np.zeros((2, *few.shape[1:]))
        for plane in _planes(layout, _frame_axes(layout), _AVERAGED_FRAMES):
            pixels = _read(image, layout.slices(**own | plane))
            sums, counts = sums + np.nan_to_num(pixels), counts + ~np.isnan(pixels)
        means = np.where(counts > 0, sums / counts.clip(min=1), np.nan)
        patterns = [
            _pattern_in(means[..., c], few[0, ..., c], counts.max(), analyse)
            for c in range(means.shape[2])
        ]
        _place(offsets, layout, own, np.stack(patterns, 2))
    return offsets


def _pattern_in(mean: np.ndarray, frame: np.ndarray, count: int, analyse: Analyse) -> np.ndarray:
    """The noise in the mean of so many frames, as far as averaging did not lessen it."""
    groups = [
        group
        for plane in (mean, frame)
        for group in analyse(Image(plane, "YX", is_array=True), Settings(impulses="none")).groups
    ]
    if len(groups) < 2 or not (group := groups[0]).noise.sigma:
        return np.zeros_like(mean)
    changing = max((groups[1].noise.sigma / group.noise.sigma) ** 2 - 1, 0) / max(count - 1, 1)
    if changing > 1 / 2:
        return np.zeros_like(mean)
    known = ~np.isnan(mean)[None, ..., None]
    tile = filled(replace(Tile.whole(mean[None, ..., None]), valid=known))
    removed = tile.pixels - reference_denoiser(group.noise, group.repaired)(tile)
    return (group.trust * removed * known)[0, ..., 0]
