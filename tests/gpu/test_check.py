"""The rows of `make gpu-check`, in miniature."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fewatoms as fa
from fewatoms.base.devices import chosen


@pytest.fixture
def check(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # importing it sets variables
    from benchmarks import gpu

    return gpu


def test_a_coder_is_timed_and_checked(check, on):
    assert check.omp(chosen(on["device"]), (32, 16), 3, 50, 0, repeats=1)[-1] in ("right", "met")


def test_a_result_that_differs_from_the_cpus_is_wrong(check, on):
    device, clean = chosen(on["device"]), check.photo(32, 32).mean(2)

    def verdict(on_device):
        def denoiser(noisy, device=None):
            sigma = on_device if device else 25.0
            return fa.denoise(noisy, sigma, fa.Unrolled(fast=True), device=device, threads=1)

        return check.denoising(device, "", denoiser, clean, None, repeats=1)[-1]

    assert verdict(25.0) == "right" and verdict(5.0) == check.WRONG


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card")
def test_without_a_card_it_says_so_in_one_line(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", tmp_path / "table.md"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and not any(tmp_path.iterdir())
