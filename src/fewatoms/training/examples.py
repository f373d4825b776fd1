"""The two sources of training examples: clean images, and pairs of noisy shots."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewatoms.base.bases import TO_YCC
from fewatoms.denoising.analysis.sampling import sample
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.noise import estimate
from fewatoms.stages.holes import filled
from fewatoms.training.crops import Crops
from fewatoms.training.guide import Guide
from fewatoms.training.settings import Training
from fewatoms.training.simulation import drawings, simulate
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.example import Examples
from fewatoms.training.simulation.filters import mean, mixed, sent
from fewatoms.weights import Shape

_SCALES = (1, 0.9, 0.8, 0.65, 0.5)
_SHAPES_SHARE = 1 / 10
_SKETCHES_SHARE = 0.11
_POOL_ON_CPU, _POOL_ON_CARD = (64, 2**21), (2048, 2**26)
"""The most crops, and values in them, that are made at once.

A pool takes some thousand operations whatever its size, and a card must be kept busy by each.
"""


class Batch(NamedTuple):
    """Examples as (B, C, H, W), in units of each one's sigma."""

    noisy: Tensor
    target: Tensor
    guide: Tensor
    """What the model is drawn to: the target, or a good guess of it from the noisy crop."""
    covariance: Tensor
    level: Tensor
    anchor: Tensor
    """(B,): an extra cost of leaving the guide. Unlike the loss, it counts in full on texture."""

    def split(self, size: int) -> list["Batch"]:
        return [Batch(*parts) for parts in zip(*(each.split(size) for each in self), strict=True)]


def _black_and_unit(plane: np.ndarray) -> tuple[float, float]:
    """The start of the image's range, and a 255th of that range, which is 0 if it is flat."""
    values = plane[np.isfinite(plane)]
    if not values.size or values.min() == values.max():
        return 0, 0
    if plane.dtype == np.uint8:
        return 0, 1
    low, high = np.quantile(values[:: values.size >> 16 | 1].astype(np.float64), [0.001, 0.999])
    return low, (high - low or float(values.max()) - float(values.min())) / 255


