import numpy as np
import pytest

from fewatoms.noise import GaussianNoise
from fewatoms.noise.series.scales import Scales
from fewatoms.stages.series.atoms import Coefficients, learned
from fewatoms.stages.series.courses import denoised_courses
from tests.scenes import noisy, rms
from tests.series import blob


def atoms_of(frames):
    details = Scales(GaussianNoise.white(1.0)).details(frames[:, None, ..., None].astype("f4"))
    return learned(Coefficients.of(details), np.ones(len(frames), np.float32))


@pytest.mark.parametrize("count", [2, 30, 300])
def test_noise_gives_only_the_steady_atom(count):
    assert np.allclose(atoms_of(noisy(np.zeros((count, 32, 32)), 1)), count**-0.5)


def test_each_source_gets_its_own_atom():
    courses = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 3)))[0]
    sources = [blob(y, x, 2.5, 32) for y, x in [(8, 8), (22, 10), (15, 24)]]
    atoms = atoms_of(noisy(40 * np.tensordot(courses, sources, 1), 1))
    assert abs(courses.T @ atoms).max(1).min() > 0.97


def test_a_course_loses_its_noise_and_keeps_its_spike():
    clean = np.sin(np.arange(200) / 15)[:, None] * [3.0, 0.0]
    clean[77] += 12
    result = denoised_courses(noisy(clean, 1), np.ones(2))
    assert rms(result - clean) < 0.45
    assert abs(result - clean)[76:79].max() < 2.5
