import numpy as np
import pytest
import tifffile
from threadpoolctl import threadpool_limits

from fewatoms.errors import FileError
from fewatoms.io import check_targets, open_document
from fewatoms.io.formats import RAW, identify
from tests.io.pictures import XMP, noise, rewrite

rawpy = pytest.importorskip("rawpy")

BAYER = [[0, 1], [1, 2]]
X_TRANS = [
    list(map(int, row)) for row in ["110112", "112110", "201021", "112110", "110112", "021201"]
]


def write_dng(path, samples, pattern=None, orientation=1):
    identity = [number for value in np.eye(3, dtype=int).ravel() for number in (value, 1)]
    tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
        (700, "B", len(XMP), XMP),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, 64),
        (50717, "H", 1, 4095),
        (50721, "2i", 9, identity),
        (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),
    ]
    if pattern:
        tags += [
            (33421, "H", 2, np.shape(pattern)),
            (33422, "B", np.size(pattern), np.ravel(pattern).tolist()),
        ]
    photometric = "cfa" if pattern else "linear_raw"
    planar = None if pattern else "contig"
    tifffile.imwrite(
        path, samples, photometric=photometric, planarconfig=planar, extratags=tags, metadata=None
    )


def develop(path):
    with rawpy.imread(str(path)) as raw, threadpool_limits(1):
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        return raw.postprocess(output_bps=16, gamma=(2.4, 12.92), **options)


@pytest.mark.parametrize(
    ("shape", "pattern", "denoised"),
    [
        ((64, 80), BAYER, (4, 32, 40)),
        ((65, 81), BAYER, (4, 33, 41)),
        ((1100, 520), X_TRANS, (36, 184, 87)),
        ((64, 80, 3), None, (64, 80, 3)),
    ],
)
def test_the_mosaic_is_changed_before_it_is_developed(tmp_path, shape, pattern, denoised):
    samples = noise(shape, "u2", top=4000)
    write_dng(tmp_path / "a.dng", samples, pattern)
    write_dng(tmp_path / "half.dng", samples // 2, pattern)
    target, document = rewrite(tmp_path / "a.dng", lambda pixels: pixels // 2, "a.tif")
    assert document.images[0].pixels.shape == denoised
    assert document.images[0].limits == (0, 4095)
    assert np.array_equal(tifffile.imread(target), develop(tmp_path / "half.dng"))


def test_each_frame_is_one_colour_of_the_filter(tmp_path):
    write_dng(tmp_path / "a.dng", np.tile(np.uint16([[100, 200], [300, 400]]), (32, 40)), BAYER)
    with open_document([tmp_path / "a.dng"]) as document:
        assert (document.images[0].pixels.T == [100, 200, 300, 400]).all()


def test_the_result_is_upright_and_says_where_it_is_from(tmp_path):
    write_dng(tmp_path / "a.dng", noise((64, 80), "u2", top=4000), BAYER, orientation=6)
    target, document = rewrite(tmp_path / "a.dng", np.copy, "a.tif")
    with tifffile.TiffFile(target) as file:
        page = file.pages[0]
        assert (page.shape, page.dtype, page.tags["Orientation"].value) == ((80, 64, 3), "u2", 1)
        assert (page.tags["Make"].value, page.tags["XMP"].value) == ("Maker", XMP)
        assert page.iccprofile and "DNGVersion" not in page.tags
    assert "mosaic" in document.notes[0]


@pytest.mark.parametrize(("name", "cause"), [("b.dng", "use .tif"), ("b.jpg", "losing depth")])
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
