"""fewatoms train"""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fewatoms.base.choices import RECIPES, TRAINING_NOISES
from fewatoms.cli import options
from fewatoms.cli.console import progress_bar, say
from fewatoms.cli.outputs import check_outputs, how_to_use
from fewatoms.cli.reading import documents, main_image, sources_of
from fewatoms.errors import FileError, InputError, require

PAUSED = 75
"""The exit status, which in sysexits.h asks for the command to be run again."""
_RECIPE_CHANGES = {"steps", "batch", "crop", "compile"}
_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0, min_open=True)


def model_shape(text: str) -> tuple[int, ...]:
    sizes = tuple(map(int, text.split(",")))
    if len(sizes) != 5:
        raise ValueError("give five numbers: channels,side,atoms,steps,width")
    return sizes


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The .npz file for --model.")
@click.option(
    "--pairs",
    type=options.PATH,
    help="INPUTS are noisy, and this file or folder holds a second shot of each, named alike.",
)
@click.option(
    "--model", type=options.PATH, help="Fine-tune this trained model, not the shipped one."
)
@click.option("--fast", is_flag=True, help="Fine-tune the small shipped model.")
@click.option(
    "--from-nothing",
    "shape",
    type=model_shape,
    metavar="CHANNELS,SIDE,ATOMS,STEPS,WIDTH",
    help="Train a new model of this shape, such as 1,6,96,12,48.",
)
@click.option(
    "--recipe",
    type=click.Choice(RECIPES),
    help="Train this model from nothing, in all its stages. The first of INPUTS holds the photos.",
)
@click.option("--steps", type=_COUNT, help="By default 1000.")
@click.option("--minutes", type=_AMOUNT, help="Train for this long instead.")
@click.option(
    "--pause-after",
    type=_AMOUNT,
    metavar="MINUTES",
    help=f"Save and exit with status {PAUSED} after this long. The same command goes on.",
)
@click.option("--batch", type=_COUNT, help="Crops a step; by default 4.")
@click.option("--crop", type=_COUNT, help="Their side; by default 64.")
@click.option("--rate", type=_AMOUNT, help="The highest learning rate.")
@click.option("--noise", type=click.Choice(TRAINING_NOISES), help="What to add to clean images.")
@click.option(
    "--sigma", type=_AMOUNT, nargs=2, metavar="LOW HIGH", help="Its size, in physical units."
)
@click.option(
    "--augment",
    is_flag=True,
    default=None,
    help="Rescale the images, mix colours and add drawings.",
)
@click.option("--guide", type=options.PATH, help="On Gaussian noise, learn this model's result.")
@click.option("--anchor", type=_AMOUNT, help="How firmly to keep to the guide; by default 30.")
@click.option(
    "--compile/--no-compile",
    default=None,
    help="Quicker on long runs, and the default on a card. It needs a C++ compiler.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the crops and the noise.")
@click.option("--device", default="cpu", help="cpu, cuda or cuda:N.")
@options.axes_option
@options.threads_option
@options.force_option
def train(
    inputs: tuple[Path, ...],
    output: Path,
    pairs: Path | None,
    model: Path | None,
    fast: bool,
    shape: tuple[int, ...] | None,
    recipe: str | None,
    pause_after: float | None,
    seed: int,
    device: str,
    axes: str | None,
    threads: int | None,
    force: bool,
    **flags: Any,
) -> None:
    """Train the default method on clean images, or on noisy pairs.

    The last tenth of the images is held out for the score. After an interrupt, the same command
    resumes from OUTPUT.checkpoint.
    """
    deadline = time.monotonic() + 60 * (pause_after or math.inf)
    flags = {name: value for name, value in flags.items() if value is not None}
    if sum(map(bool, (model, fast, shape))) > 1:
        raise click.UsageError("give only one of --model, --fast and --from-nothing")
    if {"steps", "minutes"} <= flags.keys():
        raise click.UsageError("give --steps or --minutes, not both")
    if pairs and flags.keys() & {"noise", "sigma", "augment", "guide"}:
        raise click.UsageError(
            "pairs bring their own noise: leave out --noise, --sigma, --augment and --guide"
        )
    if recipe and (pairs or model or fast or shape or flags.keys() - _RECIPE_CHANGES):
        raise click.UsageError(
            "a recipe has its own settings: only --steps, --batch, --crop and --compile change them"
        )
    from fewatoms import training
    from fewatoms.base.parallel import thread_count
    from fewatoms.training.loop import checked_device
    from fewatoms.training.recipes import STAGES, Recipes, stages_of
    from fewatoms.weights import Shape, shipped

    if "guide" in flags:
        flags["guide"] = _trained_weights(flags["guide"])
    try:
        settings = training.Training(**flags)
    except InputError as error:
        raise click.UsageError(str(error)) from error
    checked_device(device)
    require("torch", "torch").set_num_threads(thread_count(threads))
    jobs, seconds = documents(inputs[:1] if recipe else inputs), documents([pairs]) if pairs else []
    if pairs:
        _check_names(jobs, seconds)
    others = documents(inputs[1:]) if recipe and inputs[1:] else []
    check_outputs([output], sources_of(jobs + seconds + others), force)
    crop = settings.crop
    if recipe and "crop" not in flags:
        crop = min(STAGES[name].settings.crop for name in stages_of(recipe))
    images = list(_planes(jobs, axes, crop))
    if not images:
        raise FileError(f"there is no image of {crop} x {crop} pixels or more")
    if recipe:
        more, folder = list(_planes(others, axes, crop)), output.with_name("stages")
        _follow(Recipes(images, more, folder, flags, device, seed), recipe, output, deadline)
        return
    start: Any = Shape(*shape) if shape else _trained_weights(model) if model else None
    if fast:
        start = shipped(min(image.shape[2] for image in images), fast=True)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    say(f"{'Resuming' if checkpoint.exists() else 'Training'} on {len(images)} images.")
    with _reporter("Training", deadline) as callback:
        result = training.train(
            images,
            settings,
            second_shots=list(_planes(seconds, axes, crop)) if pairs else None,
            start=start,
            checkpoint=checkpoint,
            callback=callback,
            device=device,
            rng=seed,
        )
    result.denoiser.save(output)
    _say_score(result)
    if not result.after > result.before:
        say("That is no gain, so the starting weights are kept. Try more steps or a lower --rate.")
    say(f"Wrote {output}. {how_to_use(output)}")


