"""The options that several commands share, and the `Denoiser` that they describe."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewatoms.base.choices import (
    FAINT,
    FRAMES,
    IMPULSES,
    KSVD_CODERS,
    METHOD_NAMES,
    NOISE_KINDS,
    SPECKLE_SCALES,
    STARTS,
    STRIPES,
    UPDATES,
)
from fewatoms.errors import FileError, InputError

if TYPE_CHECKING:
    from fewatoms.denoising.denoiser import Denoiser

PATH = click.Path(path_type=Path)
_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0)
_ATOMS = click.IntRange(1, 2**14)  # their Gram matrix takes 1 GiB
_KSVD_FIELDS = (
    "patch_size",
    "stride",
    "n_atoms",
    "n_iter",
    "tol",
    "n_nonzero",
    "gain",
    "init",
    "update",
    "coder",
)


def region(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(\s*\d+\s*,){3}\s*\d+\s*", text):
        raise click.BadParameter("give four whole numbers: x,y,width,height")
    return tuple(map(int, text.split(",")))


def band_list(text: str) -> tuple[int, ...]:
    """Such as 1,3-5."""
    items = [
        re.fullmatch(r"\s*(\d{1,9})\s*(?:[-\u2013]\s*(\d{1,9})\s*)?", item)
        for item in text.split(",")
    ]
    spans = [[int(end) for end in item.groups() if end] for item in items if item]
    if not all(items) or not all(1 <= span[0] <= span[-1] <= 65535 for span in spans):
        raise click.BadParameter("bands count from 1, as in 1,3-5")
    return tuple(sorted({band for span in spans for band in range(span[0], span[-1] + 1)}))


class _Option(click.Option):
    def __init__(self, *arguments: Any, heading: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.heading = heading


class Command(click.Command):
    """Its help lists the options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Other"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def _under(heading: str) -> Callable[..., Any]:
    """`click.option`, for the options under one heading."""
    return partial(click.option, cls=_Option, heading=heading)


output, image, workers = _under("Output"), _under("Image"), _under("Workers")
_noise, _method = _under("Noise (estimated, unless given)"), _under("Method")
_ksvd = _under("K-SVD (any of these selects it)")


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


