import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import fewatoms as fa
from fewatoms.denoising.analysis.labels import holds_classes
from tests.scenes import noisy, rms, scene, tile

rng = np.random.default_rng(0)
CLASSES = np.kron(rng.integers(0, 6, (16, 16)), np.ones((8, 8), int))
RAMP = np.tile(np.arange(128) // 2, (128, 1))
PICTURE = scene(128, 128)


def cells(area, in_order=False):
    seeds = rng.uniform(0, 128, (128**2 // area, 2))
    seeds = seeds[np.argsort(seeds[:, 0])] if in_order else seeds
    return KDTree(seeds).query(np.moveaxis(np.indices((128, 128)), 0, -1))[1]


def enlarged(image, factor):
    index = (np.arange(3, int(len(image) * factor)) / factor).astype(int)[:200]
    return image[np.ix_(index, index)]


def class_maps():
    yield "classes", CLASSES
    yield "mask", CLASSES > 3
    yield (
        "speckled",
        np.where(rng.random(RAMP.shape) < 0.1, rng.integers(0, 6, RAMP.shape), CLASSES),
    )
    yield "atlas", np.kron(rng.integers(0, 300, (16, 16)), np.ones((8, 8)))
    yield "parcels", rng.integers(0, 60, 1000)[cells(30)]
    for density in 0.002, 0.05, 0.5, 0.97:
        yield f"a mask of {density}", 255 * (rng.random(RAMP.shape) < density)
    for step in 1, 10:
        yield f"per pixel, {step}", step * np.digitize(noisy(PICTURE, 20), [70, 100, 130, 160])
    yield "a rare top class", 10 * np.digitize(noisy(PICTURE, 12), [75, 100, 125, 150, 175])
    yield "at random", rng.integers(1, 8, RAMP.shape)
    for area in 6, 30, 400:
        yield f"cells of {area}", cells(area)
        yield f"cells of {area}, in order", cells(area, in_order=True)
    yield "nuclei", ndimage.label(ndimage.gaussian_filter(noisy(0 * PICTURE), 1) > 3)[0]


def measurements():
    for mean in 0.02, 0.1, 0.3, 1, 2, 5:
        yield f"{mean} photons", rng.poisson(mean * PICTURE / 120)
    yield "photons with a gain", 100 + 16 * rng.poisson(PICTURE / 120)
    glow = np.exp(-((np.indices(RAMP.shape) % 32 - 16) ** 2).sum(0) / 60)
    for peak in 1, 3:
        yield f"averaged photons, {peak} at most", np.rint(rng.poisson(3 * peak * glow) / 3)
    yield "photons, few pixels", rng.poisson(1, (24, 24))
    yield "a dark frame", noisy(np.full(RAMP.shape, 100), 1).round()
    yield "steps", noisy(CLASSES, 1).round()
    yield "background", np.where(RAMP > 50, rng.poisson(9, RAMP.shape), 0)
    yield "saturated", noisy(300 * CLASSES).round().clip(0, 1000)
    yield "smooth", np.rint(9000 * ndimage.gaussian_filter(rng.normal(size=(128, 512)), 40))
    yield "faint noise", noisy(PICTURE, 0.5).round()
    yield "median filtered", ndimage.median_filter(noisy(PICTURE, 20).round(), 3)
    yield "constant", np.zeros((64, 64))
    for factor in 2, 2.5, 3, 4, 6, 8:
        yield f"enlarged {factor} times", enlarged(noisy(PICTURE).round(), factor)
        yield f"photons enlarged {factor} times", enlarged(rng.poisson(PICTURE / 60), factor)
    yield "enlarged and turned", ndimage.rotate(enlarged(noisy(PICTURE, 5).round(), 3), 9, order=0)


@pytest.mark.parametrize("plane", [pytest.param(plane, id=name) for name, plane in class_maps()])
def test_class_maps_come_back_unchanged(plane):
    assert holds_classes([tile(plane)])
    assert np.array_equal(fa.denoise(plane.astype(np.uint16)), plane)


@pytest.mark.parametrize("plane", [pytest.param(plane, id=name) for name, plane in measurements()])
def test_measurements(plane):
    assert not holds_classes([tile(plane)])


def test_a_band_of_classes_stays_beside_a_noisy_one():
    bands = np.stack([noisy(PICTURE).round(), cells(20)]).astype(np.int16)
    result = fa.denoise(bands, axes="BYX", threads=1)
    assert np.array_equal(result[1], bands[1])
    assert rms(result[0] - PICTURE) < 4
