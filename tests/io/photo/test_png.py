import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image as Pillow
from PIL.PngImagePlugin import PngInfo

from tests.io.pictures import ICC, XMP, assert_has_exif, exif, first_image, noise, rewrite


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [(), (2,), (3,), (4,)])
def test_every_depth_and_colour_type_comes_back(tmp_path, dtype, samples):
    pixels = noise((9, 13, *samples), dtype)
    imagecodecs.imwrite(tmp_path / "a.png", pixels)
    target, document = rewrite(tmp_path / "a.png")
    assert np.array_equal(imagecodecs.imread(target), ~pixels)
    assert document.images[0].kept == {(2,): (1,), (4,): (3,)}.get(samples, ())


def test_metadata_is_kept(tmp_path):
    text = PngInfo()
    text.add_text("Author", "someone")
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    options = {"icc_profile": ICC, "exif": exif(), "dpi": (300, 200), "pnginfo": text}
    Pillow.fromarray(noise((8, 8, 3))).save(tmp_path / "a.png", **options)
    target, document = rewrite(tmp_path / "a.png")
    with Pillow.open(target) as new, Pillow.open(tmp_path / "a.png") as old:
        assert new.info == old.info
        assert_has_exif(new.getexif())
    assert document.notes == []


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_an_interlaced_file_of_few_bits_stays_so(tmp_path, bits):
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", 11, 9, bits, 0, 0, 0, 1)),
        (b"IDAT", zlib.compress(bytes(_interlaced_length(11, 9, bits)))),
        (b"IEND", b""),
    ]
    parts = (len(b).to_bytes(4) + n + b + zlib.crc32(n + b).to_bytes(4) for n, b in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    pixels = noise((9, 11), top=2**bits)
    target, document = rewrite(tmp_path / "a.png", lambda _: pixels)
    assert target.read_bytes()[:33] == (tmp_path / "a.png").read_bytes()[:33]
    assert np.array_equal(Pillow.open(target), pixels * (255 // (2**bits - 1)))
    assert document.images[0].limits == (None if bits == 8 else (0, 2**bits - 1))


def _interlaced_length(width, height, bits):
    passes = zip("0040201", "0402010", "8884422", "8844221", strict=True)
    sizes = [np.zeros((height, width))[int(y) :: int(d), int(x) :: int(a)] for y, x, d, a in passes]
    return sum(len(part) * (1 + -(-part.shape[1] * bits // 8)) for part in sizes)


def test_a_palette_is_expanded_with_its_transparency(tmp_path):
    image = Pillow.fromarray(noise((16, 16)))
    image.putpalette(noise(768, seed=1).tobytes())
    image.save(tmp_path / "a.png", transparency=bytes(range(100)))
    colours = np.asarray(Pillow.open(tmp_path / "a.png").convert("RGBA"))
    target, document = rewrite(tmp_path / "a.png")
    assert np.array_equal(Pillow.open(target), ~colours)
    assert document.notes == ["the palette is expanded to full colour"]


def test_a_class_map_passes_through(tmp_path):
    image = Pillow.fromarray(noise((16, 16), top=5))
    image.putpalette(noise(768).tobytes())
    image.save(tmp_path / "a.png")
    target, document = rewrite(tmp_path / "a.png")
    assert "class map" in document.images[0].unsuitable
    assert target.read_bytes() == (tmp_path / "a.png").read_bytes()


def test_no_visible_pixel_takes_the_transparent_colour(tmp_path):
    pixels = noise((8, 8, 3))
    pixels[:2] = 7
    Pillow.fromarray(pixels).save(tmp_path / "a.png", transparency=(7, 7, 7))
    target, document = rewrite(tmp_path / "a.png", lambda old: np.full_like(old, 7))
    visible = np.asarray(Pillow.open(target).convert("RGBA"))[..., 3:] > 0
    assert np.array_equal(visible, document.images[0].valid)
    assert visible[2:].all() and not visible[:2].any()


def test_what_is_fully_transparent_is_not_data(tmp_path):
    pixels = noise((8, 8, 4))
    pixels[:3, :, 3] = 0
    Pillow.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array_equal(first_image(tmp_path / "a.png").valid, pixels[..., 3:] > 0)


def test_every_frame_of_an_animation_is_written(tmp_path):
    frames = [noise((12, 10, 3), seed=seed) for seed in range(3)]
    first, *rest = map(Pillow.fromarray, frames)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, duration=[10, 20, 30])
    with Pillow.open(rewrite(tmp_path / "a.png")[0]) as new:
        for number, frame in enumerate(frames):
            new.seek(number)
            assert np.array_equal(new, ~frame)
            assert new.info["duration"] == 10 * (number + 1)


def test_unknown_chunks_are_copied_only_if_marked_safe(tmp_path):
    chunks = PngInfo()
    for name in b"prVs", b"prVU":
        chunks.add(name, b"private")
    chunks.add(b"gAMA", (45455).to_bytes(4))
    Pillow.fromarray(noise((9, 13))).save(tmp_path / "a.png", pnginfo=chunks)
    target, document = rewrite(tmp_path / "a.png")
    assert [name in target.read_bytes() for name in (b"prVs", b"gAMA", b"prVU")] == [1, 1, 0]
    assert "prVU" in document.notes[0]
