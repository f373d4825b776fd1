"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.archive import PathLike
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.errors import InputError
from fewatoms.methods.unrolled import Unrolled
from fewatoms.nn import UnrolledISTA
from fewatoms.training.checkpoint import Checkpoint, fingerprint
from fewatoms.training.crops import as_planes, split
from fewatoms.training.examples import Batch, CleanExamples, PairedExamples
from fewatoms.training.optimiser import Optimiser
from fewatoms.training.settings import Training
from fewatoms.training.start import initial_weights
from fewatoms.weights import Shape, Weights, shipped

_SCORED_CROPS = 64
_WARM_UP = 0.03
_SAVE_EVERY = 30.0
_QUIETEST = 0.3
"""Errors are relative to the noise's level, down to this share of a crop's usual one."""
_LOSS_FLOOR = 0.03
"""In the noise's variance: keeps flat crops, which denoise almost perfectly, from dominating."""
_SHIFT_COST = 30.0
"""Of moving a crop's mean. The error alone hardly sees that, but sums of faint counts do."""

Examples = CleanExamples | PairedExamples


class Progress(NamedTuple):
    steps: int
    fraction: float
    loss: float


@dataclass(frozen=True)
class Trained:
    """Scores are how many dB of noise are removed from crops of the held-out images."""

    weights: Weights
    """The starting weights if training did not raise the score."""
    before: float
    after: float
    steps: int

    @property
    def denoiser(self) -> Denoiser:
        return Denoiser(method=Unrolled(weights=self.weights))


def train(
    images: Sequence[Any],
    settings: Training | None = None,
    *,
    second_shots: Sequence[Any] | None = None,
    start: Weights | Shape | None = None,
    checkpoint: PathLike | None = None,
    callback: Callable[[Progress], object] | None = None,
    device: str = "cpu",
    rng: int | np.random.Generator = 0,
) -> Trained:
    """Minimise the mean over crops of log(mean squared error / sigma^2 + 0.03).

    `images` are (H, W) or (H, W, 3) arrays in any units, with NaN for missing data. They are clean,
    unless `second_shots` gives each another noisy shot of the same scene. The last tenth is held
    out. `start` is weights to fine-tune (by default the shipped ones), or a shape to train from
    nothing. The `checkpoint` file is resumed if it exists, and removed at the end.
    """
    settings, where = settings or Training(), _checked_device(device)
    planes = as_planes("images", images, settings.crop)
    seed = int(np.random.default_rng(rng).integers(2**62))
    rate = settings.rate or (3e-3 if isinstance(start, Shape) else 5e-4)
    first = _first_weights(start, planes, seed)
    widest = (max if settings.augment else min)(plane.shape[2] for plane in planes)
    if second_shots is None and first.shape.channels > widest:
        raise InputError("a colour model cannot be trained on grey images")
    if settings.guide and settings.guide.shape.channels != first.shape.channels:
        raise InputError("the guide must have as many channels as the model")
    source: type[Examples] = CleanExamples
    if second_shots is not None:
        source, planes = PairedExamples, _paired(planes, second_shots, settings)
    training, held_out = split(planes, settings.crop)
    examples = source(training, first.shape, settings, where)
    scored = source(held_out, first.shape, replace(settings, augment=False, guide=None), where)

    model = UnrolledISTA(first).to(where)
    optimiser, before = Optimiser(model), _score(model, scored, seed)
    learner = _compiled(model) if settings.compile else model
    saved = None
    if checkpoint is not None:
        given = [a for each in (first, settings.guide) if each for a in each.to_arrays().values()]
        job = fingerprint((settings, rate, seed), [*planes, *given])
        saved = Checkpoint(Path(checkpoint), job, optimiser.state())
    steps, seconds = saved.resume() if saved else (0, 0.0)
    began, last_saved = time.monotonic() - seconds, seconds
    try:
        while (fraction := settings.fraction(steps, seconds)) < 1:
            batch = examples.batch(np.random.default_rng([seed, steps + 1]))
            with torch.autocast(where.type, torch.bfloat16, settings.compile):
                result = learner(batch.noisy, batch.covariance, batch.level)
            loss, error = _loss(result, batch)
            schedule = min(0.1 + fraction / _WARM_UP, 1, (1 - fraction) / 0.85 + 0.002)
            gradients = torch.autograd.grad(loss, list(model.parameters()))
            optimiser.step(gradients, rate * schedule, steps + 1)
            steps, seconds = steps + 1, time.monotonic() - began
            if saved and seconds > last_saved + _SAVE_EVERY:
                saved.save(steps, last_saved := seconds)
            if callback:
                callback(Progress(steps, settings.fraction(steps, seconds), error))
        after = _score(model, scored, seed)
    except KeyboardInterrupt:
        if saved:
            saved.save(steps, seconds)
        raise
    if saved:
        saved.path.unlink(missing_ok=True)
    return Trained(model.to_weights() if after > before else first, before, after, steps)


def _loss(result: Tensor, batch: Batch) -> tuple[Tensor, float]:
    """What to descend, and the mean over crops of the logarithm of the error."""

    def squared(difference: Tensor) -> Tensor:
        return (difference / batch.level.clamp(min=_QUIETEST)).square().mean((1, 2, 3))

    error = squared(result.detach() - batch.target) + _LOSS_FLOOR
    shift = (result - batch.noisy).mean((2, 3)).square().mean(1)
    # With the target as the guide, the first term has the gradient of the error's logarithm.
    departure = squared(result - batch.guide)
    losses = (departure + _SHIFT_COST * shift) / error + batch.anchor * departure
    return losses.mean(), error.log().mean().item()


def _compiled(model: UnrolledISTA) -> UnrolledISTA:
    """With the same parameters. All steps share three graphs, which compile in seconds."""
    twin = copy.copy(model)
    for name in "activity", "multiples", "clip":
        setattr(twin, name, torch.compile(getattr(model, name), dynamic=False))
    return twin


def _checked_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot train on {name!r}: {str(error).splitlines()[0]}") from error


def _first_weights(start: Weights | Shape | None, planes: list[np.ndarray], seed: int) -> Weights:
    if start is None:
        return shipped(min(plane.shape[2] for plane in planes))
    if isinstance(start, Shape):
        return initial_weights(start, np.random.default_rng(seed))
    if not isinstance(start, Weights):
        raise InputError(f"start must be Weights, a Shape or None, not {start!r}")
    return start


def _paired(
    planes: list[np.ndarray], second_shots: Sequence[Any], settings: Training
) -> list[np.ndarray]:
    if settings.noise != Training.noise or settings.sigma or settings.augment or settings.guide:
        raise InputError("pairs bring their own noise: leave out noise, sigma, augment and guide")
    seconds = as_planes("second_shots", second_shots, settings.crop)
    if [plane.shape for plane in planes] != [plane.shape for plane in seconds]:
        raise InputError("each image needs one second shot, of the same size and in the same order")
    return [np.dstack(pair) for pair in zip(planes, seconds, strict=True)]


@torch.no_grad()
def _score(model: UnrolledISTA, examples: Examples, seed: int) -> float:
    rng, before, after = np.random.default_rng([seed, 0]), 0.0, 0.0
    for _ in range(-(-_SCORED_CROPS // examples.settings.batch)):
        noisy, target, _, covariance, level, _ = examples.batch(rng)
        before += float(F.mse_loss(noisy, target))
        after += float(F.mse_loss(model(noisy, covariance, level), target))
    if examples.noisy_targets:  # half the difference of two shots is the target's own noise
        before, after = before / 2, max(after - before / 2, before * 1e-4)
    return 10 * (math.log10(before) - math.log10(after))
