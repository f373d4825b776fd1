import os
import re
import shlex
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

NAME = (
    "a&lt; $found 'b' é.png" if os.name == "nt" else "<img src=x onerror=\"alert('$found')\"> é.png"
)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def page(run):
    Path("noisy.png").rename(NAME)
    run("denoise", NAME, "-o", "out.png", "--method", "ksvd", "--atoms", 32, "--report", "r.html")
    return Path("r.html").read_text("utf-8")


def test_the_page_stands_alone_and_keeps_names_as_text(page):
    assert NAME not in page
    assert unescape(re.search("<h1>(.*)</h1>", page)[1]) == NAME
    sources = re.findall(r'<img [^>]*src="(.{10})', page)
    assert sources == ["data:image"] * 8


def test_its_command_repeats_the_run(page, run):
    first = Path("out.png").read_bytes()
    Path("out.png").write_bytes(b"")
    run(*shlex.split(unescape(re.search('"command">(.*)</pre>', page)[1]))[1:])
    assert Path("out.png").read_bytes() == first


def test_a_stack_with_holes_and_an_image_without_noise(run):
    stack = np.random.default_rng(0).normal(50, 3, (3, 2, 40, 40))
    stack[..., :9] = np.nan
    for name, array in {"stack": stack, "flat": np.zeros((3, 2, 9, 9))}.items():
        np.save(f"{name}.npy", array)
        run("denoise", f"{name}.npy", "--axes", "TCYX", "--report", f"{name}.html")
    assert [Path(f"{n}.html").read_text("utf-8").count("<figure>") for n in ("stack", "flat")] == [
        4,
        0,
    ]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_slider_and_zoom_work_in_a_browser(page, tmp_path):
    def screenshot(**values):
        script = "".join(
            f"e = document.getElementById('{name}'); e.value = {value};"
            "e.dispatchEvent(new Event('input'));"
            for name, value in values.items()
        )
        Path("moved.html").write_text(f"{page}<script>{script}</script>", "utf-8")
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--disable-background-networking",
            "--disable-component-update",
            "--window-size=1200,900",
            "--screenshot=shot.png",
            "--user-data-dir=profile",
        ]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        subprocess.run(
            [CHROMIUM, *flags, (tmp_path / "moved.html").as_uri()], check=True, timeout=120
        )
        return np.asarray(Image.open("shot.png").convert("L"), float)[250:550, 60:540]

    def roughness(shot):
        return abs(np.diff(shot)).mean()

    before = roughness(screenshot(split=100))
    assert roughness(screenshot(split=0)) < before / 3
    assert 0 < roughness(screenshot(split=100, zoom=4)) < before / 3
