"""Formats whose files may be packed whole with gzip."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from fewatoms.errors import FileError
from fewatoms.io import limits

_PIECE = 1 << 22


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def is_named_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if is_packed(path) else path.open("rb")


@contextmanager
def created(path: Path) -> Iterator[BufferedIOBase]:
    """Packed if its name says so."""
    with (
        path.open("wb") as plain,
        gzip.GzipFile("", "wb", 3, plain, mtime=0) if is_named_packed(path) else plain as file,
    ):
        yield file


def copy_as_named(source: Path, target: Path) -> None:
    if is_packed(source) == is_named_packed(target):
        shutil.copyfile(source, target)
        return
    with opened(source) as old, created(target) as new:
        shutil.copyfileobj(old, new, _PIECE)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A file that can be read in any order: this one, or a private temporary copy."""
    if not is_packed(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="fewatoms-") as folder:
        with gzip.open(path) as old, (plain := Path(folder) / "unpacked").open("wb") as new:
            while new.write(old.read(_PIECE)):
                if new.tell() > limits.MAX_BYTES:
                    raise FileError(
                        f"it unpacks to more than {limits.MAX_BYTES >> 30} GiB: unpack it first"
                    )
        yield plain


@contextmanager
def packed_afterwards(target: Path) -> Iterator[Path]:
    """A file that can be written in any order, and that becomes `target`."""
    if not is_named_packed(target):
        yield target
        return
    with tempfile.TemporaryDirectory(prefix="draft", dir=target.parent) as folder:
        yield (draft := Path(folder) / "unpacked")
        copy_as_named(draft, target)
