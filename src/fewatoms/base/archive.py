"""The versioned .npz files that hold denoisers, dictionaries and noise models. No pickles."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from fewatoms.base.atomic import staged
from fewatoms.errors import FewatomsError, FileError

MAX_BYTES = 2**31

PathLike = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


def _with_keeps_mean(arrays: Arrays) -> Arrays:
    """Speckle always had its bias undone. The settings that version 2 adds take their defaults."""
    laws = (name.removesuffix("looks") for name in arrays if name.endswith("transform.looks"))
    return {f"{law}keeps_mean": np.array(False) for law in laws} | arrays


def _for_any_job(arrays: Arrays) -> Arrays:
    """The settings and the shipped weights that its fingerprint was taken of have changed."""
    return arrays | {"job": np.array("")}


_MIGRATIONS: dict[str, list[Callable[[Arrays], Arrays]]] = {
    "denoiser": [_with_keeps_mean],
    "noise model": [_with_keeps_mean],
    "training checkpoint": [_for_any_job],
}
"""For each kind of file whose format has changed: from version 1 to 2, from 2 to 3, and so on."""


def _version(kind: str) -> int:
    return 1 + len(_MIGRATIONS.get(kind, ()))


def save_arrays(path: PathLike, kind: str, arrays: Mapping[str, Any]) -> None:
    with staged([Path(path)]) as (temporary,), temporary.open("wb") as file:
        np.savez(
            file, allow_pickle=False, format_kind=kind, format_version=_version(kind), **arrays
        )


@contextmanager
def loaded_arrays(path: PathLike, kind: str) -> Iterator[Arrays]:
    """The file's arrays, in today's format. Build from them inside the block, where a failure
    names the file."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise FileError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        found = str(arrays.pop("format_kind", "set of arrays from another program"))
        if found != kind:
            raise FileError(f"it holds a {found}")
        if (version := int(arrays.pop("format_version"))) > _version(kind):
            raise FileError(f"its format, version {version}, needs a newer fewatoms")
        if not all(np.isfinite(a).all() for a in arrays.values() if a.dtype.kind == "f"):
            raise FileError("it is damaged (some values are not finite)")
        for migrate in _MIGRATIONS.get(kind, [])[version - 1 :]:
            arrays = migrate(arrays)
        yield arrays
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        elif isinstance(error, FewatomsError):
            cause = str(error)
        else:
            cause = f"it is damaged or not an .npz file ({type(error).__name__}: {error})"
        raise FileError(f"cannot load a {kind} from {path}: {cause}") from error


def load_arrays(path: PathLike, kind: str) -> Arrays:
    with loaded_arrays(path, kind) as arrays:
        return arrays


def nested(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """One part's arrays, named so that they can share a file with others."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnested(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def settings_to_arrays(settings: Mapping[str, Any]) -> Arrays:
    """Arrays as they are, and every other value in one JSON text."""
    arrays = {name: value for name, value in settings.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in settings.items() if name not in arrays}
    return arrays | {"settings": np.array(json.dumps(plain, default=np.generic.item))}


def settings_from_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    plain = json.loads(str(arrays["settings"]))
    return {name: tuple(v) if isinstance(v, list) else v for name, v in plain.items()} | {
        name: array for name, array in arrays.items() if name != "settings" and "." not in name
    }
