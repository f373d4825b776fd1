import re

import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

import fewatoms as fa
from fewatoms.image import read_all
from fewatoms.io import open_document, strips, write_document
from tests.io.pictures import (
    ICC,
    XMP,
    assert_has_exif,
    darker,
    error,
    exif,
    first_image,
    noise,
    rewrite,
    scene,
)

GREY, RGB = {"photometric": "minisblack"}, {"photometric": "rgb"}
LAYOUTS = {
    "plain": ((37, 45), "u2", {}),
    "big-endian": ((37, 45), "i2", {"byteorder": ">", "compression": "zlib", "predictor": 2}),
    "BigTIFF": ((5, 37, 45), "u1", {"bigtiff": True, "compression": "zstd", "rowsperstrip": 8}),
    "tiles": ((37, 45, 3), "u1", {"tile": (16, 32), "compression": "lzw", "predictor": 2}),
    "plain tiles": ((2, 37, 45), "u2", {"tile": (16, 16)}),
    "planar": ((3, 37, 45), "u2", {**RGB, "planarconfig": "separate", "compression": "packbits"}),
    "volume tiles": ((5, 37, 45), "u2", {"volumetric": True, "tile": (2, 16, 16)}),
    "float predictor": ((37, 45), "f4", {"byteorder": ">", "compression": "lzma", "predictor": 3}),
    "half": ((37, 45, 3), "f2", RGB),
    "one directory": ((6, 37, 45), "u2", {"imagej": True, "truncate": True}),
    "OME": ((2, 3, 37, 45), "i4", {**GREY, "ome": True, "compression": "zlib"}),
    "JPEG 2000": ((37, 45), "u2", {"compression": "jpeg2000"}),
    "WebP": ((37, 45, 3), "u1", {"compression": "webp", "tile": (16, 16)}),
    "JPEG XL": ((37, 45), "u2", {"compression": "jpegxl"}),
    "PNG": ((37, 45), "u2", {"compression": "png"}),
    "length 1": ((1, 37, 1, 45), "u2", {}),
    "last axis of 1": ((5, 37, 45, 1), "u2", {}),
    "last axis of 5": ((37, 45, 5), "u2", {}),
}


def without_uuids(text):
    return re.sub(r"urn:uuid:[\w-]+", "", text)


def tags_of(path):
    moved = "StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts"
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        return [
            {t.name: without_uuids(str(t.value)) for t in p.tags if t.name not in moved}
            for p in pages
        ]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("grows", [False, True])
def test_only_the_pixels_change(tmp_path, monkeypatch, layout, grows):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 500)
    shape, dtype, options = LAYOUTS[layout]
    old, new = noise(shape, dtype), noise(shape, dtype, seed=1)
    old, new = (old // 64, new) if grows else (old, new // 8)
    tifffile.imwrite(tmp_path / "a.tif", old, **options)
    target, document = rewrite(tmp_path / "a.tif", lambda pixels: new.reshape(pixels.shape))
    assert np.array_equal(read_all(document.images[0].pixels).reshape(shape), old)
    assert np.array_equal(tifffile.imread(target), new)
    assert tags_of(target) == tags_of(tmp_path / "a.tif")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_window_can_be_read(tmp_path, layout):
    shape, dtype, options = LAYOUTS[layout]
    tifffile.imwrite(tmp_path / "a.tif", noise(shape, dtype), **options)
    pixels = first_image(tmp_path / "a.tif").pixels
    whole, rng = noise(shape, dtype).reshape(pixels.shape), np.random.default_rng(0)
    for _ in range(8):
        window = tuple(slice(*sorted(rng.choice(n + 1, 2, replace=False))) for n in whole.shape)
        assert np.array_equal(pixels[window], whole[window])


def test_exif_and_orientation_are_kept(tmp_path):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", exif=exif(), icc_profile=ICC, xmp=XMP)
    source, _ = rewrite(tmp_path / "a.jpg", lambda _: scene(), "a.tif")
    target, _ = rewrite(source)
    assert np.array_equal(tifffile.imread(target), ~scene())
    with Pillow.open(target) as new:
        assert_has_exif(new.getexif())
        assert (new.info["icc_profile"], new.info["xmp"]) == (ICC, XMP)


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "CMYK"])
def test_libtiff_reads_jpeg_strips_coded_with_other_tables(tmp_path, mode):
    Pillow.fromarray(scene()).convert(mode).save(tmp_path / "a.tif", compression="jpeg", quality=60)
    target, _ = rewrite(tmp_path / "a.tif", lambda pixels: pixels // 2)
    wanted = tifffile.imread(tmp_path / "a.tif") // 2
    assert error(tifffile.imread(target), wanted) < 1
    assert error(Pillow.open(target).convert(mode.replace("YCbCr", "RGB")), wanted) < 1


def test_packed_bits_keep_their_depth(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((9, 11), "u2", top=4096), bitspersample=12)
    target, document = rewrite(tmp_path / "a.tif", lambda pixels: 4095 - pixels)
    assert document.images[0].limits == (0, 4095)
    assert np.array_equal(tifffile.imread(target), 4095 - noise((9, 11), "u2", top=4096))
    assert tags_of(target) == tags_of(tmp_path / "a.tif")


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_axes_and_voxel_size_come_from_the_metadata(tmp_path, kind):
    means = 100 * np.arange(24, dtype="u2").reshape(2, 3, 4, 1, 1)
    stack = noise((2, 3, 4, 9, 11), "u2", top=50) + means
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000}
    metadata = {
        "ome": {**sizes, "PhysicalSizeZUnit": "nm", "Channel": {"Name": ["é", "b", "c", "d"]}},
        "imagej": {"spacing": 2.0, "unit": "um", "Labels": list(map(str, range(24)))},
    }[kind]
    options = {kind: True, "metadata": {"axes": "TZCYX", **metadata}, "resolution": (2, 2)}
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    target, document = rewrite(tmp_path / "a.tif")
    (image,) = document.images
    assert (image.axes, image.spacing, image.scientific) == ("TZCYX", (2, 0.5, 0.5), True)
    assert np.array_equal(tifffile.imread(target), ~stack)
    assert tags_of(target) == tags_of(tmp_path / "a.tif")
    assert document.notes == []


