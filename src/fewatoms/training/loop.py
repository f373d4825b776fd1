"""The training loop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from fewatoms.base.archive import PathLike
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.errors import InputError
from fewatoms.methods.unrolled import Unrolled
from fewatoms.nn import UnrolledISTA
from fewatoms.training.checkpoint import Checkpoint, fingerprint
from fewatoms.training.crops import as_planes, split
from fewatoms.training.examples import CleanExamples, PairedExamples, Source, batches
from fewatoms.training.optimiser import Optimiser
from fewatoms.training.settings import Training
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.start import initial_weights
from fewatoms.training.step import prepared, working_on
from fewatoms.weights import Shape, Weights, shipped

_SCORED_CROPS = 64
_WARM_UP = 0.03
_SAVE_EVERY = 30.0
_STEPS_BETWEEN_WAITS = 16
"""On a card, where reading the loss waits for all queued work."""


class Paused(Exception):
    """A callback raises it to end a run, with its state saved in the checkpoint."""


class Progress(NamedTuple):
    steps: int
    fraction: float
    loss: float


@dataclass(frozen=True)
class Trained:
    """Scores are how many dB of noise are removed from crops of the held-out images."""

    weights: Weights
    """By default, the starting weights if training did not raise the score."""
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
    keep_better: bool = True,
) -> Trained:
    """Minimise the mean over crops of log(mean squared error / sigma^2 + 0.03).

    `images` are (H, W) or (H, W, 3) arrays in any units, with NaN for missing data. They are clean,
    unless `second_shots` gives each another noisy shot of the same scene. The last tenth is held
    out. `start` is weights to fine-tune (by default the shipped ones), or a shape to train from
    nothing. The `checkpoint` file is resumed if it exists, and removed at the end. With
    `keep_better`, the starting weights come back unless the score rose.
    """
    settings, where = settings or Training(), checked_device(device)
    planes = as_planes("images", images, settings.crop)
    seed = int(np.random.default_rng(rng).integers(2**62))
    rate = settings.rate or (3e-3 if isinstance(start, Shape) else 5e-4)
    first = _first_weights(start, planes, seed)
    widest = (max if settings.augment else min)(plane.shape[2] for plane in planes)
    if second_shots is None and first.shape.channels > widest:
        raise InputError("a colour model cannot be trained on grey images")
    if settings.guide and settings.guide.shape.channels != first.shape.channels:
        raise InputError("the guide must have as many channels as the model")
    source: type[Source] = CleanExamples
    if second_shots is not None:
        source, planes = PairedExamples, _paired(planes, second_shots, settings)
    training, held_out = split(planes, settings.crop)

    saved = None
    with working_on(where):
        examples = source(training, first.shape, settings, where)
        scored = source(held_out, first.shape, replace(settings, augment=False, guide=None), where)
        model = UnrolledISTA(first).to(where)
        optimiser, before = Optimiser(model), _score(model, scored, seed)
        if checkpoint is not None:
            # Weights that are drawn for a shape differ in their last bits between machines.
            job = fingerprint(planes, start if isinstance(start, Shape) else first, settings, seed)
            saved = Checkpoint(Path(checkpoint), job, optimiser)
        steps = _descend(model, optimiser, examples, rate, seed, saved, callback)
        after = _score(model, scored, seed)
    weights = model.to_weights() if after > before or not keep_better else first
    if saved:
        saved.path.unlink(missing_ok=True)
    return Trained(weights, before, after, steps)


def _descend(
    model: UnrolledISTA,
    optimiser: Optimiser,
    examples: Source,
    rate: float,
    seed: int,
    saved: Checkpoint | None,
    callback: Callable[[Progress], object] | None,
) -> int:
    """Take the steps that are left. Gives how many there were in all."""
    settings, is_card = examples.settings, examples.device.type == "cuda"
    steps, seconds = saved.resume() if saved else (0, 0.0)
    stream = batches(examples, seed, steps)
    batch, compiled = next(stream), is_card if settings.compile is None else settings.compile
    step = prepared(model, optimiser, batch, compiled)
    began, last_saved, loss = time.monotonic() - seconds, seconds, None
    try:
        while (fraction := settings.fraction(steps, seconds)) < 1:
            schedule = min(0.1 + fraction / _WARM_UP, 1, (1 - fraction) / 0.85 + 0.002)
            optimiser.rate.fill_(rate * schedule)
            error = step(batch if loss is None else next(stream))
            if loss is None or not is_card or steps % _STEPS_BETWEEN_WAITS == 0:
                loss = float(error)
            steps, seconds = steps + 1, time.monotonic() - began
            if saved and seconds > last_saved + _SAVE_EVERY:
                saved.save(last_saved := seconds)
            if callback:
                callback(Progress(steps, settings.fraction(steps, seconds), loss))
    except (KeyboardInterrupt, Paused):
        if saved:
            saved.save(seconds)
        raise
    return steps


def checked_device(name: str) -> torch.device:
    try:
        (probe := torch.zeros(1, device=name)).item()  # some devices hold no values
        return probe.device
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
def _score(model: UnrolledISTA, examples: Source, seed: int) -> float:
    crops, before, after = Draws.seeded([seed, 0], _SCORED_CROPS, examples.device), 0.0, 0.0
    parts = examples.made(crops).split(examples.settings.batch)
    for noisy, target, _, covariance, level, _ in parts:
        before += float(F.mse_loss(noisy, target, reduction="sum"))
        after += float(F.mse_loss(model(noisy, covariance, level), target, reduction="sum"))
    if examples.noisy_targets:  # half the difference of two shots is the target's own noise
        before, after = before / 2, max(after - before / 2, before * 1e-4)
    return 10 * (math.log10(before) - math.log10(after))
