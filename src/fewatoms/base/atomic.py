"""Writing files so that a final name holds a whole result, or none."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fewatoms.errors import FileError

SIDECARS = (".aux.xml", ".ovr", ".msk")
"""What GDAL adds to a file's name to keep its metadata, overviews and mask beside it."""


def is_store(path: Path) -> bool:
    """Whether this is a folder that stands for one file: a Zarr array or group."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


@contextmanager
def staged(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Hidden paths to write to, which become `targets` if the block ends without an error.

    Each has its target's suffix, and may be made a file or a folder. Whatever is written beside
    one, such as a sidecar, moves with it. What a killed run left for these targets is removed.
    """
    folders: dict[Path, Path] = {}
    try:
        for target in targets:
            if target.exists() and not (target.is_file() or is_store(target)):
                raise FileError(f"{target} cannot be replaced: it is not an ordinary file")
            if target.parent not in folders:
                folders[target.parent] = _staging_folder(target)
                _open(folders[target.parent])
        temporaries = [folders[target.parent] / f".{target.name}" for target in targets]
        yield temporaries
        if not all((folder / "claim").exists() for folder in folders.values()):
            raise FileError(f"{targets[0]} was not written: another run took it over")
        for target in targets:
            for ending in SIDECARS:  # they describe the file that is about to be replaced
                if os.path.lexists(stale := target.with_name(target.name + ending)):
                    stale.unlink()
        for folder in folders.values():
            for sidecar in set(folder.glob(".*")) - set(temporaries):
                _publish(sidecar)
        for temporary in temporaries:
            _publish(temporary)
    except OSError as error:
        raise FileError(f"{targets[0]} was not written: {error.strerror or error}") from error
    finally:
        for folder in folders.values():
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()


def _staging_folder(target: Path) -> Path:
    """A folder of this run's own, inside one that a later run finds without a search."""
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    return target.parent / f".fewatoms-{digest}.partial" / secrets.token_hex(4)


def _open(folder: Path) -> None:
    for earlier in folder.parent.glob("*"):
        # The claim goes first, so that a run that is still alive never publishes what is left.
        (earlier / "claim").unlink(missing_ok=True)
        shutil.rmtree(earlier, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "claim").touch()


def _publish(temporary: Path) -> None:
    final = temporary.parents[2] / temporary.name.removeprefix(".")
    if temporary.is_dir() and is_store(final):  # a rename cannot replace a folder
        final.rename(temporary.with_name("replaced"))
    temporary.replace(final)