class CleanExamples:
    """Random crops with simulated noise."""

    noisy_targets = False

    def __init__(
        self, planes: list[np.ndarray], shape: Shape, settings: Training, device: torch.device
    ) -> None:
        self.shape, self.settings, self.device = shape, settings, device
        if settings.augment and settings.crop <= drawings.SIDE:
            area = sum(plane.shape[0] * plane.shape[1] for plane in planes)
            rng, drawn = np.random.default_rng(0), int(_SHAPES_SHARE * area / drawings.SIDE**2) + 1
            planes = planes + [drawings.shapes(rng) for _ in range(drawn)]
        blacks, units = np.array([_black_and_unit(plane) for plane in planes], np.float64).T
        if not len(kept := np.flatnonzero(units)):
            raise InputError("the images to train on, or the last tenth that is held out, are flat")
        self.crops = Crops([planes[index] for index in kept], device, blacks[kept].tolist())
        self.units, self.guide = units[kept], settings.guide and Guide(settings.guide, device)

    def made(self, draws: Draws) -> Batch:
        settings, (clean, units) = self.settings, self._crops(draws)
        sketched = draws.chance(_SKETCHES_SHARE * settings.augment)
        if len(rows := np.flatnonzero(sketched)):
            few = replace(draws, count=len(rows))
            clean[sent(rows, self.device)] = drawings.sketches(few, settings.crop, clean.shape[1])
        size = settings.sigma and draws.each(draws.factors(*settings.sigma) / units)
        runs = simulate(draws, clean, settings.noise, size)
        parts = [self._batch(examples, sketched[run]) for run, examples in runs]
        order = sent(draws.rng.permutation(draws.count), self.device)
        return Batch(*(torch.cat(each)[order].contiguous() for each in zip(*parts, strict=True)))

    def _batch(self, examples: Examples, sketched: np.ndarray) -> Batch:
        sigma, covariance, level = examples.told(self.shape.side)
        guide, anchor, truth = examples.target, np.zeros(len(sketched)), examples.truth
        if self.guide and truth and len(rows := np.flatnonzero(truth.holds & ~sketched)):
            anchor[rows] = self.settings.anchor * truth.is_told[rows]
            chosen = sent(rows, self.device)
            guide = guide.index_copy(0, chosen, self.guide(examples.noisy, truth, chosen))
        middle = mean(examples.noisy)
        noisy, target, guide = (
            (x - middle) / sigma for x in (examples.noisy, examples.target, guide)
        )
        return Batch(noisy, target, guide, covariance, level, sent(anchor, self.device))

    def _crops(self, draws: Draws) -> tuple[Tensor, np.ndarray]:
        """From images that are scaled to run from 0 to 255, and each one's unit on that scale."""
        augment, rng, shape = self.settings.augment, draws.rng, (draws.count, 1, 3)
        index, crops = self.crops.cut(draws, self.settings.crop, _SCALES if augment else (1,), True)
        is_grey = (self.crops.shapes[index, 2] == 1)[:, None, None]
        if self.shape.channels == 1:
            is_random = draws.chance(0.5 * augment)[:, None, None]
            mix = np.where(is_random, rng.random(shape) ** 2, TO_YCC[0])[..., : crops.shape[1]]
            mix /= mix.sum(2, keepdims=True)
        else:
            is_reversed = draws.chance(0.25 * augment)[:, None, None]
            tint = rng.uniform(draws.choice(0.2, 1)[:, None, None], 1, shape)
            mix = np.where(is_reversed, np.eye(3)[::-1], np.eye(3)) * np.where(is_grey, tint, 1)
            crops = crops.expand(-1, 3, -1, -1)
        return mixed(mix / self.units[index, None, None], crops), self.units[index]


class PairedExamples:
    """One shot is the target for the other (Noise2Noise).

    Each pair's noise is estimated and stabilised as it will be when the model is used.
    """

    noisy_targets = True

    def __init__(
        self, pairs: list[np.ndarray], shape: Shape, settings: Training, device: torch.device
    ) -> None:
        """Each pair is (H, W, 2 C): one shot's channels, then the other's."""
        self.shape, self.settings, self.device = shape, settings, device
        planes, covariances = [], []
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
            planes.append(both[0].astype(np.float32))
            covariances.append(noise.gaussian.patch_covariance(shape.side) / sigma**2)
        if not planes:
            raise InputError("no noise was found in the pairs to train on, or in those held out")
        self.crops, self.covariances = Crops(planes, device), sent(covariances, device)

    def made(self, draws: Draws) -> Batch:
        index, shots = self.crops.cut(draws, self.settings.crop)
        shots = draws.where(draws.chance(0.5), lambda: shots.roll(self.shape.channels, 1), shots)
        noisy, target = (shot.contiguous() for shot in shots.chunk(2, 1))
        covariance = self.covariances[sent(index, self.device)]
        level = torch.ones_like(noisy[:, :1])
        return Batch(noisy, target, target, covariance, level, noisy.new_zeros(draws.count))


Source = CleanExamples | PairedExamples


def batches(source: Source, seed: int, done: int = 0) -> Iterator[Batch]:
    """One for each step after those that are done. It depends only on the seed and the step."""
    settings, device = source.settings, source.device
    crops, values = _POOL_ON_CPU if device.type == "cpu" else _POOL_ON_CARD
    crops = min(crops, values // (source.shape.channels * settings.crop**2))
    steps = max(min(crops // settings.batch, settings.steps), 1)
    first, skipped = divmod(done, steps)
    for pool in count(first):
        draws = Draws.seeded([seed, pool + 1], steps * settings.batch, device)
        yield from source.made(draws).split(settings.batch)[skipped:]
        skipped = 0
