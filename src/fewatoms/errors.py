"""Errors that a user can act on. The command line prints them as one line."""

import re
from importlib import import_module
from typing import Any


class FewatomsError(Exception):
    """The base of every error that fewatoms raises on purpose."""


class InputError(FewatomsError, ValueError):
    """An argument or a setting is not usable."""


class FileError(FewatomsError):
    """A file cannot be read or written."""


class NotAnImageError(FileError):
    """A sound file that holds nothing to denoise. A batch skips it with a line."""


class DeviceError(FewatomsError):
    """The GPU that was asked for is not there, or is full."""


class MissingExtraError(FewatomsError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or give the command that installs its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}: run pip install {_packages(extra)} (the {extra} extra)"
        ) from error


def _packages(extra: str) -> str:
    """Named one by one, so the command works in any folder, however fewatoms was installed."""
    from importlib.metadata import requires

    pattern = rf"(.+?);( *(.+) and)? extra == .{extra}."
    found = filter(None, (re.fullmatch(pattern, line) for line in requires("fewatoms") or ()))
    return " ".join(f'"{each[1]}; {each[3]}"' if each[3] else f'"{each[1]}"' for each in found)
