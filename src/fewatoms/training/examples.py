"""The two sources of training examples: clean images, and pairs of noisy shots."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.bases import TO_YCC
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.sampling import sample
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.methods.unrolled.stage import UnrolledStage
from fewatoms.noise import estimate
from fewatoms.stages.holes import filled
from fewatoms.training.crops import random_crop
from fewatoms.training.draws import Rng
from fewatoms.training.settings import Training
from fewatoms.training.simulation import drawings, simulate
from fewatoms.weights import Shape

_SCALES = (1, 0.9, 0.8, 0.65, 0.5)
_SHAPES_SHARE = 1 / 10
_SKETCHES_SHARE = 0.11


class Batch(NamedTuple):
    """Examples as (B, C, H, W), in units of each one's sigma."""

    noisy: Tensor
    target: Tensor
    guide: Tensor
    """What the model is drawn to: the target, or a good guess of it from the noisy crop."""
    covariance: Tensor
    level: Tensor
    anchor: Tensor | float = 0.0
    """An extra cost of leaving the guide. Unlike the loss, it counts in full on texture."""


def _black_and_unit(plane: np.ndarray) -> tuple[float, float]:
    """The start of the image's range, and a 255th of that range, which is 0 if it is flat."""
    values = plane[np.isfinite(plane)]
    if not values.size or values.min() == values.max():
        return 0, 0
    if plane.dtype == np.uint8:
        return 0, 1
    low, high = np.quantile(values[:: values.size >> 16 | 1].astype(np.float64), [0.001, 0.999])
    return low, (high - low or float(values.max()) - float(values.min())) / 255