def _follow(recipes: Any, recipe: str, output: Path, deadline: float) -> None:
    from fewatoms.denoising.denoiser import Denoiser
    from fewatoms.methods.unrolled import Unrolled
    from fewatoms.training.recipes import stages_of
    from fewatoms.weights import Weights

    for name in stages_of(recipe):
        with _reporter(name, deadline) as callback:
            path, trained = recipes.finish(name, callback)
        say(f"Stage {name} is {'done' if trained else 'already'} in {path}.")
        if trained:
            _say_score(trained)
    Denoiser(method=Unrolled(weights=Weights.load(path))).save(output)
    say(f"Wrote {output}. {how_to_use(output)}")


def _say_score(result: Any) -> None:
    say(
        f"Noise removed from held-out images: {result.before:.2f} dB before, "
        f"{result.after:.2f} dB after {result.steps} steps."
    )


def _check_names(firsts: Sequence[Any], seconds: Sequence[Any]) -> None:
    """Shots of different scenes would teach the model to blur."""
    names, others = ([job.sources[0].name for job in jobs] for jobs in (firsts, seconds))
    if names != others and not len(names) == len(others) == 1:
        odd = sorted(set(names) ^ set(others))
        cause = f"{odd[0]} has no partner" if odd else "their order or count differs"
        raise FileError(f"--pairs needs the same file names as the inputs, but {cause}")


def _planes(jobs: Sequence[Any], axes: str | None, crop: int) -> Iterator[Any]:
    from fewatoms.training.crops import planes_of

    for job in jobs:
        with main_image(job, axes) as image:
            sides = (image.pixels.shape[image.axes.index(axis)] for axis in "YX")
            reason = image.unsuitable or (min(sides) < crop and f"smaller than the crop of {crop}")
            if reason:
                say(f"{job.sources[0]}: skipped: {reason}", problem=True)
            else:
                yield from planes_of(image)


def _trained_weights(path: Path) -> Any:
    from fewatoms.denoising.denoiser import Denoiser

    weights = getattr(Denoiser.load(path).method, "weights", None)
    if weights is None:
        raise FileError(f"{path} holds no weights: make a file that does with fewatoms train")
    return weights


@contextmanager
def _reporter(label: str, deadline: float) -> Iterator[Callable[[Any], None]]:
    """Moves a bar, or where there is none prints a line at every tenth. Pauses at the deadline."""
    from fewatoms.training import Paused

    done = 0.0

    def report(progress: Any) -> None:
        nonlocal done
        advance(progress.fraction - done)
        if int(10 * progress.fraction) > int(10 * done) and not sys.stderr.isatty():
            say(f"{progress.fraction:.0%}: step {progress.steps}", problem=True)
        done = progress.fraction
        if done < 1 and time.monotonic() > deadline:
            raise Paused(f"{label} paused at step {progress.steps} ({done:.0%}).")

    try:
        with progress_bar(label, 1) as advance:
            yield report
    except Paused as pause:
        say(f"{pause} The same command goes on from there.")
        sys.exit(PAUSED)
