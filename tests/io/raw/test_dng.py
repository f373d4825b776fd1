"""The DNG that comes back."""

from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

import fewatoms as fa
from fewatoms.errors import FileError
from fewatoms.io.raw.metadata import Description, text
from fewatoms.io.tiff.directory import EXIF, MAKER_NOTE, SHORT, UNDEFINED, Directories, Entry
from tests.io.pictures import ISO, XMP, noise, rewrite
from tests.io.raw_files import (
    BAYER,
    BLACK,
    WHITE,
    X_TRANS,
    counts_of,
    develop,
    dng_tags,
    opened,
    write_dng,
)
from tests.scenes import mosaic, noisy, rms, scene

rawpy = pytest.importorskip("rawpy")

NOTE = b"Notes of the maker, with offsets of their own"
LENS = 42036
COUNTS = (8 * noisy(mosaic(scene(64, 80, 3)))).astype(np.uint16)


def tags_of(path):
    """Those of the counts, over those of the first directory."""
    with tifffile.TiffFile(path) as file:
        pages = [file.pages.first, *(file.pages.first.pages or ())]
        whole = next(page for page in pages if not page.subfiletype)
        return {tag.code: tag.value for page in (pages[0], whole) for tag in page.tags}


def with_exif(path):
    with path.open("r+b") as file:
        old = Directories(file)
        exif = {ISO: old.entry(SHORT, [3200]), LENS: text("50 mm")}
        exif[MAKER_NOTE] = Entry(UNDEFINED, len(NOTE), NOTE)
        old.set_first(old.linked(old.first) | {EXIF: exif})
    return path


def opcode(number, *parameters):
    data = np.array([1, number, 0x01030000, 1, 4 * len(parameters), *parameters], ">u4").tobytes()
    return len(data), data


@pytest.mark.parametrize(
    ("shape", "pattern", "options"),
    [
        ((65, 81), BAYER, {"byteorder": ">"}),
        ((40, 768), BAYER, {}),
        ((400, 390), BAYER, {"tile": (64, 64)}),
        ((42, 1152), X_TRANS, {}),
        ((64, 80, 3), None, {}),
        ((64, 80), None, {}),
    ],
)
def test_libraw_reads_every_count_with_four_more_bits(tmp_path, shape, pattern, options):
    samples = noise(shape, "u2", top=4000)
    source = write_dng(tmp_path / "a.dng", samples, pattern, **options)
    target, _ = rewrite(source, lambda pixels: pixels + 0.25)
    found = counts_of(target)
    assert np.array_equal(found[..., :3] if len(shape) == 3 else found, 16 * samples + 4)
    with opened(target) as raw:
        assert (raw.black_level_per_channel[0], raw.white_level) == (16 * BLACK, 16 * WHITE)


def test_it_is_the_default_and_is_cleaner_and_smaller(tmp_path):
    clean = 8 * mosaic(scene(384, 384, 3))
    source = write_dng(tmp_path / "a.dng", noisy(clean, 40).astype(np.uint16), BAYER, 6)
    (outcome,) = fa.denoise_file(source, method=fa.Unrolled(fast=True), threads=1)
    (target,) = outcome.targets
    assert target.name == "a.denoised.dng" and target.stat().st_size < source.stat().st_size
    assert "Bayer mosaic" in outcome.message and rms(counts_of(target) / 16 - clean) < 12
    assert develop(target).mean((0, 1)) == pytest.approx(develop(source).mean((0, 1)), rel=0.01)


def test_a_dng_keeps_what_is_still_true(tmp_path):
    kept = [
        (700, "B", len(XMP), XMP),
        (50719, "H", 2, (4, 2)),
        (50720, "H", 2, (60, 50)),
        (50829, "H", 4, (2, 6, 64, 80)),
        (51022, 7, *opcode(99, 1, 2)),
        (65000, "s", 0, "a private tag"),
    ]
    stale = [(51041, "d", 2, (1e-3, 1e-6)), (51111, "B", 16, bytes(16))]
    source = with_exif(write_dng(tmp_path / "a.dng", COUNTS, BAYER, 6, kept + stale))
    target, _ = rewrite(source, np.copy)
    old, new = tags_of(source), tags_of(target)
    for code in [tag[0] for tag in kept] + [271, 274, 33422, 50721, 50728, EXIF]:
        assert new[code] == old[code]
    assert 51041 not in new and 51111 not in new
    assert target.read_bytes().index(NOTE) == source.read_bytes().index(NOTE)
    assert np.array_equal(counts_of(target), 16 * COUNTS)  # the margins too
    assert np.array_equal(develop(target), develop(source))


def test_an_old_preview_is_replaced_and_a_mask_is_kept(tmp_path):
    mask, tags = noise((64, 80)), dng_tags(BAYER)
    inner = [tag for tag in tags if tag[0] in (33421, 33422, 50714, 50717)]
    with tifffile.TiffWriter(source := tmp_path / "a.dng") as file:
        first = [tag for tag in tags if tag not in inner]
        file.write(np.full((8, 10, 3), 77, np.uint8), subfiletype=1, subifds=2, extratags=first)
        file.write(COUNTS, photometric="cfa", extratags=inner, metadata=None)
        file.write(mask, extratags=[(254, "I", 1, 0x10004)], metadata=None)
    target, _ = rewrite(source, np.copy)
    with tifffile.TiffFile(target) as file:
        assert file.pages.first.asarray().shape == (32, 40, 3)
        assert np.array_equal(file.pages.first.pages[1].asarray(), mask)
    assert bytes([77] * 99) not in target.read_bytes()
    assert np.array_equal(develop(target), develop(source))


