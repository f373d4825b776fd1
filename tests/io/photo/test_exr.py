import struct

import numpy as np
import OpenEXR
import pytest

import fewatoms as fa
from fewatoms.errors import FileError
from tests.io.pictures import first_image, noise, rewrite


def channels(names, dtype="f2"):
    return {name: noise((32, 40), dtype, seed) for seed, name in enumerate(names.split())}


def saved(path, *parts):
    """A part is a name, a header and channels."""
    OpenEXR.File([OpenEXR.Part(dict(h), dict(c), name) for name, h, c in parts]).write(str(path))
    return path


def halved(source):
    target, document = rewrite(source, lambda pixels: pixels / 2)
    old, new = (OpenEXR.File(str(path), separate_channels=True) for path in (source, target))
    changed = []
    for before, after in zip(old.parts, new.parts, strict=True):
        assert before.channels.keys() == after.channels.keys() and before.name() == after.name()
        for name, channel in after.channels.items():
            was = before.channels[name].pixels
            assert channel.pixels.dtype == was.dtype
            if not np.array_equal(channel.pixels, was):
                assert np.array_equal(channel.pixels, was / 2)
                changed.append(name)
    return set(changed), new, document


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_light_is_denoised_and_data_is_not(tmp_path, dtype):
    light = "R G B View.Diffuse.R View.Diffuse.G View.Diffuse.B AO.Y S0.550nm"
    data = "A Z View.Diffuse.A N.X N.Y N.Z View.Normal.R uObject00.R uObject00.G View.Depth.V"
    data += " variance.R"
    header = {"owner": "someone", "cryptomatte/1f/name": "uObject"}
    header |= {"compression": OpenEXR.PIZ_COMPRESSION, "pixelAspectRatio": 2.0}
    every = channels(f"{light} {data}", dtype) | channels("count", "u4")
    changed, new, document = halved(saved(tmp_path / "a.exr", ("", header, every)))
    assert changed == set(light.split()) and not document.notes
    assert header.items() <= {k: v for k, v in new.header().items() if k in header}.items()


def test_parts_tiles_and_windows_are_kept(tmp_path):
    tiles = OpenEXR.TileDescription()
    tiles.xSize = tiles.ySize = 16
    windows = {"dataWindow": ((-5, 3), (34, 34)), "displayWindow": ((0, 0), (99, 99))}
    tiled = windows | {"type": OpenEXR.tiledimage, "tiles": tiles}
    parts = ("beauty", tiled, channels("R G B")), ("position", windows, channels("red green blue"))
    changed, new, _ = halved(saved(tmp_path / "a.exr", *parts))
    assert changed == {*"RGB"} and new.header()["tiles"].xSize == 16
    assert new.header(1)["dataWindow"][0].tolist() == [-5, 3]


@pytest.mark.parametrize("name", ["B44", "DWAA", "PXR24"])
def test_lossy_compression_does_not_touch_alpha_again(tmp_path, name):
    header = {"compression": getattr(OpenEXR, f"{name}_COMPRESSION")}
    changed, _, document = halved(saved(tmp_path / "a.exr", ("", header, channels("R G B A"))))
    assert changed == {*"RGB"} and "ZIP" in document.notes[0]


def test_values_above_1_are_kept_and_empty_pixels_stay_empty(tmp_path):
    colour = np.random.default_rng(0).normal(40, 2, (3, 48, 48)).astype(np.float16)
    alpha = np.ones((48, 48), np.float16)
    colour[:, :5], alpha[:5] = 0, 0
    source = saved(tmp_path / "a.exr", ("", {}, dict(zip("RGBA", [*colour, alpha], strict=True))))
    fa.denoise_file(source, tmp_path / "b.exr")
    result = OpenEXR.File(str(tmp_path / "b.exr")).channels()["RGBA"].pixels.astype(float)
    assert not result[:5].any() and abs(result[5:, :, :3] - 40).mean() < 0.6


def test_damage_and_an_overstated_size_get_one_line(tmp_path, capfd):
    source = saved(tmp_path / "a.exr", ("", {}, channels("R G B")))
    data = source.read_bytes()
    window = struct.pack("<4i", 0, 0, 39, 31), struct.pack("<4i", 0, 0, 10**6, 10**3)
    for bad, cause in (
        (data[:2000] + bytes(512) + data[2512:], "damaged"),
        (data.replace(*window), "limit"),
    ):
        source.write_bytes(bad)
        with pytest.raises(FileError, match=cause):
            first_image(source)
    assert capfd.readouterr() == ("", "")
