"""Reading camera RAW, and developing it."""

import numpy as np
import pytest
import tifffile

import fewatoms as fa
from fewatoms.errors import FileError
from fewatoms.image import read_all
from fewatoms.io import check_targets, open_document
from fewatoms.io.formats import RAW, identify
from fewatoms.io.raw.metadata import for_developed
from tests.io.pictures import XMP, first_image, noise, rewrite
from tests.io.raw_files import BAYER, BLACK, WHITE, X_TRANS, develop, write_dng
from tests.scenes import noisy, scene

pytest.importorskip("rawpy")

BLACKS = [(50713, "H", 2, (2, 2)), (50714, "H", 4, (60, 64, 70, 66))]


@pytest.mark.parametrize(
    ("shape", "pattern", "tags"),
    [
        ((65, 81), BAYER, ()),
        ((64, 80), BAYER, BLACKS),
        ((1100, 520), X_TRANS, ()),
        ((64, 80, 3), None, ()),
        ((64, 80), None, ()),
    ],
    ids=["Bayer", "four black levels", "X-Trans", "linear", "monochrome"],
)
def test_the_counts_are_changed_before_they_are_developed(tmp_path, shape, pattern, tags):
    samples = noise(shape, "u2", top=3900)
    write_dng(tmp_path / "a.dng", samples + 100, pattern, tags=tags)
    write_dng(tmp_path / "darker.dng", samples, pattern, tags=tags)
    target, document = rewrite(tmp_path / "a.dng", lambda pixels: pixels - 100, "a.tif")
    assert document.images[0].pixels.shape == shape
    assert np.array_equal(tifffile.imread(target), develop(tmp_path / "darker.dng"))


def test_a_fraction_of_a_count_is_developed(tmp_path):
    source = write_dng(tmp_path / "a.dng", np.full((64, 80), BLACK + 2, np.uint16), BAYER)
    means = [
        tifffile.imread(rewrite(source, lambda pixels, up=up: pixels + up, "a.tif")[0]).mean()
        for up in (0, 0.25)
    ]
    assert means[1] / means[0] == pytest.approx(2.25 / 2, abs=0.02)


