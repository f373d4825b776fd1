"""Clean scenes from about 0 to 255: crops of pictures, and drawings."""

from pathlib import Path

import numpy as np
from PIL import Image

from fewatoms.training.draws import Rng, blurred, log_uniform
from fewatoms.training.estimator import documents, drawings
from fewatoms.training.estimator.squares import SIDE, region

Pictures = list[list[Image.Image]]
"""One list for each source. The first source, the photos, is drawn from most."""

_DRAWINGS = {
    drawings.ramp: 2,
    drawings.spots: 4,
    drawings.figures: 3,
    drawings.grains: 3,
    drawings.two_tones: 3,
    drawings.lattice: 1,
    drawings.blobs: 2,
    drawings.fractal: 4,
    drawings.layers: 3,
    documents.page: 3,
}


def read_pictures(folders: list[Path], held_out: bool) -> Pictures:
    """A sixteenth of each folder is held out."""
    sources = []
    for folder in folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".png"))
        chosen = [path for i, path in enumerate(paths) if (i % 16 == 0) == held_out]
        sources.append([Image.open(path).convert("RGB") for path in chosen])
    return sources


def _crop(rng: Rng, pictures: Pictures, channels: int, soft: bool) -> np.ndarray:
    is_photo = len(pictures) == 1 or rng.random() < 0.62
    source = pictures[0 if is_photo else rng.integers(1, len(pictures))]
    picture = source[rng.integers(len(source))]
    # Shrinking takes out the picture's own noise, and makes it sharp to the last pixel.
    zoom = log_uniform(rng, 0.7, 3) if soft else 1 / log_uniform(rng, 1, rng.choice([1, 3, 8]))
    width, height = (min(size, SIDE / zoom) for size in picture.size)
    left, top = rng.integers(
        [picture.width - int(width), picture.height - int(height)], endpoint=True
    )
    box = left, top, min(left + width, picture.width), min(top + height, picture.height)
    how = Image.Resampling.BOX if zoom < 0.6 and rng.random() < 0.4 else Image.Resampling.LANCZOS
    image = np.asarray(picture.resize((round(width * zoom), round(height * zoom)), how, box), "f4")
    image = np.pad(image, [(0, SIDE - len(image)), (0, SIDE - image.shape[1]), (0, 0)], "symmetric")
    if channels == 1:
        image = image @ rng.dirichlet([3, 6, 1]).astype(np.float32)[:, None]
    elif rng.random() < 0.3:
        image = image[..., ::-1]
    if soft:
        return blurred(image, log_uniform(rng, 0.5, 1.8))
    if rng.random() < 0.15:
        return (image + rng.uniform(0, 1) * (image - blurred(image, 1))).clip(0, 255)
    return image


def _drawn(rng: Rng, channels: int) -> np.ndarray:
    odds = np.array(list(_DRAWINGS.values()))
    chosen = rng.choice(len(odds), 1 if channels == 1 else rng.integers(1, 3), p=odds / odds.sum())
    layers = np.stack([list(_DRAWINGS)[index](rng) for index in chosen], -1)
    if rng.random() < 0.15 or list(_DRAWINGS)[chosen[0]] is documents.page:
        layers = 1 - layers.clip(0, 1)
    colours = rng.dirichlet([1] * len(chosen), channels).T * rng.uniform(0.5, 1, channels)
    return (255 * layers @ (colours / colours.sum(0).max())).astype(np.float32)


def scene(rng: Rng, pictures: Pictures, channels: int, softness: float) -> tuple[np.ndarray, float]:
    """(SIDE, SIDE, channels), and the variance of the noise that it may have of its own.

    `softness` is the chance that a picture is limited by its optics.
    """
    if rng.random() < (0.41 if channels == 1 else 0.25):
        image, own = _drawn(rng, channels), 0.01
    else:
        soft = rng.random() < softness
        image, own = _crop(rng, pictures, channels, soft), 0.05 if soft else 0.25
    if rng.random() < 0.08:  # a smooth sky above a texture is no sign that the texture is noise
        image = np.where(region(rng)[..., None], image, 255 * drawings.ramp(rng)[..., None])
    if rng.random() < 0.15:  # stretched for display
        gain = min(255 / (float(np.ptp(image)) + 1), 4)
        image, own = (image - image.min()) * gain, own * gain**2
    return image.astype(np.float32), own
