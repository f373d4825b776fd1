"""The examples of today's docs and of earlier releases' work, and links lead somewhere."""

import inspect
import re
import shlex
from dataclasses import fields
from pathlib import Path

import click
import pytest

import fewatoms as fa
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


def test_every_setting_and_option_is_described():
    pages = TEXTS["settings.md"] + TEXTS["command-line.md"]
    options = main.get_command(click.Context(main), "denoise").params
    flags = [max(each.opts, key=len) for each in options if each.name not in ("inputs", "output")]
    keywords = list(inspect.signature(fa.denoise_file).parameters)[2:]
    names = [*flags, *keywords, *(field.name for field in fields(fa.Denoiser))]
    assert not [name for name in names if not re.search(rf"[`\[]{name}[` ]", pages)]


def test_the_benchmark_tables_that_are_named_exist():
    sources = {path: path.read_text("utf-8") for path in ROOT.glob("benchmarks/**/[a-z]*.py")}
    modules = {path.stem: text for path, text in sources.items() if "\nTABLES = " in text}
    prose = "\n".join(PYTHON.sub("", page.read_text("utf-8")) for page in PAGES)
    named = set(re.findall(rf"`({'|'.join(modules)})\.(\w+)`", prose))
    named -= {("noise", name) for name in dir(fa.NoiseModel)}
    assert len(named) > 20
    assert not [each for each in named if f"\ndef {each[1]}(data" not in modules[each[0]]]
