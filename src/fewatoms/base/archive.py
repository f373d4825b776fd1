"""The versioned .npz files that hold denoisers, dictionaries and noise models. No pickles."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from fewatoms.base.atomic import staged
from fewatoms.errors import FewatomsError, FileError

FORMAT_VERSION = 1
MAX_BYTES = 2**31

PathLike = str | os.PathLike[str]


def save_arrays(path: PathLike, kind: str, arrays: Mapping[str, Any]) -> None:
    with staged([Path(path)]) as (temporary,), temporary.open("wb") as file:
        np.savez(
            file, allow_pickle=False, format_kind=kind, format_version=FORMAT_VERSION, **arrays
        )


@contextmanager
def loaded_arrays(path: PathLike, kind: str) -> Iterator[dict[str, np.ndarray]]:
    """The file's arrays. Build from them inside the block, where a failure names the file."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise FileError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        found = str(arrays.pop("format_kind", "set of arrays from another program"))
        if found != kind:
            raise FileError(f"it holds a {found}")
        if (version := int(arrays.pop("format_version"))) > FORMAT_VERSION:
            raise FileError(f"its format, version {version}, needs a newer fewatoms")
        if not all(np.isfinite(a).all() for a in arrays.values() if a.dtype.kind == "f"):
            raise FileError("it is damaged (some values are not finite)")
        yield arrays
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        elif isinstance(error, FewatomsError):
            cause = str(error)
        else:
            cause = f"it is damaged or not an .npz file ({type(error).__name__}: {error})"
        raise FileError(f"cannot load a {kind} from {path}: {cause}") from error


def load_arrays(path: PathLike, kind: str) -> dict[str, np.ndarray]:
    with loaded_arrays(path, kind) as arrays:
        return arrays


def nested(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One part's arrays, named so that they can share a file with others."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnested(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def settings_to_arrays(settings: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Arrays as they are, and every other value in one JSON text."""
    arrays = {name: value for name, value in settings.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in settings.items() if name not in arrays}
    return arrays | {"settings": np.array(json.dumps(plain, default=np.generic.item))}


def settings_from_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    plain = json.loads(str(arrays["settings"]))
    return {name: tuple(v) if isinstance(v, list) else v for name, v in plain.items()} | {
        name: array for name, array in arrays.items() if name != "settings" and "." not in name
    }
