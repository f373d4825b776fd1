import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from fewatoms.denoising.analysis.labels import looks_like_labels

rng = np.random.default_rng(0)
CLASSES = np.kron(rng.integers(0, 6, (16, 16)), np.ones((8, 8), int))
RAMP = np.tile(np.arange(128) // 2, (128, 1))


@pytest.mark.parametrize(
    "plane",
    [
        CLASSES,
        CLASSES > 3,
        np.where(rng.random(CLASSES.shape) < 0.1, rng.integers(0, 6, CLASSES.shape), CLASSES),
        np.kron(rng.integers(0, 300, (16, 16)), np.ones((8, 8))),
    ],
    ids=["classes", "mask", "speckled classes", "atlas"],
)
def test_class_maps(plane):
    assert looks_like_labels(plane)


@pytest.mark.parametrize(
    "plane",
    [
        rng.poisson(0.1, CLASSES.shape),
        rng.poisson(1, CLASSES.shape),
        np.rint(CLASSES + rng.normal(0, 1, CLASSES.shape)),
        np.where(RAMP > 50, rng.poisson(9, RAMP.shape), 0),
        np.rint(300 * CLASSES + rng.normal(0, 10, CLASSES.shape)).clip(0, 1000),
        np.rint(9000 * gaussian_filter(rng.normal(size=(128, 512)), 40)),
        np.zeros((64, 64)),
    ],
    ids=["few counts", "counts", "steps", "background", "saturated", "smooth", "constant"],
)
def test_measurements(plane):
    assert not looks_like_labels(plane)
