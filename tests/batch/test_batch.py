import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from fewatoms.batch.finding import list_documents, plan_jobs
from fewatoms.errors import FileError, InputError, NotAnImageError
from tests.io.dicom_files import noisy, write_report, write_series

STARTS = {".dng": b"FUJIFILM", ".png": b"\x89PNG\r\n\x1a\n", ".raf": b"FUJIFILM"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(STARTS.get(path.suffix.lower(), b"") + bytes(path))


def plan(inputs, output=None):
    return plan_jobs([Path(name) for name in inputs.split()], output and Path(output))


def outputs(inputs, output=None):
    return [target.as_posix() for job in plan(inputs, output) for target in job.targets]


def run(inputs, output=None, settings="plain", force=False):
    """The names of the sources that had to be worked on."""
    worked = []
    for job in plan(inputs, output):
        with pickle.loads(pickle.dumps(job)).writing(settings, force=force) as temporaries:
            for source, temporary in zip(job.sources, temporaries or (), strict=bool(temporaries)):
                temporary.write_bytes(source.read_bytes() + settings.encode())
                worked.append(source.name)
    return worked


def test_where_results_go():
    make("in/a.png", "in/deep/b.PNG", "in/c.nii.gz", "in/d.raf", "other/a.png", "other/e.png")
    assert outputs("in/a.png") == ["in/a.denoised.png"]
    make("cells.OME.tif")
    assert outputs("cells.OME.tif") == ["cells.denoised.OME.tif"]
    assert outputs("in/a.png", "x.tif") == ["x.tif"]
    assert outputs("in/d.raf", "other") == ["other/d.dng"]
    assert outputs("in", "out") == ["out/a.png", "out/c.nii.gz", "out/d.dng", "out/deep/b.PNG"]
    assert outputs("in")[1:] == [
        "in/c.denoised.nii.gz",
        "in/d.denoised.dng",
        "in/deep/b.denoised.PNG",
    ]
    assert outputs("in/a.png other/e.png", "out") == ["out/a.png", "out/e.png"]
    assert outputs("in/a.png other/a.png", "out") == ["out/in/a.png", "out/other/a.png"]
    assert outputs("in/deep other/e.png", "out") == ["out/deep/b.PNG", "out/e.png"]
    assert outputs("other in/../other/e.png", "out") == ["out/other/a.png", "out/other/e.png"]
    with pytest.raises(InputError, match="need a folder"):
        plan("in", "other/a.png")


def test_no_two_inputs_share_an_output_even_where_case_is_ignored():
    make("in/a.raf", "in/A.dng", "in/a-2.dng")
    assert outputs("in", "out") == ["out/A.dng", "out/a-2.dng", "out/a-3.dng"]
    assert outputs("in")[::2] == ["in/A.denoised.dng", "in/a.denoised-2.dng"]


def test_an_output_is_never_an_input():
    make("in/a.png", "in/b.png", "s.zarr/zarr.json")
    Path("alias").symlink_to("in")
    Path("linked").mkdir()
    Path("linked/a.png").hardlink_to("in/b.png")
    Path("linked/b.png").symlink_to("../in/a.png")
    cases = ("in/a.png", "in/a.png"), ("in", "in"), ("in", "alias"), ("in", "linked")
    for inputs, output in (*cases, ("s.zarr", "s.zarr/inner.zarr")):
        jobs = plan(inputs, output)
        assert jobs and all("an input" in str(job.problem) and not job.targets for job in jobs)


def test_a_second_run_picks_up_nothing_of_the_first():
    make("in/a.png", "in/.hidden.png", "in/a.png.ovr")
    Path("in/loop").symlink_to(".")
    for inputs, output in ("in", None), ("in", "in/out"):
        assert run(inputs, output) == ["a.png"] and run(inputs, output) == []
    assert outputs("in/a.png in/a.denoised.png") == ["in/a.denoised.png"]
    assert outputs("in/a.denoised.png") == ["in/a.denoised.denoised.png"]


def test_what_cannot_run_says_why():
    make("in/notes.txt", "in/store.zarr/zarr.json", "in/store.zarr/0.png")
    Path("empty").mkdir()
    write_report(Path("in/report"))
    kinds = [type(job.problem) for job in plan("in missing.png empty", "out")]
    assert kinds == [NotAnImageError, NotAnImageError, type(None), FileError, FileError]


def test_dicom_files_are_grouped_by_series_and_a_copy_stands_apart():
    first = write_series(Path("in/a"), noisy((3, 8, 8)))
    other = write_series(Path("in/b"), noisy((2, 8, 8)), SeriesInstanceUID="1.2.4")
    first[0] = first[0].rename("in/b/1.2.840.5")
    shutil.copytree("in/a", "in/copy")
    groups = [set(job.sources) for job in list_documents([Path("in")])]
    assert groups == [set(first), set(other), set(Path("in/copy").iterdir())]
    assert {"in/a/IM001.denoised", "in/b/1.2.840.5.denoised"} < set(outputs("in"))


def test_slices_that_an_anonymiser_gave_one_uid_stay_one_series():
    write_series(Path("in"), noisy((3, 8, 8)), SOPInstanceUID="1.2.3", InstanceNumber=1)
    assert len(list_documents([Path("in")])) == 1


def test_only_what_was_finished_from_the_same_input_and_settings_is_skipped():
    make("in/a.png", "in/b.png")
    assert run("in", "out") == ["a.png", "b.png"]
    Path("out/b.png").unlink()
    Path("in/a.png").touch()
    assert run("in", "out") == ["b.png"]
    assert run("in", Path("out").rename("moved")) == []
    with pytest.raises(FileError, match="--force"):
        run("in", "moved", "stronger")
    for edited in Path("in/a.png"), Path("moved/a.png"):
        edited.write_bytes(edited.read_bytes() + b"!")
        with pytest.raises(FileError, match="--force"):
            run("in", "moved")
        assert run("in", "moved", force=True) == ["a.png", "b.png"]
    records = list(Path("moved/.fewatoms").iterdir())
    assert records and all(not path.read_bytes() and int(path.name, 16) for path in records)


def test_a_series_cut_off_while_it_was_renamed_is_done_again():
    write_series(Path("in"), noisy((3, 8, 8)))
    run("in", "out")
    Path("out/IM003").unlink()
    assert len(run("in", "out")) == 3 and run("in", "out") == []


def test_a_single_file_leaves_only_its_result_and_overwrites_nothing():
    make("a.png")
    run("a.png")
    assert sorted(path.name for path in Path().iterdir()) == ["a.denoised.png", "a.png"]
    with pytest.raises(FileError, match="--force"):
        run("a.png")
    assert run("a.png", force=True) == ["a.png"]


def test_a_second_run_waits_for_the_first_and_finds_its_work_done():
    make("in/a.png")
    (job,) = plan("in", "out")
    with ThreadPoolExecutor(1) as pool:
        with job.writing("plain") as (temporary,):
            second = pool.submit(run, "in", "out")
            assert not wait([second], timeout=0.2).done
            temporary.write_text("first")
        assert second.result() == []
    assert sorted(path.name for path in Path("out").iterdir()) == [".fewatoms", "a.png"]
