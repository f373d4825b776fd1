"""Which to believe about a series' noise: single frames, or their differences."""

from dataclasses import replace

import numpy as np
import pytest

from fewatoms.denoising.analysis.findings import Group
from fewatoms.denoising.series.measuring import with_own_levels
from fewatoms.noise import NoiseModel
from fewatoms.noise.levels import ToneCurve


@pytest.mark.parametrize(("brightest", "believes_frames"), [(1.2, False), (5, True)])
def test_shot_noise_that_differences_do_not_show_is_taken_for_detail(brightest, believes_frames):
    """Single frames find noise of 2 in the dark and 10 at 200, and a level that varies."""
    shot = NoiseModel.poisson_gaussian(gain=0.48, read_sigma=2, photons=20)
    single = Group(0, (0,), [], noise=shot, levels=(0.5, 2))
    curve = ToneCurve(np.sqrt(np.linspace(1, brightest**2, 9)), low=0, high=200, sigma=2)
    measured = Group(0, (0,), [], noise=replace(NoiseModel.white(2), sigma=3, tone_curve=curve))
    _, moving = with_own_levels(single, measured, measured, [], moves=True)
    assert moving is (single if believes_frames else measured)
