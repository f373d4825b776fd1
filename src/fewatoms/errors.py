"""Errors that a user can act on. The command line prints them as one line."""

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
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}: run pip install '.[{extra}]' in the fewatoms source folder"
        ) from error
