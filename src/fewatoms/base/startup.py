"""Importing the library quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Hide what these imports create from the garbage collector, now and at exit.

    It is never freed, and searching it again and again would take a quarter of a short command.
    Later searches are rarer too, since compiling makes many objects that last.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
