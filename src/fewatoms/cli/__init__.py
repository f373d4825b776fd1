"""The command line. Commands import the library only when they run, so that help is instant."""

import os
from importlib import import_module
from typing import Any

import click

from fewatoms.cli.console import say
from fewatoms.errors import FewatomsError

COMMANDS = ["denoise", "merge", "demo", "inspect", "compare", "learn", "tune", "train"]
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and os.path.lexists(args[0]):
            ctx.fail(f"a command comes first, as in: fewatoms denoise {args[0]!r}")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)  # a report quotes them
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FewatomsError as error:
            say(f"fewatoms: {error}", problem=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            say("fewatoms: interrupted", problem=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fewatoms")
def main() -> None:
    """Remove the noise from images, and get them back in their own format.

    Start with: fewatoms denoise noisy.png
    """