def _stacked(crops: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.tensor(np.stack(crops), dtype=torch.float32, device=device).permute(0, 3, 1, 2)


class CleanExamples:
    """Random crops with simulated noise."""

    noisy_targets = False

    def __init__(
        self, planes: list[np.ndarray], shape: Shape, settings: Training, device: torch.device
    ) -> None:
        self.shape, self.settings, self.device = shape, settings, device
        if settings.augment and settings.crop <= drawings.SIDE:
            area = sum(plane.shape[0] * plane.shape[1] for plane in planes)
            rng, count = np.random.default_rng(0), int(_SHAPES_SHARE * area / drawings.SIDE**2) + 1
            planes = planes + [drawings.shapes(rng) for _ in range(count)]
        ranges = [_black_and_unit(plane) for plane in planes]
        self.planes = [plane for plane, (_, unit) in zip(planes, ranges, strict=True) if unit]
        self.ranges = [(black, unit) for black, unit in ranges if unit]
        if not self.planes:
            raise InputError("the images to train on, or the last tenth that is held out, are flat")

    def batch(self, rng: Rng) -> Batch:
        examples = [self._example(rng) for _ in range(self.settings.batch)]
        noisy, target, guide, level, covariance, anchor = zip(*examples, strict=True)
        return Batch(
            _stacked(noisy, self.device),
            _stacked(target, self.device),
            _stacked(guide, self.device),
            torch.tensor(np.stack(covariance), dtype=torch.float32, device=self.device),
            _stacked(level, self.device),
            torch.tensor(anchor, device=self.device),
        )

    def _example(self, rng: Rng) -> tuple[Any, ...]:
        settings, channels = self.settings, self.shape.channels
        clean, unit = self._crop(rng)
        if sketched := settings.augment and rng.random() < _SKETCHES_SHARE:
            clean = drawings.sketch(rng, settings.crop, channels)
        size = None
        if settings.sigma is not None:
            size = float(np.exp(rng.uniform(*sorted(np.log(settings.sigma))))) / unit
        example = simulate(rng, clean.astype(np.float32), settings.noise, size)
        sigma, covariance, level = example.told(self.shape.side)
        guide, anchor = example.target, 0.0
        if settings.guide and example.truth and not sketched:
            spectrum, true_level = example.truth
            stage = UnrolledStage(settings.guide, spectrum.noise(settings.guide.shape.side))
            scaled = (example.noisy / true_level).astype(np.float32)
            guide = stage(Tile.whole(scaled[None]))[0] * true_level
            anchor = settings.anchor if example.is_told_truly else 0.0
        images, middle = (example.noisy, example.target, guide), example.noisy.mean()
        return *((image - middle) / sigma for image in images), level, covariance, anchor

    def _crop(self, rng: Rng) -> tuple[np.ndarray, float]:
        """A crop from an image that is scaled to run from 0 to 255, and that scale's unit."""
        side, augment = self.settings.crop, self.settings.augment
        index, crop = random_crop(
            self.planes, round(side / rng.choice(_SCALES)) if augment else side, rng
        )
        black, unit = self.ranges[index]
        crop = (np.rot90(crop[:: rng.choice([1, -1])], int(rng.integers(4))) - black) / unit
        if crop.shape[2] > self.shape.channels:
            mix = rng.random(3) ** 2 if augment and rng.random() < 0.5 else TO_YCC[0]
            crop = crop @ (mix / mix.sum())[:, None]
        elif crop.shape[2] < self.shape.channels:
            crop = crop * rng.uniform(rng.choice([0.2, 1]), 1, 3)
        elif augment and rng.random() < 0.25:
            crop = crop[..., ::-1]
        if len(crop) > side:
            large = _stacked([crop], torch.device("cpu"))
            crop = (
                F.interpolate(large, side, mode="bicubic", antialias=True)[0]
                .permute(1, 2, 0)
                .numpy()
            )
        return crop, unit


class PairedExamples:
    """One shot is the target for the other (Noise2Noise).

    Each pair's noise is estimated and stabilised as it will be when the model is used.
    """

    noisy_targets = True

    def __init__(
        self, pairs: list[np.ndarray], shape: Shape, settings: Training, device: torch.device
    ) -> None:
        """Each pair is (H, W, 2 C): one shot's channels, then the other's."""
        self.settings, self.device, self.channels = settings, device, shape.channels
        self.planes, self.covariances = [], []
        for pair in pairs:
            if pair.shape[2] != 2 * shape.channels:
                raise InputError(
                    f"the model has {shape.channels} channel(s), and so must every shot"
                )
            first, second = np.split(pair, 2, axis=2)
            if np.array_equal(first, second, equal_nan=True):
                raise InputError(
                    "the two shots of a pair are the same: each needs noise of its own"
                )
            whole = np.iinfo(pair.dtype) if pair.dtype.kind in "iu" else None
            limits = (whole.min, whole.max) if whole else None
            windows = sample(Image(first, "YXS"), 0, (), 1)
            marked = [replace(filled(tile), valid=tile.valid) for tile in windows]
            noise = estimate(marked, pair.shape[:2], limits=limits).model
            if noise.sigma == 0:
                continue
            shots = [noise.stabilise(shot[None].astype(np.float64)) for shot in (first, second)]
            level, sigma = noise.level(shots[0]), noise.gaussian.sigma
            both = np.concatenate(shots, 3)
            both = (both - np.nanmedian(both)) / (
                sigma if level is None else sigma * level[..., None]
            )
            self.planes.append(both[0].astype(np.float32))
            self.covariances.append(noise.gaussian.patch_covariance(shape.side) / sigma**2)
        if not self.planes:
            raise InputError("no noise was found in the pairs to train on, or in those held out")

    def batch(self, rng: Rng) -> Batch:
        drawn = [
            random_crop(self.planes, self.settings.crop, rng) for _ in range(self.settings.batch)
        ]
        swapped = [np.roll(crop, rng.choice([0, self.channels]), 2) for _, crop in drawn]
        noisy, target = _stacked(swapped, self.device).chunk(2, 1)
        covariance = torch.tensor(np.stack([self.covariances[index] for index, _ in drawn]))
        return Batch(noisy, target, target, covariance.to(noisy), torch.ones_like(noisy[:, :1]))
