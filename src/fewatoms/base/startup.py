"""Importing the library quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Hide what these imports create from the garbage collector, now and at exit.

    It is never freed, and searching it again and again would take a quarter of a short command.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
