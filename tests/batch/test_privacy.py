"""A result shows nothing to anyone that its source did not."""

import io
import os
import struct
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import fewatoms as fa
from fewatoms.cli import main
from tests.scenes import noisy_bytes


@pytest.fixture(autouse=True)
def in_a_folder_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    Path("in").mkdir()
    Image.fromarray(noisy_bytes(48, 48)).save("in/a.png")
    yield
    os.umask(before)


def mode(name):
    return Path(name).stat().st_mode & 0o777


def denoise(*arguments):
    result = CliRunner().invoke(main, ["denoise", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("given, wanted", [(0o600, 0o600), (0o440, 0o640), (0o777, 0o644)])
def test_every_output_is_as_private_as_the_source(given, wanted):
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    Path("in/a.png").chmod(given)
    denoise("in/a.png", "-o", "b.png", "--residual", "b.npy", "--report", "b.html")
    denoise("in/a.png", "-o", "c.png", "--crop", "0,0,8,8")
    assert {mode(name) for name in ("b.png", "b.pgw", "b.npy", "b.html", "c.png")} == {wanted}


def test_a_private_folder_and_a_replaced_private_file_count_too():
    fa.denoise_file("in", "out")
    assert mode("out/a.png") == 0o644
    Path("out/a.png").chmod(0o600)
    fa.denoise_file("in", "out", force=True)
    Path("in").chmod(0o700)
    fa.denoise_file("in", "other")
    assert mode("out/a.png") == mode("other/a.png") == 0o600


@pytest.mark.parametrize("target", ["b.png", "b.jpg", "b.webp", "b.tif"])
def test_a_crop_holds_no_preview_of_the_whole(target):
    picture = Image.fromarray(noisy_bytes(48, 48))
    picture.save(file := io.BytesIO(), "JPEG")
    thumbnail = file.getvalue()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 274, 3, 1, 6, 26)
    exif += struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, len(thumbnail), 0)
    picture.save("a.jpg", exif=exif + thumbnail, xmp=b"<xmpGImg:image>preview</xmpGImg:image>")
    denoise("a.jpg", "-o", target, "--crop", "0,0,16,16")
    data = Path(target).read_bytes()
    assert thumbnail not in data and b"preview" not in data
    with Image.open(target) as crop:
        assert crop.getexif()[274] == 6