def test_the_pattern_levels_and_profile_are_the_files(tmp_path):
    tags = [*BLACKS, (51041, "d", 2, (1e-3, 1e-6))]
    write_dng(
        tmp_path / "a.dng", np.tile(np.uint16([[60, 64], [70, 66]]), (32, 40)), BAYER, tags=tags
    )
    image, span = first_image(tmp_path / "a.dng"), WHITE - 60
    assert np.array_equal(image.sensor.colours, BAYER) and image.sensor.black == 60
    assert (read_all(image.pixels) == 60).all()
    assert image.sensor.noise_profile == pytest.approx((1e-3 * span, 1e-6 * span**2))


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=["Bayer", "X-Trans"])
def test_the_pattern_starts_where_the_margins_end(tmp_path, pattern):
    colours = np.pad(np.tile(pattern, (60 // len(pattern),) * 2), [(3, 0), (5, 0)])
    area = [(50829, "H", 4, (3, 5, 63, 65))]
    write_dng(tmp_path / "a.dng", (1000 + 500 * colours).astype(np.uint16), pattern, tags=area)
    image, period = first_image(tmp_path / "a.dng"), len(pattern)
    assert np.array_equal(
        read_all(image.pixels)[:period, :period], 1000 + 500 * image.sensor.colours
    )


def test_the_result_is_upright_and_says_where_it_is_from(tmp_path):
    tags = [(700, "B", len(XMP), XMP)]
    write_dng(tmp_path / "a.dng", noise((64, 80), "u2", top=4000), BAYER, 6, tags)
    target, document = rewrite(tmp_path / "a.dng", np.copy, "a.tif")
    with tifffile.TiffFile(target) as file:
        page = file.pages[0]
        assert (page.shape, page.dtype, page.tags["Orientation"].value) == ((80, 64, 3), "u2", 1)
        assert (page.tags["Make"].value, page.tags["XMP"].value) == ("Maker", XMP)
        assert page.iccprofile and "DNGVersion" not in page.tags
    assert "mosaic" in document.notes[0]


def test_a_developed_picture_has_no_stale_xmp():
    xmp = for_developed(
        """<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="rdf">
        <r:Description xmlns:t="http://ns.adobe.com/tiff/1.0/" t:Orientation="6" t:Make="Maker"
         xmlns:c="http://ns.adobe.com/camera-raw-settings/1.0/" c:Exposure2012="+1.5">
        <c:ToneCurve><r:Seq c:Look="x"><r:li>0, 9</r:li></r:Seq></c:ToneCurve>
        <t:Orientation>6</t:Orientation><t:Artist>Zoë</t:Artist>
        </r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>\0""".encode()
    ).decode()
    assert not any(word in xmp for word in ("Orientation", "Exposure", "ToneCurve", "0, 9"))
    assert all(word in xmp for word in ('t:Make="Maker"', "Zoë", '<?xpacket end="w"?>'))
    assert for_developed(b"<not closed") is None


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=["Bayer", "X-Trans"])
def test_highlights_are_white_on_a_sensor_that_clips_below_white(tmp_path, pattern):
    gains = np.tile(np.array([1 / 2, 1, 2 / 3])[np.array(pattern)], (528 // len(pattern),) * 2)
    light = np.linspace(0.1, 2, 528) * gains
    counts = BLACK + light.clip(max=0.8) * (WHITE - BLACK)
    source = write_dng(tmp_path / "a.dng", counts.astype(np.uint16), pattern)
    picture = tifffile.imread(rewrite(source, np.copy, "a.tif")[0])[264, 12:-12] / 257
    assert np.ptp(picture, axis=1).max() < 3 and picture[-1].min() > 254
    assert np.ptp(develop(source)[264, -20] / 257) > 20


def test_sites_that_the_file_marks_as_bad_keep_their_mark(tmp_path):
    counts = (8 * noisy(scene(64, 80))).astype(np.uint16)
    counts[30, 31] = 0
    opcodes = np.array([1, 4, 0x01030000, 1, 8, 0, 0], ">u4").tobytes()
    write_dng(tmp_path / "a.dng", counts, BAYER, tags=[(51008, 7, len(opcodes), opcodes)])
    (outcome,) = fa.denoise_file(tmp_path / "a.dng", threads=1)
    result = read_all(first_image(outcome.targets[0]).pixels)
    assert np.argwhere(result == 0).tolist() == [[30, 31]]


@pytest.mark.parametrize(("name", "cause"), [("b.nef", "use .dng"), ("b.jpg", "losing depth")])
def test_what_it_cannot_be_written_as(tmp_path, name, cause):
    write_dng(tmp_path / "a.dng", noise((64, 80), "u2", top=4000), BAYER)
    assert identify(tmp_path / "a.dng") is RAW
    with open_document([tmp_path / "a.dng"]) as document, pytest.raises(FileError, match=cause):
        check_targets(document, [tmp_path / name])


def test_a_truncated_file_is_refused_in_one_line(tmp_path, capfd):
    write_dng(tmp_path / "a.dng", noise((64, 80), "u2", top=4000), BAYER)
    (tmp_path / "a.dng").write_bytes((tmp_path / "a.dng").read_bytes()[:6000])
    with pytest.raises(FileError, match="truncated"):
        open_document([tmp_path / "a.dng"])
    assert capfd.readouterr().err == ""


def test_a_file_named_raw_is_read_if_libraw_knows_it(tmp_path):
    noise((768, 1024)).tofile(tmp_path / "camera.RAW")  # LibRaw knows this camera by the size alone
    noise((768, 1000)).tofile(tmp_path / "volume.raw")
    assert identify(tmp_path / "volume.raw") is None
    target, document = rewrite(tmp_path / "camera.RAW", lambda pixels: pixels, "b.tif")
    assert document.format is RAW and tifffile.imread(target).shape == (768, 1024, 3)
    assert len(document.notes) == 1
