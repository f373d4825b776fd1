import errno
import subprocess
import sys

import pytest

from fewatoms.base.atomic import staged
from fewatoms.errors import FileError


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_files_appear_whole_with_their_sidecars_and_ordinary_permissions(tmp_path):
    targets = [tmp_path / "new" / "a.nii.gz", tmp_path / "new" / "b.tif", tmp_path / "IM1"]
    with staged(targets) as temporaries:
        for temporary, target in zip(temporaries, targets, strict=True):
            assert temporary.suffixes == target.suffixes and temporary.name.startswith(".")
            temporary.write_text(target.name)
        temporaries[1].with_suffix(".tfw").touch()
        assert not any(target.exists() for target in targets)
    assert [target.read_text() for target in targets] == ["a.nii.gz", "b.tif", "IM1"]
    assert names(tmp_path / "new") == ["a.nii.gz", "b.tfw", "b.tif"]
    (tmp_path / "plain").touch()
    assert targets[0].stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    "failure, seen",
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), FileError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, seen):
    (tmp_path / "a.png").write_text("old")
    with pytest.raises(seen), staged([tmp_path / "a.png"]) as (temporary,):
        temporary.write_text("half")
        raise failure
    assert names(tmp_path) == ["a.png"] and (tmp_path / "a.png").read_text() == "old"


def test_what_a_killed_run_leaves_is_hidden_and_cleared_by_the_next(tmp_path):
    script = (
        "import os, sys, pathlib; from fewatoms.base.atomic import staged\n"
        "with staged([pathlib.Path(sys.argv[1])]) as (path,): path.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.png"]).returncode == 9
    assert [name[0] for name in names(tmp_path)] == ["."]
    with staged([tmp_path / "a.png"]) as (temporary,):
        temporary.write_text("whole")
    assert names(tmp_path) == ["a.png"]


def test_a_run_that_another_took_over_publishes_nothing(tmp_path):
    with pytest.raises(FileError, match="another run"), staged([tmp_path / "a"]) as (slow,):
        with staged([tmp_path / "a"]) as (quick,):
            quick.write_text("whole")
        slow.parent.mkdir(parents=True)
        slow.write_text("the rest")
    assert names(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "whole"


def test_a_store_is_replaced_but_no_other_folder(tmp_path):
    for chunk in "01":
        with staged([tmp_path / "a.zarr"]) as (store,):
            store.mkdir()
            (store / "zarr.json").touch()
            (store / chunk).touch()
    assert names(tmp_path) == ["a.zarr"] and names(tmp_path / "a.zarr") == ["1", "zarr.json"]
    with pytest.raises(FileError, match="cannot be replaced"), staged([tmp_path]):
        pass


def test_the_overviews_of_a_replaced_file_go_with_it(tmp_path):
    for name in ("a.tif", "a.tif.ovr", "a.tif.aux.xml"):
        (tmp_path / name).touch()
    with staged([tmp_path / "a.tif"]) as (temporary,):
        temporary.touch()
    assert names(tmp_path) == ["a.tif"]
