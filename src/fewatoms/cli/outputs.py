"""What a command may write, and what it says of a model that it wrote."""

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from fewatoms.errors import FileError


def check_apart(outputs: Sequence[Path], others: Sequence[Path]) -> None:
    for path, other in product(outputs, others):
        both_exist = os.path.exists(path) and os.path.exists(other)  # noqa: PTH110  (never raises)
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise FileError(f"{path} is also an input or another output: choose another name")


def check_outputs(outputs: Sequence[Path | None], others: Sequence[Path], force: bool) -> None:
    """Refuse, before any work, outputs that would replace a file in use or an unasked one."""
    taken = list(others)
    for path in filter(None, outputs):
        check_apart([path], taken)
        if os.path.lexists(path) and not force:
            raise FileError(f"{path} exists: use --force to replace it")
        taken.append(path)


def how_to_use(model: Path) -> str:
    return f"Use it with: fewatoms denoise FILE --model {model}"
