"""fewatoms train"""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from fewatoms.base.choices import TRAINING_NOISES
from fewatoms.cli import options
from fewatoms.cli.console import progress_bar, say
from fewatoms.cli.outputs import check_outputs, how_to_use
from fewatoms.cli.reading import documents, main_image, sources_of
from fewatoms.errors import FileError, InputError, require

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
@click.option("--steps", type=_COUNT, help="By default 1000.")
@click.option("--minutes", type=_AMOUNT, help="Train for this long instead.")
@click.option("--batch", type=_COUNT, help="Crops a step; by default 4.")
@click.option("--crop", type=_COUNT, help="Their side; by default 64.")
@click.option("--rate", type=_AMOUNT, help="The highest learning rate.")
@click.option("--noise", type=click.Choice(TRAINING_NOISES), help="What to add to clean images.")
@click.option(
    "--sigma", type=_AMOUNT, nargs=2, metavar="LOW HIGH", help="Its size, in physical units."
)
@click.option("--augment", is_flag=True, help="Rescale the images, mix colours and add drawings.")
@click.option("--guide", type=options.PATH, help="On Gaussian noise, learn this model's result.")
@click.option("--anchor", type=_AMOUNT, help="How firmly to keep to the guide; by default 30.")
@click.option("--compile", is_flag=True, help="Quicker on long runs. It needs a C++ compiler.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the crops and the noise.")
@click.option("--device", default="cpu", help="cpu, cuda, or any other that PyTorch knows.")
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
    seed: int,
    device: str,
    axes: str | None,
    threads: int | None,
    force: bool,
    **flags: Any,
) -> None:
    """Fit the unrolled method to your own clean images, or to pairs of noisy shots.

    The last tenth of the images is held out for the score. After an interrupt, the same command
    resumes from OUTPUT.checkpoint.
    """
    if sum(map(bool, (model, fast, shape))) > 1:
        raise click.UsageError("give only one of --model, --fast and --from-nothing")
    if flags["steps"] and flags["minutes"]:
        raise click.UsageError("give --steps or --minutes, not both")
    if pairs and (flags["noise"] or flags["sigma"] or flags["augment"] or flags["guide"]):
        raise click.UsageError(
            "pairs bring their own noise: leave out --noise, --sigma, --augment and --guide"
        )
    from fewatoms import training
    from fewatoms.base.parallel import thread_count
    from fewatoms.weights import Shape, shipped

    flags["guide"] = flags["guide"] and _trained_weights(flags["guide"])
    try:
        settings = training.Training(**{name: v for name, v in flags.items() if v is not None})
    except InputError as error:
        raise click.UsageError(str(error)) from error
    jobs, seconds = documents(inputs), documents([pairs]) if pairs else []
    if pairs:
        _check_names(jobs, seconds)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    check_outputs([output], sources_of(jobs + seconds), force)
    images = list(_planes(jobs, axes, settings.crop))
    if not images:
        raise FileError(f"there is no image of {settings.crop} x {settings.crop} pixels or more")
    start: Any = Shape(*shape) if shape else _trained_weights(model) if model else None
    if fast:
        start = shipped(min(image.shape[2] for image in images), fast=True)
    require("torch", "torch").set_num_threads(thread_count(threads))
    say(f"{'Resuming' if checkpoint.exists() else 'Training'} on {len(images)} images.")
    with progress_bar("Training", 1) as advance:
        result = training.train(
            images,
            settings,
            second_shots=list(_planes(seconds, axes, settings.crop)) if pairs else None,
            start=start,
            checkpoint=checkpoint,
            callback=_reporter(advance),
            device=device,
            rng=seed,
        )
    result.denoiser.save(output)
    say(
        f"Noise removed from held-out images: {result.before:.2f} dB before, "
        f"{result.after:.2f} dB after {result.steps} steps."
    )
    if not result.after > result.before:
        say("That is no gain, so the starting weights are kept. Try more steps or a lower --rate.")
    say(f"Wrote {output}. {how_to_use(output)}")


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


def _reporter(advance: Callable[[float], None]) -> Callable[[Any], None]:
    """Moves the bar; where there is none, prints a line at every tenth."""
    done = 0.0

    def report(progress: Any) -> None:
        nonlocal done
        advance(progress.fraction - done)
        if int(10 * progress.fraction) > int(10 * done) and not sys.stderr.isatty():
            say(f"{progress.fraction:.0%}: step {progress.steps}", problem=True)
        done = progress.fraction

    return report