def write_ome(path, stack, names):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="{names[:z].count(name)}" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="11" '
        f'SizeY="9" SizeZ="{len(names)}" SizeC="1" SizeT="1"><Channel ID="Channel:0:0"/>{planes}'
        "</Pixels></Image></OME>"
    )
    tifffile.imwrite(path, stack, description=xml, metadata=None, **GREY)


@pytest.mark.parametrize("old_name", ["a.tif", "before it was renamed.tif"])
def test_ome_xml_does_not_lead_readers_to_the_noisy_file(tmp_path, old_name):
    write_ome(tmp_path / "a.tif", noise((2, 9, 11)), [old_name] * 2)
    hidden, _ = rewrite(tmp_path / "a.tif", name=".a & b.tif")
    assert np.array_equal(
        tifffile.imread(hidden.rename(tmp_path / "a & b.tif")), ~noise((2, 9, 11))
    )


def test_a_file_of_an_ome_set_holds_only_its_own_planes(tmp_path):
    for seed, name in enumerate(["a.tif", "b.tif"]):
        write_ome(tmp_path / name, noise((2, 9, 11), seed=seed), ["a.tif"] * 2 + ["b.tif"] * 2)
    target, document = rewrite(tmp_path / "b.tif")
    assert np.array_equal(tifffile.imread(target, is_ome=False), ~noise((2, 9, 11), seed=1))
    assert "OME set" in document.notes[-1]


def test_unnamed_pages_are_frames_unless_the_user_says(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((3, 9, 11)), metadata=None, **GREY)
    _, document = rewrite(tmp_path / "a.tif")
    assert document.images[0].axes == "TYX" and "--axes" in document.notes[0]
    _, document = rewrite(tmp_path / "a.tif", axes=" zyx\r")
    assert document.images[0].axes == "ZYX" and document.notes == []
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 5, 9, 11)))
    assert "TIYX (I: frames, like T)" in rewrite(tmp_path / "a.tif")[1].notes[0]


def test_every_series_and_level_is_written(tmp_path):
    arrays = [noise((2, 32, 32)), noise((2, 16, 16)), noise((9, 11, 3))]
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as writer:
        writer.write(arrays[0], subifds=1, compression="zlib")
        writer.write(arrays[1], subfiletype=1, compression="zlib")
        writer.write(arrays[2])
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")[0]) as file:
        levels = [level.asarray() for series in file.series for level in series.levels]
    assert all(np.array_equal(new, ~old) for new, old in zip(levels, arrays, strict=True))


@pytest.mark.parametrize(
    ("samples", "options", "axes", "kept"),
    [
        (4, {**RGB, "extrasamples": ["unassalpha"]}, "YXS", (3,)),
        (4, {**RGB, "extrasamples": ["unspecified"]}, "YXB", ()),
        (2, {**GREY, "extrasamples": ["assocalpha"]}, "YXS", (1,)),
        (4, {"photometric": "separated"}, "YXB", ()),
        (6, {**GREY, "planarconfig": "contig"}, "YXB", ()),
    ],
)
def test_alpha_is_told_from_bands(tmp_path, samples, options, axes, kept):
    pixels = noise((9, 11, samples))
    pixels[:2] = 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    image = first_image(tmp_path / "a.tif")
    assert (image.axes, image.kept) == (axes, kept)
    assert np.array_equal(read_all(image.valid), pixels[..., -1:] > 0) if kept else not image.valid


