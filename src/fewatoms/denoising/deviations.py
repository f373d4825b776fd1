"""Noise that the caller gives as each pixel's standard deviation."""

from dataclasses import replace

import numpy as np

from fewatoms.base.regions import Slices, extent, mask_slices
from fewatoms.denoising.inputs import on_axes
from fewatoms.denoising.layout import Layout
from fewatoms.image import Image
from fewatoms.noise import GaussianNoise, NoiseModel

_LOWEST_LEVEL = 1e-4


def _root_mean_square(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values, dtype=np.float64), axis))


def with_levels(image: Image, deviations: np.ndarray) -> Image:
    """The image with each pixel's noise as a multiple of the overall size."""
    levels = on_axes("the array of noise", deviations, image.pixels, image.axes, whole="")
    return replace(image, levels=levels / np.float32(_root_mean_square(levels) or 1))


def overall_noise(
    image: Image, deviations: np.ndarray, channels: tuple[int, ...], scale: float
) -> NoiseModel:
    """White, with each channel at its own share. It is the noise where the level is 1."""
    levels = on_axes("", deviations, image.pixels, image.axes, whole="")
    axis = Layout.of(image).channel_axis
    sizes = np.ones(len(channels))
    if axis in image.axes and levels.shape[place := image.axes.index(axis)] > 1:
        others = tuple(set(range(levels.ndim)) - {place})
        sizes = _root_mean_square(levels.take(channels, place), others)
        sizes = sizes.clip(min=_LOWEST_LEVEL * sizes.max()) / (_root_mean_square(sizes) or 1)
    variances = (sizes * _root_mean_square(levels) / abs(scale)) ** 2
    return NoiseModel.from_gaussian(GaussianNoise(np.diag(variances)[None, None]))


def level_in(
    levels: np.ndarray, layout: Layout, slices: Slices, channels: tuple[int, ...] | None = None
) -> np.ndarray:
    """(Z, Y, X): the level that these channels share in one frame's slices."""
    block = layout.to_block(
        np.broadcast_to(levels[mask_slices(slices, levels.shape)], extent(slices))
    )
    shared = _root_mean_square(block if channels is None else block[..., list(channels)], 3)
    return shared.clip(min=_LOWEST_LEVEL).astype(np.float32)
