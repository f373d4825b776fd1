"""Denoising one job of a batch: a file, or the files of a series."""

import hashlib
import time
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fewatoms.base import devices
from fewatoms.base.archive import PathLike
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import DeviceName
from fewatoms.batch import animation
from fewatoms.batch.finding import MARK, means_folder
from fewatoms.batch.job import Job
from fewatoms.batch.tally import Tally
from fewatoms.denoising.analysis.findings import Findings
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import overridden, restricted
from fewatoms.denoising.layout import Layout, region_slices
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Denoised, Scheduler, Watcher, local_threads
from fewatoms.errors import FewatomsError, InputError, NotAnImageError
from fewatoms.image import ChannelAxis, Image, Pixels, Spacing
from fewatoms.io import check_targets, open_document, write_document, write_image
from fewatoms.io.formats import RAW
from fewatoms.noise.model import digits

Observer = Callable[[Findings, Pipeline, tuple[int, ...]], Watcher]
"""Is shown the findings of a file's main image, its pipeline and the result's shape, and
then watches its tiles."""


@dataclass(frozen=True)
class Outcome:
    """What happened to one file or series."""

    sources: tuple[Path, ...]
    targets: tuple[Path, ...]
    status: Literal["done", "done earlier", "skipped", "failed"]
    message: str = ""
    """What noise was found and how much was removed, or why nothing was written."""
    notes: tuple[str, ...] = ()
    """What could not be carried over."""
    noise: list[dict[str, Any]] = field(default_factory=list)
    """`NoiseModel.summary()` for each group of channels."""
    seconds: float = 0.0
    changed: bool = False
    """Whether any pixel differs from the input's."""
    removed: float = 0.0
    """The root mean square of the change, in physical units. Of several images, the first's."""
    doubts: tuple[str, ...] = ()
    """Why the result may not be what is wanted, each with the option to try."""

    def is_failure(self, named: Container[Path]) -> bool:
        """What is not an image is skipped in a folder, but fails where it was asked for by name."""
        return self.status == "failed" or (self.status == "skipped" and self.sources[0] in named)


