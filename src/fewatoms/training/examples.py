"""The two sources of training examples: clean images, and pairs of noisy shots."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.bases import TO_YCC
from fewatoms.denoising.analysis.sampling import sample
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.noise import estimate
from fewatoms.training import shapes
from fewatoms.training.crops import random_crop
from fewatoms.training.settings import Training
from fewatoms.training.simulation import Batch, Simulator
from fewatoms.weights import Shape

_SCALES = (1, 0.9, 0.8, 0.65, 0.5)
_SHAPES_SHARE = 1 / 40


def _grey_level(plane: np.ndarray) -> float:
    """A 255th of the image's range; 0 if it is flat."""
    values = plane[np.isfinite(plane)]
    if not values.size or values.min() == values.max():
        return 0
    if plane.dtype == np.uint8:
        return 1
    low, high = np.quantile(values[:: values.size >> 16 | 1].astype(np.float64), [0.001, 0.999])
    return (high - low or float(values.max()) - float(values.min())) / 255


def _stacked(crops: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.tensor(np.stack(crops), dtype=torch.float32, device=device).permute(0, 3, 1, 2)


class CleanExamples:
    """Random crops with simulated noise."""

    noisy_targets = False

    def __init__(
        self, planes: list[np.ndarray], shape: Shape, settings: Training, device: torch.device
    ) -> None:
        self.shape, self.settings, self.device = shape, settings, device
        if shape.channels > min(plane.shape[2] for plane in planes):
            raise InputError("a colour model cannot be trained on grey images")
        if settings.augment and settings.crop <= shapes.SIDE:
            area = sum(plane.shape[0] * plane.shape[1] for plane in planes)
            rng, count = np.random.default_rng(0), int(_SHAPES_SHARE * area / shapes.SIDE**2) + 1
            planes = planes + [shapes.shapes(rng) for _ in range(count)]
        units = [_grey_level(plane) for plane in planes]
        self.planes = [plane for plane, unit in zip(planes, units, strict=True) if unit]
        self.units = [unit for unit in units if unit]
        if not self.planes:
            raise InputError("the images to train on, or the last tenth that is held out, are flat")

    def batch(self, rng: np.random.Generator) -> Batch:
        crops, units = zip(*(self._crop(rng) for _ in range(self.settings.batch)), strict=True)
        clean, sigma = _stacked(crops, self.device), None
        if self.settings.sigma is not None:
            low, high = sorted(np.log(self.settings.sigma))
            sizes = np.exp(rng.uniform(low, high, len(units))) / units
            sigma = torch.tensor(sizes).to(clean).view(-1, 1, 1, 1)
        simulator = Simulator(clean, self.shape.side, int(rng.integers(2**62)))
        return simulator.batch(self.settings.noise, sigma)

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """A crop with a mean of 0 from an image with a range of 255, and that scale's unit."""
        side, augment = self.settings.crop, self.settings.augment
        index, crop = random_crop(
            self.planes, round(side / rng.choice(_SCALES)) if augment else side, rng
        )
        crop = np.rot90(crop[:: rng.choice([1, -1])], int(rng.integers(4)))
        if crop.shape[2] > self.shape.channels:
            mix = rng.random(3) ** 2 if augment and rng.random() < 0.5 else TO_YCC[0]
            crop = crop @ (mix / mix.sum())[:, None]
        elif augment and rng.random() < 0.25:
            crop = crop[..., ::-1]
        crop = (crop - crop.mean()) / self.units[index]
        if len(crop) > side:
            large = _stacked([crop], torch.device("cpu"))
            crop = (
                F.interpolate(large, side, mode="bicubic", antialias=True)[0]
                .permute(1, 2, 0)
                .numpy()
            )
        return crop, self.units[index]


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
            noise = estimate(windows, pair.shape[:2], limits=limits)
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

    def batch(self, rng: np.random.Generator) -> Batch:
        drawn = [
            random_crop(self.planes, self.settings.crop, rng) for _ in range(self.settings.batch)
        ]
        swapped = [np.roll(crop, rng.choice([0, self.channels]), 2) for _, crop in drawn]
        noisy, target = _stacked(swapped, self.device).chunk(2, 1)
        covariance = torch.tensor(np.stack([self.covariances[index] for index, _ in drawn]))
        return Batch(noisy, target, covariance.to(noisy), torch.ones_like(noisy[:, :1]))
