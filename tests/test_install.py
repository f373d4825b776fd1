"""What depends on how and where the package is installed."""

import ast
import os
import shlex
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import fewatoms as fa
from fewatoms.errors import MissingExtraError, require

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))


def test_version():
    assert fa.__version__ == PROJECT["project"]["version"]


def test_the_stub_names_what_loads_lazily():
    stub = ast.parse(Path(fa.__file__).with_suffix(".pyi").read_text("utf-8"))
    imports = [line for line in stub.body if isinstance(line, ast.ImportFrom)]
    homes = {each.asname: import_module(line.module) for line in imports for each in line.names}
    assert sorted(homes) == fa.__all__
    assert all(getattr(home, name) is getattr(fa, name) for name, home in homes.items())


@pytest.mark.parametrize("extra", ["medical", "geo", "dask", "torch"])
def test_a_missing_extra_names_its_packages(extra):
    with pytest.raises(MissingExtraError) as caught:
        require("absent", extra)
    named = shlex.split(str(caught.value).partition("pip install")[2].rpartition("(the")[0])
    declared = PROJECT["project"]["optional-dependencies"][extra]
    assert {Requirement(each).name for each in named} == {Requirement(e).name for e in declared}


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    for blocked in ("__pycache__", "file"):  # a file in a folder's place stops root too
        (tmp_path / blocked).touch()
    (tmp_path / "program.py").write_text(
        "from fewatoms.cli.console import announce_compiling\n"
        "from fewatoms.kernels.jit import kernel\n"
        "announce_compiling()\n"
        "print(kernel(lambda x: x + 1)(1))"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "file"))
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], env=os.environ | homes, capture_output=True
    )
    assert done.stdout.strip() == b"2" and b"NUMBA_CACHE_DIR" in done.stderr


def test_an_upgrade_that_changes_only_a_helper_compiles_again(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from fewatoms.kernels.jit import kernel\nfrom inner import value\n"
        "@kernel\ndef outer():\n    return value()\nprint(outer())\n"
    )
    inner = "from fewatoms.kernels.jit import helper\n@helper\ndef value():\n    return {}\n"
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(inner.format(value))
        assert int(subprocess.check_output([sys.executable, tmp_path / "outer.py"])) == value
