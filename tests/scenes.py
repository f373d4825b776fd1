"""Small made-up images for tests."""

from functools import cache
from importlib.resources import files

import numpy as np
import PIL.Image
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.findings import Findings, Group, Problem
from fewatoms.denoising.build import Builder
from fewatoms.image import Image
from fewatoms.noise.mosaic.pattern import BAYER


def scene(height=96, width=112, channels=None, seed=0):
    """Smooth shading, soft discs and a step, between about 40 and 215."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    image = 100 + 25 * np.sin(x / 23) * np.cos(y / 31) + 30 * (x + y / 3 > width / 2)
    for _ in range(5):
        distance = np.hypot(y - rng.uniform(0, height), x - rng.uniform(0, width))
        image += rng.uniform(-14, 14) * (1 - np.tanh(distance - rng.uniform(6, 20)))
    if channels:
        return image[..., None] * np.linspace(0.8, 1.1, channels)
    return image


def mosaic(picture, pattern=BAYER):
    """What a colour filter lets through."""
    colours = pattern.colours(0, 0, *picture.shape[:2])
    return np.take_along_axis(picture, colours[..., None], 2)[..., 0]


def noisy(clean, sigma=10.0, seed=1):
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def noisy_bytes(*shape, **options):
    return noisy(scene(*shape, **options)).round().clip(0, 255).astype(np.uint8)


def rms(difference):
    return float(np.sqrt(np.mean(np.square(difference, dtype=np.float64))))


def hit(image, density, values=(0, 255), seed=2):
    """The image with impulses, and where they are."""
    rng = np.random.default_rng(seed)
    where = rng.random(image.shape) < density
    return np.where(where, rng.choice(values, image.shape), image), where


def tile(image):
    return Tile.whole(np.atleast_3d(image).astype(np.float32)[None])


def noise_stage(method, noise, whole):
    """The stages that remove this noise from a tile of one slice."""
    builder = Builder(Findings(Image(whole.pixels[0], "YXS")), fa.Denoiser(), threads=1)
    return builder.noise_stage(Group(0, (), [whole]), Problem(noise, [whole]), method)[1]


@cache
def photo(side=192, blur=0.8, colour=False):
    """A part of the demo's photo, blurred so that its own grain does not count."""
    with files("fewatoms.cli").joinpath("astronaut.webp").open("rb") as file:
        pixels = np.asarray(PIL.Image.open(file), float)[40 : 40 + side, 120 : 120 + side]
    return gaussian_filter(pixels if colour else pixels.mean(2), blur, axes=(0, 1))
