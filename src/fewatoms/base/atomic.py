"""Writing files so that a final name holds a whole result, or none."""

import hashlib
import os
import secrets
import shutil
import stat
import sys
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
def staged(targets: Sequence[Path], sources: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Hidden paths to write to, which become `targets` if the block ends without an error.

    Each has its target's suffix, and may be made a file or a folder. Whatever is written beside
    one, such as a sidecar, moves with it. What a killed run left for these targets is removed.
    Whoever may not read all of `sources`, or a file that is replaced, may not read the results.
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
        replaced = [target for target in targets if target.exists()]
        statuses = [path.stat() for path in (*sources, *replaced)]
        for folder in folders.values():
            for written in folder.glob(".*"):
                _restrict(written, statuses)
        for target in replaced:
            for ending in SIDECARS:  # they describe the old file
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


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Wait until no other run is writing this target, and keep the others waiting.

    Where the system has no locks, nobody waits, and `staged` lets the later run take over.
    """
    if sys.platform == "win32":
        yield
        return
    path = _hidden(target, "lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = _acquire(path)
    except OSError as error:
        raise FileError(f"{target} was not written: {error.strerror or error}") from error
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _acquire(path: Path) -> int:
    import fcntl

    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
        with suppress(OSError):  # as on some network drives
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with suppress(FileNotFoundError):  # the run before this one removes the file
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def _restrict(path: Path, sources: Sequence[os.stat_result]) -> None:
    own = path.stat()
    mode = stat.S_IMODE(own.st_mode)
    for source in sources:
        if not source.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
            if not (source.st_mode & stat.S_IRGRP and source.st_gid == own.st_gid):
                mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(own.st_mode):
        path.chmod(mode)


def _hidden(target: Path, suffix: str) -> Path:
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    return target.parent / f".fewatoms-{digest}.{suffix}"


def _staging_folder(target: Path) -> Path:
    """A folder of this run's own, inside one that a later run finds without a search."""
    return _hidden(target, "partial") / secrets.token_hex(4)


def _open(folder: Path) -> None:
    for earlier in folder.parent.glob("*"):
        # The claim goes first, so that a run that is still alive never publishes what is left.
        (earlier / "claim").unlink(missing_ok=True)
        shutil.rmtree(earlier, ignore_errors=True)
    folder.mkdir(0o700, parents=True)
    (folder / "claim").touch()


def _publish(temporary: Path) -> None:
    final = temporary.parents[2] / temporary.name.removeprefix(".")
    if temporary.is_dir() and is_store(final):  # a rename cannot replace a folder
        final.rename(temporary.with_name("replaced"))
    temporary.replace(final)