def test_signed_lab_chroma_does_not_wrap(tmp_path):
    lab = np.dstack([noise((9, 11)), *(noise((2, 9, 11), top=9) - np.uint8(5))])
    tifffile.imwrite(tmp_path / "a.tif", lab, photometric="cielab")
    target, document = rewrite(tmp_path / "a.tif", np.copy)
    assert np.ptp(read_all(document.images[0].pixels)[..., 1:]) < 9
    assert np.array_equal(tifffile.imread(target), lab)


def test_a_ramp_keeps_its_indices_and_another_palette_is_expanded(tmp_path):
    ramp, indices = np.outer([0, 257, 0], np.arange(256)).astype("u2"), noise((9, 11))
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=ramp)
    target, _ = rewrite(tmp_path / "a.tif")
    assert np.array_equal(tifffile.imread(target), ~indices)
    assert tags_of(target) == tags_of(tmp_path / "a.tif")
    colours = noise((256, 3))
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=colours.T * np.uint16(257))
    target, document = rewrite(tmp_path / "a.tif")
    assert np.array_equal(tifffile.imread(target), ~colours[indices])
    assert "palette" in document.notes[0]


@pytest.mark.parametrize(
    "pixels",
    [noise((40, 40)) > 99, noise((9, 9), "f4") * 1j],
)
def test_what_is_not_a_noisy_image_is_copied(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression="zlib")
    target, document = rewrite(tmp_path / "a.tif", darker)
    assert document.images[0].unsuitable
    assert target.read_bytes() == (tmp_path / "a.tif").read_bytes()


def test_a_codec_with_no_writer_here_gives_a_plain_file_and_a_note(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((9, 11), "u2"), compression="lerc")
    with open_document([tmp_path / "a.tif"]) as document:
        write_document(document, [tmp_path / "b.tif"], [document.images[0].pixels])
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), noise((9, 11), "u2"))
    assert "uncompressed" in document.notes[0]


def uuids(path):
    return re.findall(r"urn:uuid:[\w-]+", tifffile.tiffcomment(path))


def ome_xml(own, files):
    planes = "".join(
        f'<TiffData FirstT="{5 * n}" PlaneCount="5"><UUID FileName="{name}.tif">urn:uuid:{name}'
        "</UUID></TiffData>"
        for n, name in enumerate(files)
    )
    return (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        f'UUID="urn:uuid:{own}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
        f'Type="uint8" SizeX="11" SizeY="9" SizeC="1" SizeZ="1" SizeT="{5 * len(files)}">{planes}'
        "</Pixels></Image></OME>"
    )


def test_a_renamed_file_with_two_descriptions_gets_its_own_name_and_uuid(tmp_path):
    stack, xml = noise((5, 9, 11)), ome_xml("old", ["old"])
    tifffile.imwrite(tmp_path / "a.tif", stack, description=xml, ome=False, compression="zlib")
    target, _ = rewrite(tmp_path / "a.tif")
    assert np.array_equal(tifffile.imread(target), ~stack)
    root, inner = uuids(target)
    assert root == inner != "urn:uuid:old" and 'FileName="new.tif"' in tifffile.tiffcomment(target)


def test_the_files_of_a_set_agree_on_their_new_uuids(tmp_path):
    found = []
    for name in "ab":
        path, xml = tmp_path / f"{name}.tif", ome_xml(name, "ab")
        tifffile.imwrite(path, noise((5, 9, 11)), description=xml, metadata=None)
        found.append(uuids(rewrite(path)[0]))
    a, b = found[0][1:]
    assert found == [[a, a, b], [b, a, b]] and len({a, b, "urn:uuid:a", "urn:uuid:b"}) == 4


def test_one_part_of_a_split_recording_is_read_as_far_as_it_goes(tmp_path):
    stack = noise((4, 9, 11))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for number, plane in enumerate(stack):
            text = None if number else "ImageJ=1.51\nimages=20\nframes=20\n"
            file.write(plane, description=text, metadata=None)
    target, document = rewrite(tmp_path / "a.tif")
    assert np.array_equal(tifffile.imread(target, key=range(4)), ~stack)
    assert "4 of the 20 planes" in document.notes[-1]


@pytest.mark.parametrize("kind", ["jpeg", "palette", "ome"])
def test_strength_0_copies_the_file(tmp_path, kind):
    options = {
        "jpeg": {"compression": "jpeg"},
        "palette": {"colormap": noise((3, 256), "u2")},
        "ome": {"ome": True},
    }[kind]
    tifffile.imwrite(tmp_path / "a.tif", noise((32, 32)), **options)
    (outcome,) = fa.denoise_file(tmp_path / "a.tif", tmp_path / "b.tif", strength=0)
    assert (tmp_path / "b.tif").read_bytes() == (tmp_path / "a.tif").read_bytes()
    assert not outcome.notes
