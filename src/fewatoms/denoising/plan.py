"""The first pass: from a sample of an image to the pipeline that denoises it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fewatoms.base.devices import chosen
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Stage, Tile
from fewatoms.denoising import damage
from fewatoms.denoising.analysis.sampling import (
    distinct_channels,
    find_padding,
    holds_classes,
    read_tile,
    sample,
    slices_of,
)
from fewatoms.denoising.layout import Layout, channels_of, dtype_of, region_slices, without_nodata
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Group, Pipeline
from fewatoms.errors import InputError
from fewatoms.image import Image, JpegCoding
from fewatoms.methods.ksvd import KSVD
from fewatoms.methods.protocol import Method
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel, estimate
from fewatoms.stages import components, stabilise
from fewatoms.stages.faint import KeepFaint
from fewatoms.stages.holes import FillHoles, filled

_LARGEST = 1e70
"""Estimating the noise takes fourth powers."""


@dataclass(frozen=True, eq=False)
class Sampled:
    """A group of channels, before anything is fitted to it."""

    frame: int
    """Its index on the C axis."""
    channels: tuple[int, ...]
    samples: list[Tile]
    copies: tuple[int, ...] = ()


def _takes_grey_and_colour(method: Method) -> bool:
    if isinstance(method, KSVD):
        return method.patch_shape is None and isinstance(method.init, str)
    return isinstance(method, Unrolled) and method.weights is None


class Planner:
    """Finds what an image holds, and fits a stage to each group of its channels."""

    def __init__(
        self,
        image: Image,
        settings: Settings,
        threads: int | None = None,
        *,
        inpaint: bool = False,
        method: Method | None = None,
        device: Any = None,
    ) -> None:
        self.device = chosen(device, image.pixels)
        self.image, self.settings, self.threads, self.inpaint = image, settings, threads, inpaint
        self.method = method or settings.chosen_method
        self.layout = Layout.of(image)
        self.plane = self.layout.size("Y"), self.layout.size("X")
        self.dtype = dtype_of(image.pixels)
        if self.dtype.kind not in "iuf" and not image.unsuitable:
            raise InputError(f"pixels must be integers or real numbers, not {self.dtype}")
        self.nodata = image.nodata_ranges
        self.notes: list[str] = []

    def pipeline(self) -> Pipeline:
        unchanged = Pipeline(self.layout, device=self.device)
        if self.image.unsuitable:
            return replace(unchanged, notes=(f"passed through: {self.image.unsuitable}",))
        if self.settings.strength == 0 and not self.inpaint:
            return replace(unchanged, notes=("passed through at strength 0",))
        groups: dict[int, list[Group]] = {}
        with serial_blas():
            for sampled in self.sampled_groups():
                groups.setdefault(sampled.frame, []).append(self.fit_group(sampled))
        layout, notes = self.layout.stacked(), tuple(self.notes)
        return Pipeline(
            layout, groups, self.nodata, self._storable, notes, self.inpaint, self.device
        )

    @cached_property
    def depth(self) -> int:
        """How many slices may be mixed."""
        return self.layout.size("Z") if self.image.aligned_slices else 1

    @cached_property
    def limits(self) -> tuple[float, float] | None:
        """Where the noise was clipped, if anywhere."""
        if self.image.limits or self.dtype.kind == "f":
            return self.image.limits
        return float(np.iinfo(self.dtype).min), float(np.iinfo(self.dtype).max)

    @property
    def _storable(self) -> tuple[float, float]:
        if self.limits is None:
            largest = float(np.finfo(self.dtype).max)
            return -largest, largest
        low, high = self.limits
        # The largest 64-bit integers round up to a float that no longer fits them.
        return low, float(np.nextafter(high, 0)) if high >= 2**63 - 1 else high

    def _wanted(self, axis: str) -> list[int]:
        kept = self.image.kept if axis == self.image.kept_axis else ()
        return [index for index in range(self.layout.size(axis)) if index not in kept]

    def sampled_groups(self) -> Iterator[Sampled]:
        for frame in self._wanted("C"):
            samples = sample(self.image, frame, self.nodata, self.depth)
            channels = tuple(self._wanted(self.layout.channel_axis))
            if not samples or not channels:
                self.notes.append("passed through: no variation in the data")
                continue
            # A picture may be grey stored as RGB, or one or two stains and a blank channel.
            is_rgb = self.layout.channel_axis == "S" and len(channels) == 3
            copies = distinct_channels(samples, channels) if is_rgb and not self.inpaint else {}
            distinct = tuple(copies) or channels
            if _takes_grey_and_colour(self.method) and not self.settings.noise_models:
                channels = distinct
            if not self.inpaint and (
                padding := find_padding([channels_of(t, distinct) for t in samples])
            ):
                self.nodata += padding
                self.notes += [f"padding at {value:g} left as it is" for value, _ in padding]
                samples = [without_nodata(tile, padding) for tile in samples]
            if self.dtype.itemsize > 4 and max(abs(t.pixels).max() for t in samples) > _LARGEST:
                raise InputError(f"values must stay within {_LARGEST:g}: scale them down")
            for group in self._grouped(frame, channels, samples):
                same = tuple(copies.get(group[0], ())) if channels == distinct else ()
                yield Sampled(frame, group, [channels_of(t, group) for t in samples], same)

    def _grouped(
        self, frame: int, channels: tuple[int, ...], samples: list[Tile]
    ) -> list[tuple[int, ...]]:
        def are_classes(tested: tuple[int, ...]) -> bool:
            doubted = self.image.scientific or self.settings.estimates_noise
            suspect = doubted and not self.inpaint and self.image.jpeg is None
            return suspect and holds_classes([channels_of(tile, tested) for tile in samples])

        picture = self.layout.channel_axis == "S" and len(channels) in (1, 3)
        if picture:
            classes = channels if are_classes(channels) else ()
        else:
            classes = tuple(channel for channel in channels if are_classes((channel,)))
        if classes:
            which = "" if classes == channels else f"band {', '.join(str(c + 1) for c in classes)} "
            self.notes.append(f"{which}passed through: a class map or a drawing, with no noise")
        rest = tuple(channel for channel in channels if channel not in classes)
        if picture:
            return [rest] if rest else []
        first = self.layout.channel_number(frame, 0)
        return components.grouped(rest, samples, self.settings, not self.inpaint, first)

    def _given_noise(self, sampled: Sampled) -> NoiseModel | None:
        noise, channels = self.settings.noise, sampled.channels
        if isinstance(noise, str):
            return None
        if not isinstance(noise, NoiseModel | tuple):
            return NoiseModel.white(noise / abs(self.image.scale), len(channels))
        first = self.layout.channel_number(sampled.frame, channels[0])
        return self.settings.model_at(first).for_shape(self.plane)

    def noise(self, sampled: Sampled, samples: Sequence[Tile]) -> NoiseModel:
        settings, channels = self.settings, sampled.channels
        model = self._given_noise(sampled)
        if model is None and len(channels) > 3:
            model = components.regressed_noise(samples)
        elif model is None:
            if settings.flat is not None:
                frame = self.layout.middle(self.layout.frame_axes + "Z")
                frame["C"] = slice(sampled.frame, sampled.frame + 1)
                region = self.layout.slices(**frame, **region_slices(settings.flat, self.layout))
                samples = [channels_of(read_tile(self.image, region, self.nodata), channels)]
            counts = self.image.shot_noise and settings.noise == "auto"
            model = estimate(
                slices_of(samples),
                self.plane,
                kind="poisson" if counts else str(settings.noise),
                limits=self.limits,
                flat=settings.flat is not None,
                looks=settings.looks,
                scale=settings.speckle_scale,
                threads=self.threads,
            )
        if settings.sigma is not None:
            model = model.with_sigma(settings.sigma / abs(self.image.scale))
        return model

    def fit_stage(
        self, method: Method, noise: NoiseModel, samples: Sequence[Tile], chroma: float
    ) -> tuple[Method, Stage]:
        """The method fitted to hole-free windows, and the stage that removes this noise with it."""
        settings, spacing = self.settings, self.image.spacing
        faint = self.image.scientific if settings.keep_faint is None else settings.keep_faint
        return stabilise.fit(
            method,
            noise,
            samples,
            strength=settings.strength,
            chroma_strength=chroma,
            depth=self.depth,
            slice_ratio=2 * spacing[0] / (spacing[1] + spacing[2]) if spacing else 1.0,
            device=self.device,
            threads=self.threads,
            wrap=KeepFaint if faint and not self.inpaint else None,
        )

    def _jpeg_of(self, group: Group) -> JpegCoding | None:
        """How the group was quantised, if it is the whole picture."""
        jpeg = self.image.jpeg
        if jpeg is None or len(group.channels + group.copies) != len(jpeg.tables):
            return None
        return JpegCoding(jpeg.tables[:1]) if group.copies else jpeg

    def fit_group(self, sampled: Sampled) -> Group:
        """Finds the noise and any damage, and calls `fit_stage` for each stage that they need."""
        settings, method = self.settings, self.method
        group = Group(sampled.channels, copies=sampled.copies)
        picture = self.layout.channel_axis == "S" and len(group.channels) <= 3

        def build(noise: NoiseModel, samples: Sequence[Tile]) -> Stage:
            nonlocal method
            chroma = settings.chroma_strength if picture else 1.0
            method, stage = self.fit_stage(method, noise, samples, chroma)
            return stage

        if len(group.channels) > 3:
            noise = self.noise(sampled, sampled.samples)
            if noise.sigma == 0:
                return replace(group, noise=noise)
            spectral = components.fit([filled(tile) for tile in sampled.samples], noise, build)
            note = f"{len(group.channels)} bands as {spectral.components} components"
            return replace(
                group, stage=FillHoles(spectral), noise=noise, method=method, notes=(note,)
            )
        stage, noise, notes = damage.fit(
            sampled.samples,
            estimate=lambda samples: self.noise(sampled, samples),
            build=build,
            impulses=settings.impulses,
            strength=settings.strength,
            jpeg=self._jpeg_of(group) if picture and settings.estimates_noise else None,
            inpaint=self.inpaint,
            threads=self.threads,
        )
        return replace(group, stage=stage, noise=noise, method=method, notes=tuple(notes))
