"""One self-contained HTML page about one result."""

import base64
import io
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import PIL.Image

from fewatoms.base.atomic import staged
from fewatoms.base.regions import Slices, extent, overlap, relative
from fewatoms.base.tile import Tile
from fewatoms.batch.task import Outcome
from fewatoms.denoising.analysis.fill import without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.layout import Layout, without_nodata
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Watcher
from fewatoms.noise.model import digits
from fewatoms.report import pictures
from fewatoms.report.residual import removed
from fewatoms.stages.holes import filled

SHOWN_SIDE = 1024


def _data_url(picture: PIL.Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def _figure(picture: PIL.Image.Image, caption: str) -> str:
    url = _data_url(picture)
    return f'<figure><img alt="" src="{url}"><figcaption>{caption}</figcaption></figure>'


def _rows(settings: Any) -> Iterator[str]:
    for field in fields(settings):
        value = getattr(settings, field.name)
        if isinstance(value, str | int | float) and field.name != "method":
            yield f"<tr><th>{field.name}</th><td>{escape(str(value))}</td></tr>"


def _deviations(group: Group, noisy: Tile, clean: np.ndarray) -> np.ndarray:
    """(Y, X): the size of the noise that was found at each pixel."""
    noise = group.noise
    stabilised = replace(noisy, pixels=noise.stabilise(filled(noisy).pixels))
    level = (
        group.field.over(stabilised)[0] if group.field else noise.level(noisy.pixels, noisy.origin)
    )
    return noise.std(np.nan_to_num(clean).mean(-1)) * (1 if level is None else level[0])


class Report:
    """Keeps the middle of the middle slice as tiles go by. It shows none of the file's tags."""

    def __init__(self, path: Path, settings: Settings, arguments: Sequence[str]) -> None:
        self.path, self.settings = path, settings
        again = [] if {"-f", "--force"} & set(arguments) else ["--force"]
        self.command = shlex.join(["fewatoms", arguments[0], *again, *arguments[1:]])

    def __call__(self, findings: Findings, pipeline: Pipeline, shape: tuple[int, ...]) -> Watcher:
        self.findings, self.image = findings, findings.image
        self.layout = Layout(self.image.axes, shape)
        self.branch = next(iter(pipeline.branches), None)
        shown_group = self.branch or next(iter(findings.groups), None)
        frame, self.channels = (
            (shown_group.frame, shown_group.channels) if shown_group else (0, (0,))
        )
        parts = self.layout.middle(self.layout.frame_axes + "Z") | {"C": slice(frame, frame + 1)}
        for axis in "YX":
            start = max(self.layout.size(axis) - SHOWN_SIDE, 0) // 2
            parts[axis] = slice(start, min(start + SHOWN_SIDE, self.layout.size(axis)))
        shown, self.corner = self.layout.slices(**parts), (0, parts["Y"].start, parts["X"].start)
        self.pair = np.zeros((2, *extent(shown)))

        def watch(place: Slices, *pair: np.ndarray) -> None:
            if shared := overlap(place, shown):
                for kept, pixels in zip(self.pair, pair, strict=True):
                    kept[relative(shared, shown)] = pixels[relative(shared, place)].real

        return watch

    def write(self, outcome: Outcome) -> None:
        channels = list(self.channels)
        channels = channels[:: len(channels) // 3][:3] if len(channels) > 3 else channels
        before, after = (self.layout.to_block(each)[0][..., channels] for each in self.pair)
        tile = without_nodata(Tile.whole(before[None]), self.findings.nodata)
        valid = without_fills(tile, self.branch.fills if self.branch else ()).valid
        data = np.full(before.shape, True) if valid is None else valid[0]
        low, high = 0.0, 255.0
        if data.any() and (self.image.scientific or self.image.pixels.dtype != np.uint8):
            low, high = np.quantile(after[data], [0.002, 0.998])
        noise = removed(before, after)
        limit = 3 * float(noise[data].std(dtype=np.float64)) if data.any() else 0.0
        method = self.branch and self.branch.method
        rows = [f"<tr><th>method</th><td>{method.name}</td></tr>", *_rows(method)] if method else []
        sizes = " x ".join(map(str, self.layout.shape)) + f" ({self.image.axes})"
        page = Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
            name=escape(outcome.sources[0].name),
            found=escape(outcome.message),
            facts=escape(f"{sizes}, {self.image.pixels.dtype.name}, {outcome.seconds:.1f} s"),
            width=before.shape[1],
            height=before.shape[0],
            before=_data_url(pictures.visible(before, low, high)),
            after=_data_url(pictures.visible(after, low, high)),
            removed=_data_url(pictures.visible(noise, -(limit or 1), limit or 1)),
            figures="\n".join(self._figures(before, after, noise, data)),
            settings="\n".join([*rows, *_rows(self.settings)]),
            notes="".join(f"<li>{escape(note)}</li>" for note in outcome.doubts + outcome.notes),
            command=escape(self.command),
        )
        with staged([self.path], outcome.targets) as (temporary,):
            temporary.write_text(page, "utf-8", "backslashreplace")

    def _figures(
        self, noisy: np.ndarray, clean: np.ndarray, noise: np.ndarray, data: np.ndarray
    ) -> Iterator[str]:
        if not (self.branch and data.any()):
            return
        model, method = self.branch.noise, self.branch.method
        group = next(
            g
            for g in self.findings.groups
            if g.channels == self.channels and g.frame == self.branch.frame
        )
        if len(self.channels) <= 3 and model.sigma and not group.mosaic:
            whole = Tile(
                np.where(data, noisy, 0)[None],
                Tile.whole(noisy[None]).core,
                self.corner,
                data[None],
            )
            sizes = _deviations(group, whole, clean) * abs(self.image.scale)
            top = float(sizes[data.all(-1)].max(initial=0))
            size = f"{digits(top)} {escape(self.image.unit)}".rstrip()
            caption = f"The noise field: the standard deviation, from 0 (black) to {size} (white)."
            yield _figure(pictures.field_picture(sizes, top), caption)
        yield _figure(
            pictures.spectrum_chart(noise, model), "The noise's spectrum. White noise is flat."
        )
        by_intensity = pictures.intensity_chart(clean[data], noise[data], model)
        yield _figure(by_intensity, "The noise against intensity.")
        if (atoms := method.atom_pictures(clean.shape[-1])) is not None:
            yield _figure(pictures.atom_sheet(atoms), f"The dictionary's {len(atoms)} atoms.")
        if curve := pictures.learning_chart(method):
            yield _figure(curve, "The learning curve.")
        else:
            yield "<p>There is no learning curve: the atoms were not learned from this image.</p>"
