"""Files whose structure is slightly wrong. `fuzz.py` found each kind."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image as Pillow

from fewatoms.errors import FileError
from fewatoms.image import read_all
from tests.io.pictures import (
    ISO,
    MAKE,
    darker,
    error,
    exif,
    first_image,
    noise,
    rewrite,
    scene,
)


def png_with(path, picture, **changes):
    """Each chunk that is named gets this body, or is left out for None."""
    picture.save(file := io.BytesIO(), "PNG")
    data, chunks, start = file.getvalue(), {}, 8
    while start < len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        chunks[name.decode()], start = data[start + 8 : start + 8 + length], start + 12 + length
    chunks |= changes
    names = sorted(chunks, key=lambda name: {"IDAT": 1, "IEND": 2}.get(name, 0))
    whole = [name.encode() + chunks[name] for name in names if chunks[name] is not None]
    parts = [(len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in whole]
    path.write_bytes(data[:8] + b"".join(parts))
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"IDAT": None}, "no PNG image data"),
        ({"IHDR": None}, "a header is not valid"),
        ({"IHDR": bytes(5)}, "a header is not valid"),
    ],
)
def test_a_png_without_its_necessary_chunks_is_refused(tmp_path, changes, cause):
    with pytest.raises(FileError, match=cause):
        first_image(png_with(tmp_path / "a.png", Pillow.fromarray(scene()), **changes))


@pytest.mark.parametrize("background", [b"", b"\xff"])
def test_a_background_outside_the_palette_does_no_harm(tmp_path, background):
    picture = Pillow.fromarray(scene()).quantize(40)
    target, _ = rewrite(png_with(tmp_path / "a.png", picture, bKGD=background))
    assert np.array_equal(Pillow.open(target), ~np.asarray(picture.convert("RGB")))


@pytest.mark.parametrize("damage", ["pointer", "count", "header"])
def test_damaged_exif_goes_into_a_tiff_as_far_as_it_can_be_read(tmp_path, damage):
    block = bytearray(exif()[6:])
    gps = block.index(b"\x88\x25\0\4")
    place = {"pointer": gps + 8, "count": gps + 4, "header": 4}[damage]
    block[place : place + 4] = (5000 if damage != "count" else 2).to_bytes(4)
    source = png_with(tmp_path / "a.png", Pillow.fromarray(scene()), eXIf=bytes(block))
    target, document = rewrite(source, name="b.tif")
    with Pillow.open(target) as new:
        tags = new.getexif()
        if damage == "header":
            assert MAKE not in tags and "EXIF (damaged)" in document.notes[0]
        else:
            assert (tags[MAKE], tags.get_ifd(34665)[ISO]) == ("A camera", 3200)


def test_an_absurd_resolution_is_left_out(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", scene(), resolution=(2**31, 1), resolutionunit="inch")
    assert "dpi" not in Pillow.open(rewrite(tmp_path / "a.tif", name="b.png")[0]).info


@pytest.mark.parametrize(
    ("offset", "value"), [(4, 31), (4, 5000), (8, 200), ("size", 2**32 - 1), ("offset", 2**32 - 1)]
)
def test_a_wrong_index_of_pictures_does_not_stop_a_jpeg(tmp_path, offset, value):
    first, second = Pillow.fromarray(scene()), Pillow.fromarray(scene(32))
    first.save(path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second], quality=50)
    data = bytearray(path.read_bytes())
    entry = data.index(b"\x02\xb0\x07\0")
    table = data.index(b"MPF\0") + 4 + struct.unpack_from("<I", data, entry + 8)[0]
    place = {"size": table + 4, "offset": table + 24}.get(offset) or entry + offset
    struct.pack_into("<I", data, place, value)
    path.write_bytes(data)
    target, _ = rewrite(path, darker)
    assert error(first_image(target).pixels, darker(scene())) < 2


@pytest.mark.parametrize("fault", ["overlap", "no counts"])
def test_new_pixels_never_go_over_a_tiffs_directory(tmp_path, fault):
    path, pixels = tmp_path / "a.tif", noise((40, 56), top=4)
    Pillow.fromarray(pixels).save(path, compression="tiff_lzw")  # the directory comes last
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages[0].tags["StripByteCounts"]
        if fault == "overlap":
            counts.overwrite(counts.value[0] + 60)
        else:
            file.filehandle.seek(counts.offset)
            file.filehandle.write(b"\x50\xfd")
    if fault == "no counts":
        path.write_bytes(path.read_bytes() + bytes(pixels.size))
    new = noise((40, 56))
    target, document = rewrite(path, lambda _: new)
    assert np.array_equal(tifffile.imread(target), new) and "plain" in document.notes[0]


def test_a_tiff_with_fewer_pages_than_it_describes_is_read_as_far_as_it_goes(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", stack := noise((5, 9, 12)), compression="zlib")
    tifffile.tiffcomment(path, '{"shape": [70, 9, 12]}')
    target, document = rewrite(path)
    assert np.array_equal(read_all(first_image(target).pixels), ~stack)
    assert any("does not fit its 5 pages" in note for note in document.notes)


def test_a_tile_that_is_larger_than_its_file_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", noise((9, 12)), tile=(16, 16))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["TileWidth"].overwrite(2**24, dtype="I")
    with pytest.raises(FileError, match="truncated"):
        first_image(path)


@pytest.mark.parametrize("card", [b"END \x08", b"END \0", b"  END"])
def test_junk_in_an_end_card_does_not_join_two_fits_headers(tmp_path, card):
    units = [fits.PrimaryHDU(), fits.CompImageHDU(noise((9, 12)))]
    fits.HDUList(units).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"END".ljust(80), card.ljust(80), 1))
    with pytest.raises(FileError, match="no proper END"):
        first_image(path)
