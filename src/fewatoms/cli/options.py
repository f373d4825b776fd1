"""The options that several commands share, and the `Denoiser` that they describe."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewatoms.base.choices import (
    IMPULSES,
    KSVD_CODERS,
    METHOD_NAMES,
    NOISE_KINDS,
    SPECKLE_SCALES,
    STARTS,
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
    if not re.fullmatch(r"( *\d+ *,){3} *\d+ *", text):
        raise click.BadParameter("give four whole numbers: x,y,width,height")
    return tuple(map(int, text.split(",")))


def band_list(text: str) -> tuple[int, ...]:
    """Such as 1,3-5."""
    parts = text.split(",") if re.fullmatch(r"\d+([-,] *\d+)*", text) else []
    spans = [[int(end) for end in part.split("-")] for part in parts]
    if not spans or not all(1 <= span[0] <= span[-1] <= 65535 for span in spans):
        raise click.BadParameter("bands count from 1, as in 1,3-5")
    return tuple(sorted({band for span in spans for band in range(span[0], span[-1] + 1)}))


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


force_option = click.option("-f", "--force", is_flag=True, help="Replace outputs that exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
axes_option = click.option(
    "--axes", metavar="LETTERS", help="Override the file's axes, as in TZCYX."
)
device_option = click.option("--device", metavar="cpu|cuda[:N]", help="By default, the CPU.")
threads_option = click.option("--threads", type=_COUNT, help="By default, every core.")

noise_options = _together(
    click.option(
        "--noise",
        metavar="KIND|FILE",
        help=f"One of {', '.join(NOISE_KINDS)}, or a model saved by inspect.",
    ),
    click.option("--sigma", type=_AMOUNT, help="The noise's size, in the file's physical units."),
    click.option(
        "--flat", type=region, metavar="X,Y,W,H", help="Measure the noise in this flat region."
    ),
    click.option("--looks", type=_AMOUNT, help="The looks of speckle, if known."),
    click.option(
        "--speckle-scale", type=click.Choice(SPECKLE_SCALES), help="What radar pixels hold."
    ),
    click.option(
        "--impulses", type=click.Choice(IMPULSES), help="Which outlying pixels to repair."
    ),
)

method_options = _together(
    click.option("--method", type=click.Choice(METHOD_NAMES), help="By default, unrolled."),
    click.option("--fast", is_flag=True, help="Several times quicker, and a little less clean."),
    click.option("--model", type=PATH, help="A denoiser saved by learn, tune or train."),
    click.option("--strength", type=_AMOUNT, help="Above 1 smooths more; 0 changes nothing."),
    click.option("--chroma-strength", type=_AMOUNT, help="A further factor for colour noise."),
    click.option(
        "--keep-faint/--no-keep-faint",
        default=None,
        help="Restore faint features. On by default for scientific files.",
    ),
    click.option("--patch-size", type=_COUNT, help="ksvd: the side of a patch."),
    click.option("--stride", type=_COUNT, help="ksvd: the step between patches."),
    click.option("--atoms", "n_atoms", type=_ATOMS, help="ksvd: the size of the dictionary."),
    click.option(
        "--iterations", "n_iter", type=click.IntRange(min=0), help="ksvd: rounds of learning."
    ),
    click.option("--tol", type=_AMOUNT, help="ksvd: stop learning at this residual, in sigmas."),
    click.option(
        "--sparsity", "n_nonzero", type=_COUNT, help="ksvd: a fixed count of atoms a patch."
    ),
    click.option("--gain", type=_AMOUNT, help="ksvd: a patch's error bound, in sigmas."),
    click.option(
        "--init", metavar="START|FILE", help=f"ksvd: {', '.join(STARTS)}, or saved atoms."
    ),
    click.option("--update", type=click.Choice(UPDATES), help="ksvd: the atom update."),
    click.option("--coder", type=click.Choice(KSVD_CODERS), help="ksvd: the coder."),
)


def denoiser_from(model: Path | None = None, fast: bool = False, **flags: Any) -> "Denoiser":
    """The saved model or the defaults, changed by the flags that were given."""
    from fewatoms.denoising.denoiser import Denoiser
    from fewatoms.methods.ksvd import KSVD
    from fewatoms.methods.unrolled import Unrolled
    from fewatoms.noise import NoiseModel

    given = {name: value for name, value in flags.items() if value is not None}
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
        if ksvd or fast:
            given["method"] = KSVD(**ksvd) if ksvd else Unrolled(fast=True)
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
