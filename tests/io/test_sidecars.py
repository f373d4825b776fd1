"""Georeferencing beside a picture goes with it, and nobody else's is touched."""

from pathlib import Path

import pytest
import rasterio
from PIL import Image
from rasterio.rpc import RPC

import fewatoms as fa
from tests.scenes import noisy_bytes

WORLD = "10\n0\n0\n-10\n505\n395\n"
PLACE = (10, 0, 500, 0, -10, 400)
AUX = """<PAMDataset><GeoTransform>500,10,0,400,0,-10</GeoTransform><PAMRasterBand band="1">
<Metadata><MDI key="STATISTICS_MEAN">7</MDI><MDI key="KEPT">1</MDI></Metadata></PAMRasterBand>
</PAMDataset>"""

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(name, *sidecars):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(noisy_bytes(32, 40)).save(name)
    for sidecar in sidecars:
        Path(sidecar).write_text(AUX if sidecar.endswith("xml") else WORLD)
    return name


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize(
    "names",
    [
        "a.tif a.tif.aux.xml b.tif",
        "A.TIF A.TFW B.TIF",
        "a.tif a.wld b.tif",
        "a.tif a.tifw b.png",
        "a.jpg a.jgw b.jpg",
        "a.jpg a.jgw b.tif",
        "a.jpg a.wld a.png",
        "a.png a.png.aux.xml b.png",
        "a.png a.png.aux.xml b.jpg",
    ],
)
def test_the_result_lies_at_the_same_place(names, strength):
    source, sidecar, target = names.split()
    fa.denoise_file(picture(source, sidecar), target, strength=strength)
    with rasterio.open(target) as result:
        assert result.transform[:6] == PLACE
        if sidecar.endswith("xml") and strength:
            tags = result.tags(1)
            assert tags["KEPT"] == "1" and tags.get("STATISTICS_MEAN") != "7"
    assert Path(sidecar).exists()


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
def test_a_mapinfo_file_goes_along_and_names_the_result(suffix):
    points = "(500,400) (0,0) Label a", "(900,400) (40,0) Label b", "(500,80) (0,32) Label c"
    text = f'!table\nDefinition Table\n File "a.{suffix}"\n Type "RASTER"\n' + ",\n".join(points)
    Path("a.tab").write_text(text + "\n")
    fa.denoise_file(picture(f"a.{suffix}"), f"b.{suffix}")
    assert Path("b.tab").read_text() == text.replace('"a.', '"b.') + "\n"
    with rasterio.open(f"b.{suffix}") as result:
        assert result.transform[:6] == pytest.approx(PLACE)
    Path("a.tab").write_text("cell\tarea\n1\t20\n")
    fa.denoise_file(f"a.{suffix}", f"c.{suffix}")
    assert not Path("c.tab").exists()


def test_an_erdas_sidecar_is_named_and_latexs_is_not():
    Path("a.aux").write_bytes(b"EHFA_HEADER_TAG\0")
    assert "a.aux" in fa.denoise_file(picture("a.png", "a_RPC.txt"), "b.png")[0].notes[0]
    assert Path("b_rpc.txt").exists()
    Path("a.aux").write_text(r"\relax")
    assert not fa.denoise_file("a.png", "c.png")[0].notes


def test_rpcs_in_a_file_of_their_own_are_kept():
    terms = [1.0] + [0.0] * 19
    rpcs = RPC(1, 2, 3, 4, terms, terms, 5, 6, 7, 8, terms, terms, 9, 10)
    options = {"dtype": "uint8", "rpcs": rpcs, "profile": "BASELINE", "rpb": "YES"}
    with rasterio.open("a.tif", "w", "GTiff", 40, 32, 1, **options) as file:
        file.write(noisy_bytes(32, 40), 1)
    fa.denoise_file("a.tif", "b.tif")
    with rasterio.open("b.tif") as result:
        assert result.rpcs.samp_scale == 10
    assert Path("b.RPB").read_bytes() == Path("a.RPB").read_bytes()


def test_what_cannot_go_along_is_named():
    picture("a.png", "a.pgw", "a.png.ovr")
    assert "a.pgw" in fa.denoise_file("a.png", "b.npy")[0].notes[-1]
    assert ".ovr" in fa.denoise_file("a.png", "c.png")[0].notes[-1]
    assert not Path("c.png.ovr").exists()


@pytest.mark.parametrize("other", ["b.png.aux.xml", "b.png.ovr", "b.pgw", "b.prj"])
def test_another_files_sidecar_goes_only_by_force(other):
    picture("a.png", "a.prj")
    Path(other).write_text("another's")
    with pytest.raises(fa.FileError, match=f"{other} exists"):
        fa.denoise_file("a.png", "b.png")
    assert Path(other).read_text() == "another's" and not Path("b.png").exists()
    fa.denoise_file("a.png", "b.png", force=True)
    assert sorted(map(str, Path().glob("b.*"))) == ["b.png", "b.prj"]
    assert Path("b.prj").read_text() == WORLD


def test_a_folders_sidecars_are_part_of_their_pictures():
    picture("in/a.png", "in/a.pgw")
    assert [each.status for each in fa.denoise_file("in", "out")] == ["done"]
    Path("out/a.png").unlink()
    assert [each.status for each in fa.denoise_file("in", "out")] == ["done"]
    Path("in/a.pgw").write_text(WORLD.replace("505", "605"))
    with pytest.raises(fa.FileError, match="not made from this input"):
        fa.denoise_file("in", "out")