@dataclass(frozen=True)
class FileTask:
    """How files are to be denoised."""

    settings: Settings
    axes: str | None = None
    bands: tuple[int, ...] | None = None
    """The bands or channels to denoise, counted from 1."""
    crop: tuple[int, int, int, int] | None = None
    """(x, y, width, height): write this region alone, as a plain picture or array."""
    force: bool = False
    device: DeviceName | None = None
    threads: int | None = None
    channel_axis: ChannelAxis = "auto"
    valid: Any = None
    nodata: float | None = None
    spacing: Spacing | None = None
    quality: int | None = None
    """Of lossy formats. By default it follows the source."""

    def __post_init__(self) -> None:
        if self.quality not in (None, *range(1, 101)) or isinstance(self.quality, bool | float):
            raise InputError(f"quality must be a whole number from 1 to 100, not {self.quality!r}")

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tasks that write the same result."""
        choices = version("fewatoms"), self.axes, self.channel_axis, self.bands, self.crop
        digest = hashlib.sha256(repr((*choices, self.nodata, self.spacing, self.quality)).encode())
        if self.valid is not None:
            digest.update(to_numpy(self.valid).tobytes())
        for name, array in sorted(self.settings.to_arrays().items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def chosen(self, image: Image) -> Image:
        """The image, with the pixels and bands that were not asked for set aside."""
        image = overridden(image, self.nodata, self.spacing)
        if self.valid is not None:
            image = restricted(image, self.valid)
        if self.bands is None:
            return image
        count = Layout.of(image).size(image.kept_axis or "S")
        if unknown := [band for band in self.bands if not 1 <= band <= count]:
            raise InputError(f"there is no band {unknown[0]}: they count from 1 to {count}")
        others = {index for index in range(count) if index + 1 not in self.bands}
        return replace(image, kept=tuple(sorted(others | set(image.kept))))

    def __call__(
        self, job: Job, scheduler: Scheduler | None = None, observers: Sequence[Observer] = ()
    ) -> Outcome:
        """Failures are outcomes too, so that the rest of a batch goes on."""
        outcome = Outcome(tuple(job.sources), tuple(job.targets), "done")
        try:
            scheduler = scheduler or local_threads(self.threads, devices.chosen(self.device))
            return self._write(job, outcome, scheduler, observers)
        except NotAnImageError as error:
            return replace(outcome, status="skipped", message=str(error))
        except FewatomsError as error:
            return replace(outcome, status="failed", message=str(error))
        except MemoryError:
            return replace(outcome, status="failed", message="there is not enough memory for it")

    def _write(
        self, job: Job, outcome: Outcome, scheduler: Scheduler, observers: Sequence[Observer]
    ) -> Outcome:
        if job.problem:
            raise job.problem
        start = time.perf_counter()
        with ExitStack() as stack:
            targets = stack.enter_context(job.writing(self.fingerprint, force=self.force))
            if targets is None:
                return replace(outcome, status="done earlier")
            document = stack.enter_context(
                open_document(job.sources, axes=self.axes, channel_axis=self.channel_axis)
            )
            document.quality = self.quality and int(self.quality)
            if not self.crop:
                check_targets(document, targets)
            # A RAW's region is one of the picture that is developed from the whole mosaic.
            crop = None if document.format is RAW else self.crop
            results: list[Denoised] = []
            found: list[Findings] = []
            tallies: list[Tally] = []
            images = document.images[: 1 if self.crop else None]
            apart = self.crop or self.settings.frames == "separate"
            series = None if apart else animation.as_series(document)
            for image in map(self.chosen, [series] if series else images):
                layout = Layout.of(image)
                region = layout.slices(**region_slices(crop, layout) if crop else {})
                findings, pipeline = plan(image, self.settings, self.threads, self.device)
                result = Denoised(image, pipeline, scheduler, region)
                if not results:
                    result.watchers += [see(findings, pipeline, result.shape) for see in observers]
                results.append(stack.enter_context(closing(result)))
                found.append(findings)
                if pipeline.branches:
                    tallies.append(Tally())
                    result.watchers.append(tallies[-1])
            if self.crop:
                shown = replace(image, pixels=result, valid=None)
                shown = shown if crop else _developed(document.content, result, self.crop)
                write_image(targets[0], shown, like=document)
            else:
                frames = animation.as_frames(results[0], images) if series else None
                write_document(document, targets, frames or results, bool(tallies))
                if tallies and not any(tally.changed for tally in tallies):
                    # Its header now says that it was denoised.
                    write_document(document, targets, [each.pixels for each in images], False)
            results[0].show_rest()
        outcome = replace(outcome, notes=tuple(document.notes), seconds=time.perf_counter() - start)
        return told(outcome, found, [tally for tally in tallies if tally.changed])


def told(outcome: Outcome, found: list[Findings], changes: list[Tally]) -> Outcome:
    """The outcome with what was found in a file's images, and what became of them."""
    image = found[0].image
    removed = changes[0].removed * abs(image.scale) if changes else 0.0
    effect = f"removed {digits(removed)} {image.unit}".rstrip() + " rms" if changes else "unchanged"
    which = f" (the first of {len(found)} images)" if len(found) > 1 else ""
    return replace(
        outcome,
        message=f"{found[0].describe()}{which}; {effect}",
        noise=[group.noise.summary() for each in found for group in each.groups],
        changed=bool(changes),
        removed=removed,
        doubts=tuple(dict.fromkeys(doubt for each in found for doubt in each.doubts)),
    )


def _developed(raw: Any, mosaic: Pixels, crop: tuple[int, int, int, int]) -> Image:
    (picture,) = raw.rendered_images()
    layout = Layout.of(picture)
    region = layout.slices(**region_slices(crop, layout))
    return replace(picture, pixels=raw.rendered([mosaic])[0][region])


def preview_job(job: Job, output: PathLike | None) -> Job:
    """A crop is one file, whatever it is cut from. By default it is a PNG or a TIFF."""
    source = job.sources[0]
    suffix = ".png" if source.suffix.lower() in (".png", ".jpg", ".jpeg", ".webp") else ".tif"
    name = f"{source.stem}{MARK}.crop{suffix}"
    target = Path(output or source.parent)
    return replace(job, targets=(target / name if not output or means_folder(output) else target,))
