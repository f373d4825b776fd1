"""The examples of today's docs and of earlier releases' work, and links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import pytest

from fewatoms.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}
for release in ROOT.glob("tests/saved/docs-*.md"):
    sections = re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", release.read_text("utf-8"), re.S | re.M)
    TEXTS |= {f"{release.stem}/{name}": text for name, text in sections}

PYTHON = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
SHELL = re.compile(r"^```(?:sh)?\n.*?^```", re.S | re.M)


def command_lines(text):
    blocks = "\n".join(SHELL.findall(PYTHON.sub("", text)))
    return re.findall(r"^fewatoms (.*)", blocks.replace("\\\n", ""), re.M)


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if PYTHON.search(text)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(PYTHON.findall(TEXTS[page])), page, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if command_lines(text)])
def test_command_lines_are_understood(page):
    for line in command_lines(TEXTS[page]):
        name, *arguments = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        assert any(command.make_context(name, arguments).params.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", TEXTS[page.name]):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
