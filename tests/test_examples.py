import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    return lambda name: runpy.run_path(str(EXAMPLES / name))


def test_unmix_spectra(run):
    assert run("unmix_spectra.py")["right"].mean() > 0.95


def test_learn_atoms(run):
    result = run("learn_atoms.py")
    assert result["recovered"].mean() >= 0.9 and result["left"] < 0.75 * result["SIGMA"]


def test_ista_plot(run, tmp_path):
    assert run("ista_plot.py")["excess"][-1] < 1e-10
    assert (tmp_path / "ista.png").read_bytes().startswith(b"\x89PNG")
