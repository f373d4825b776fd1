"""What the commands print: lines, a progress bar, and word that kernels are being compiled."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import click

from fewatoms.errors import FewatomsError


def say(line: str, *, problem: bool = False) -> None:
    """One line. What a terminal would act on, as it might in a file's name, is shown as text."""
    plain = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    # Naming the stream lets a live progress bar, which replaces it, keep the line above itself.
    stream = sys.stderr if problem else sys.stdout
    encoding = stream.encoding or "utf-8"  # in a pipe on Windows, one that lacks most letters
    click.echo(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in any error."""
    try:
        yield
    except FewatomsError as error:
        raise type(error)(f"{path}: {error}") from error


@cache
def announce_compiling() -> None:
    """From now on, explain the wait if a kernel is not in Numba's cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, event: Any) -> None:
            if not self.said:
                self.said = True
                cached = event.data["dispatcher"].stats.cache_path is not None
                unless = "" if cached else " if NUMBA_CACHE_DIR names a folder that can be written"
                say(f"Compiling for this processor; later runs skip this{unless}.", problem=True)

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@contextmanager
def progress_bar(label: str, total: float, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Gives a function that advances the bar. Only a terminal shows it."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)