force_option = output("-f", "--force", is_flag=True, help="Replace outputs that exist.")
quality_option = output(
    "--quality",
    type=click.IntRange(1, 100),
    help="Of JPEG, WebP and HEIC. By default it follows the source.",
)
json_option = output("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
axes_option = image("--axes", metavar="LETTERS", help="Override the file's axes, as in TZCYX.")
frames_option = image(
    "--frames",
    type=click.Choice(FRAMES),
    help="Mix the frames of a series. By default, as far as they are alike.",
)
device_option = workers("--device", metavar="cpu|cuda[:N]", help="By default, the CPU.")
threads_option = workers("--threads", type=_COUNT, help="By default, every core.")

noise_options = _together(
    _noise(
        "--noise",
        metavar="KIND|FILE",
        help=f"One of {', '.join(NOISE_KINDS)}, or a model saved by inspect.",
    ),
    _noise("--sigma", type=_AMOUNT, help="The noise's size, in the file's physical units."),
    _noise("--flat", type=region, metavar="X,Y,W,H", help="Measure the noise in this flat region."),
    _noise("--looks", type=_AMOUNT, help="The looks of speckle, if known."),
    _noise("--speckle-scale", type=click.Choice(SPECKLE_SCALES), help="What radar pixels hold."),
    _noise(
        "--impulses",
        type=click.Choice(IMPULSES),
        help="Which outlying pixels to repair. In scientific files, auto keeps isolated ones.",
    ),
    _noise("--stripes", type=click.Choice(STRIPES), help="Remove stripes, and fixed patterns."),
)

method_options = _together(
    _method("--method", type=click.Choice(METHOD_NAMES), help="By default, unrolled."),
    _method("--fast", is_flag=True, help="Several times quicker, and a little less clean."),
    _method("--model", type=PATH, help="A denoiser saved by learn, tune or train."),
    _method("--strength", type=_AMOUNT, help="Above 1 smooths more; 0 changes nothing."),
    _method("--chroma-strength", type=_AMOUNT, help="A further factor for colour noise."),
    _method(
        "--keep-faint/--no-keep-faint",
        default=None,
        help="Restore faint features. On by default for scientific files.",
    ),
    _method("--faint", type=click.Choice(FAINT), help="Which to restore. By default, by the file."),
    _ksvd("--patch-size", type=_COUNT, help="The side of a patch."),
    _ksvd("--stride", type=_COUNT, help="The step between patches."),
    _ksvd("--atoms", "n_atoms", type=_ATOMS, help="The size of the dictionary."),
    _ksvd("--iterations", "n_iter", type=click.IntRange(min=0), help="Rounds of learning."),
    _ksvd("--tol", type=_AMOUNT, help="Stop learning at this residual, in sigmas."),
    _ksvd("--sparsity", "n_nonzero", type=_COUNT, help="A fixed count of atoms a patch."),
    _ksvd("--gain", type=_AMOUNT, help="A patch's error bound, in sigmas."),
    _ksvd("--init", metavar="START|FILE", help=f"One of {', '.join(STARTS)}, or saved atoms."),
    _ksvd("--update", type=click.Choice(UPDATES), help="The atom update."),
    _ksvd("--coder", type=click.Choice(KSVD_CODERS), help="The coder."),
)


def denoiser_from(model: Path | None = None, fast: bool = False, **flags: Any) -> "Denoiser":
    """The saved model or the defaults, changed by the flags that were given."""
    from fewatoms.denoising.denoiser import Denoiser
    from fewatoms.methods.unrolled import Unrolled
    from fewatoms.noise import NoiseModel

    given = {name: value for name, value in flags.items() if value is not None}
    if faint := given.pop("faint", None):
        if given.get("keep_faint") is False:
            raise click.UsageError("give --faint or --no-keep-faint, not both")
        given["keep_faint"] = faint
    ksvd = {name: given.pop(name) for name in _KSVD_FIELDS if name in given}
    if model and (ksvd or fast or "method" in given):
        raise click.UsageError("--model sets the method and its settings")
    if fast and (ksvd or given.get("method") == "ksvd"):
        raise click.UsageError(
            "--fast is for the unrolled method; to speed ksvd up, use --stride 2"
        )
    if ksvd and given.get("method") == "unrolled":
        raise click.UsageError("--method unrolled takes none of the settings of ksvd")
    if given.get("noise", "auto") not in NOISE_KINDS:
        given["noise"] = NoiseModel.load(_named_file("--noise", given["noise"], NOISE_KINDS))
    if ksvd.get("init", "dct") not in STARTS:
        ksvd["init"] = _saved_start(_named_file("--init", ksvd["init"], STARTS))
    base = Denoiser.load(model) if model else Denoiser()
    try:
        if ksvd:
            from fewatoms.methods.ksvd import KSVD

            given["method"] = KSVD(**ksvd)
        elif fast:
            given["method"] = Unrolled(fast=True)
        return replace(base, **given)
    except InputError as error:
        raise click.UsageError(str(error)) from error


def _named_file(option: str, text: str, names: Sequence[str]) -> Path:
    if not Path(text).is_file():
        raise click.UsageError(f"{option} takes a file or one of {', '.join(names)}, not {text!r}")
    return Path(text)


def _saved_start(path: Path) -> Any:
    from fewatoms.coding import LearnedDictionary
    from fewatoms.denoising.denoiser import Denoiser
    from fewatoms.methods.ksvd import KSVD

    with suppress(FileError):
        return LearnedDictionary.load(path).atoms
    method = Denoiser.load(path).method
    if not isinstance(method, KSVD) or method.patch_shape is None:
        raise FileError(f"{path} holds no atoms: make a file that does with fewatoms learn")
    return method


def files_in(flags: Mapping[str, Any]) -> list[Path]:
    """The saved models that these flags read."""
    named = (flags.get(name) for name in ("model", "noise", "init"))
    return [Path(each) for each in named if each and each not in (*NOISE_KINDS, *STARTS)]
