"""An animated PNG or WebP holds each frame as an image. Those of one size make a series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewatoms.denoising.series.shots import are_of_a_kind, frame_of, stacked
from fewatoms.image import Image, Pixels, read_all
from fewatoms.io.formats import PNG, WEBP
from fewatoms.io.opening import OpenDocument


def _without_alpha(image: Image) -> Image:
    """Encoders give alpha only to the frames that need it."""
    if image.axes != "YXS" or image.kept != (image.pixels.shape[2] - 1,):
        return image
    return replace(image, pixels=read_all(image.pixels)[..., :-1], kept=())


def as_series(document: OpenDocument) -> Image | None:
    if document.format not in (PNG, WEBP) or len(document.images) < 2:
        return None
    frames = list(map(_without_alpha, document.images))
    return stacked(frames) if are_of_a_kind(frames) else None


def as_frames(series: Pixels, images: Sequence[Image]) -> list[Pixels]:
    """The result for each of the document's images."""
    frames = []
    for number, image in enumerate(images):
        frame = read_all(frame_of(series, number))
        if frame.shape != image.pixels.shape:
            frame = np.dstack([frame, read_all(image.pixels)[..., -1]])
        frames.append(frame)
    return frames