def test_the_preview_shows_the_picture(tmp_path):
    source = write_dng(tmp_path / "a.dng", COUNTS, BAYER)
    with opened(rewrite(source, np.copy)[0]) as raw:
        preview = np.asarray(Pillow.open(BytesIO(raw.extract_thumb().data)))
    assert preview.mean((0, 1)) == pytest.approx(develop(source).mean((0, 1)) / 257, abs=4)


def test_a_linearisation_table_is_applied_once(tmp_path):
    table = (50712, "H", 256, (np.arange(256) ** 2 // 16).tolist())
    source = write_dng(tmp_path / "a.dng", noise((64, 80)), BAYER, tags=[table])
    target, _ = rewrite(source, np.copy)
    assert 50712 not in tags_of(target) and np.array_equal(develop(target), develop(source))
    write_dng(source, noise((64, 80)), BAYER, tags=[table, (51008, 7, *opcode(7))])
    with pytest.raises(FileError, match="opcodes"):
        rewrite(source, np.copy)


def test_counts_are_not_scaled_under_an_opcode_that_maps_them(tmp_path):
    source = write_dng(tmp_path / "a.dng", COUNTS, BAYER, tags=[(51008, 7, *opcode(7))])
    assert np.array_equal(counts_of(rewrite(source, np.copy)[0]), COUNTS)


def test_floats_become_integers_that_look_the_same(tmp_path):
    levels = [(50714, "H", 1, 0), (50717, "H", 1, 1)]
    source = write_dng(tmp_path / "a.dng", COUNTS.astype(np.float32) / 4096, BAYER, tags=levels)
    target, document = rewrite(source, np.copy)
    assert "floats" in document.notes[0] and np.array_equal(develop(target), develop(source))


def test_a_dng_in_which_nothing_changes_is_copied(tmp_path):
    source = write_dng(tmp_path / "a.dng", COUNTS, BAYER)
    (outcome,) = fa.denoise_file(source, strength=0)
    assert outcome.targets[0].read_bytes() == source.read_bytes()


def write_nef(path, orientation):
    """LibRaw takes a plain mosaic in a TIFF for this camera's, and knows its colours."""
    names = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON D700")]
    tags = [tag for tag in dng_tags(BAYER, orientation, names) if tag[0] < 50706]
    counts = (8 * noisy(mosaic(scene(96, 128, 3)))).astype(np.uint16)
    tags.append((700, "B", len(XMP), XMP))
    tifffile.imwrite(path, counts, photometric="cfa", extratags=tags, metadata=None, byteorder=">")
    return with_exif(path)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_another_format_becomes_a_dng_that_looks_the_same(tmp_path, orientation):
    source = write_nef(tmp_path / "a.nef", orientation)
    (outcome,) = fa.denoise_file(source, strength=0)
    (target,) = outcome.targets
    old, new, tags = develop(source), develop(target), tags_of(target)
    assert target.name == "a.denoised.dng" and not outcome.notes
    assert old.shape == new.shape and rms(new / 257 - old / 257) < 0.5
    assert (tags[262], tags[274], tags[700], tags[50708]) == (32803, orientation, XMP, "NIKON D700")
    assert (tags[EXIF]["ISOSpeedRatings"], tags[EXIF]["LensModel"]) == (3200, "50 mm")
    assert tags[50740].startswith(b"Adobe\0MakN") and NOTE in tags[50740]


@pytest.mark.parametrize(
    ("size", "photometric"),
    [(786_432, 32803), (2_465_792, 34892)],
    ids=["no colour matrix", "four colours"],
)
def test_cameras_that_libraw_knows_by_size(tmp_path, size, photometric):
    np.full(size, 0x55, np.uint8).tofile(source := tmp_path / "a.raw")
    target, document = rewrite(source, np.copy, "a.dng")
    old, new = develop(source), develop(target)
    assert tags_of(target)[262] == photometric and document.notes
    assert old.shape == new.shape and new.mean((0, 1)) == pytest.approx(old.mean((0, 1)), rel=0.01)


def test_the_exif_of_a_cr3_is_found_in_its_boxes(tmp_path):
    def box(name, tree):
        Directories.new(block := BytesIO(), "<").set_first(tree)
        return (len(block.getvalue()) + 8).to_bytes(4) + name + block.getvalue()

    boxes = box(b"CMT1", {271: text("Canon")}) + box(b"CMT2", {LENS: text("RF50mm")})
    (tmp_path / "a.cr3").write_bytes(b"\0\0\0\x18ftypcrx " + bytes(12) + boxes)
    with opened(write_dng(tmp_path / "a.dng", COUNTS, BAYER)) as raw:
        tags = Description(tmp_path / "a.cr3", raw, rawpy).tags
    assert (tags[271], tags[EXIF][LENS]) == (text("Canon"), text("RF50mm"))
