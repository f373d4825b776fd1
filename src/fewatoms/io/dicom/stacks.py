"""Sorting frames into volumes, and moving their pixels into and out of an `Image`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fewatoms.image import Image
from fewatoms.io.dicom.frames import Frame, Kind

_SAME_PLACE = 0.01
"""Millimetres. Scanners round positions to about this."""


@dataclass(frozen=True)
class Stack:
    """Frames of one kind: time point by time point, each sorted by position."""

    frames: Sequence[Frame]
    depth: int = 1
    spacing: tuple[float, float, float] | None = None
    aligned: bool = False

    @property
    def kind(self) -> Kind:
        return self.frames[0].kind

    @property
    def rescaled(self) -> bool:
        """Whether stored values mean something else in each frame, as in PET."""
        return len({(frame.slope, frame.intercept) for frame in self.frames}) > 1

    def image(self, stored: np.ndarray) -> Image:
        """`stored` is (frames, rows, columns, samples)."""
        kind = self.kind
        pixels, valid = stored, self._measured(stored)
        nodata, scale, offset = kind.padding, self.frames[0].slope, self.frames[0].intercept
        limits: tuple[float, float] | None = kind.limits
        if self.rescaled:
            slopes, intercepts = np.array([(f.slope, f.intercept) for f in self.frames]).T
            exact = stored.itemsize <= 2 and not intercepts.any()
            pixels = stored.astype(np.float32 if exact else np.float64)
            pixels *= slopes[:, None, None, None]
            pixels += intercepts[:, None, None, None]
            if limits:
                ends = np.outer(limits, slopes) + intercepts
                ends = ends.astype(pixels.dtype)
                limits = float(ends.min()), float(ends.max())
            if nodata:
                valid = ~_within(stored, nodata) & (True if valid is None else valid)
            nodata, scale, offset = None, 1.0, 0.0

        elif kind.step > 1 and limits:
            pixels, limits = stored // kind.step, (limits[0] // kind.step, limits[1] // kind.step)
            nodata = nodata and (nodata[0] / kind.step, nodata[1] / kind.step)

        sizes = len(self.frames) // self.depth, self.depth, *kind.shape
        letters = "TZYXS" if kind.photometric == "RGB" else "TZYXB"
        lengths = {a: n for a, n in zip(letters, sizes, strict=True) if n > 1 or a in "YX"}
        shape = tuple(lengths.values())
        if valid is not None:
            valid = np.broadcast_to(valid, stored.shape).reshape(shape)
        return Image(
            pixels.reshape(shape),
            "".join(lengths),
            valid=valid,
            nodata=nodata,
            limits=limits,
            spacing=self.spacing,
            aligned_slices=self.aligned or self.depth == 1,
            scale=scale,
            offset=offset,
            unit=kind.unit,
            scientific=True,
            modality=kind.modality,
            unsuitable=kind.unsuitable,
        )

    def to_stored(self, result: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The inverse of `image`, for a result that replaces the stored values `before`."""
        result, kind = result.reshape(before.shape), self.kind
        if not self.rescaled:
            return result * kind.step + before % kind.step if kind.step > 1 else result
        stored = before.copy()
        for frame, physical, plane in zip(self.frames, result, stored, strict=True):
            values = (physical.astype(np.float64) - frame.intercept) / frame.slope
            if plane.dtype.kind != "f":
                whole = np.iinfo(plane.dtype)
                values = np.rint(values).clip(*kind.limits or (whole.min, whole.max))
            changed = _within(plane, kind.limits or (-np.inf, np.inf))
            if kind.padding:
                changed &= ~_within(plane, kind.padding) & ~_within(values, kind.padding)
            plane[changed] = values[changed]
        return stored

    def _measured(self, stored: np.ndarray) -> np.ndarray | None:
        kind, valid = self.kind, None
        if kind.regions:
            valid = np.zeros((*kind.shape[:2], 1), bool)
            for top, bottom, left, right in kind.regions:
                valid[top:bottom, left:right] = True
        if kind.limits and not kind.limits[0] <= stored.min() <= stored.max() <= kind.limits[1]:
            valid = _within(stored, kind.limits) & (True if valid is None else valid)
        if kind.step > 1:
            valid = (stored % kind.step == 0) & (True if valid is None else valid)
        return valid


def _within(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return (values >= ends[0]) & (values <= ends[1])


def stacks(frames: Iterable[Frame]) -> Iterator[Stack]:
    kinds: dict[Kind, list[Frame]] = {}
    for frame in frames:
        kinds.setdefault(frame.kind, []).append(frame)
    for kind, alike in kinds.items():
        alike.sort(key=lambda frame: (frame.time_point, frame.instance))
        yield _volumes(kind, alike) if kind.orientation else Stack(alike)


def _volumes(kind: Kind, frames: Sequence[Frame]) -> Stack:
    across, down = np.reshape(kind.orientation, (2, 3))
    directions = np.array([np.cross(across, down), down, across])
    places = np.array([frame.position for frame in frames]) @ directions.T
    order = np.argsort(places[:, 0], kind="stable")
    slices = np.split(order, np.flatnonzero(np.diff(places[order, 0]) > _SAME_PLACE) + 1)
    if len(slices) == 1:
        return Stack(frames)
    if len({len(repeats) for repeats in slices}) > 1:  # no telling which frames make a volume
        return Stack([frames[number] for number in order.tolist()])

    grid = np.sort(slices, axis=1).T  # time points by slices
    moves = np.diff(places[grid], axis=1)
    gap = float(np.median(moves[..., 0]))
    ordered = [frames[number] for number in grid.ravel().tolist()]
    if min(kind.pixel_spacing, default=0) <= 0:
        return Stack(ordered, len(slices))
    height, width = kind.pixel_spacing
    aligned = (
        not kind.tilted
        and abs(moves[..., 0] - gap).max() <= 0.02 * gap + 2 * _SAME_PLACE
        and (abs(moves[..., 1:]) <= 0.1 * np.array([height, width]) + 0.001 * gap).all()
        and all(len({frames[number].time_point for number in volume}) == 1 for volume in grid)
    )
    return Stack(ordered, len(slices), (gap, height, width), bool(aligned))
