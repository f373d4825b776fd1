"""Three channels are denoised as colour only if they are like those of a photo."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.denoising.analysis.colours import is_composite
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from tests.scenes import hit, noisy, rms, scene, tile

SHAPE = 160, 176
PHOTO = scene(*SHAPE, 3)


def stains(seed):
    """Nuclei, fibres and puncta."""
    rng = np.random.default_rng(seed)
    fields = [gaussian_filter(rng.normal(size=SHAPE), width) for width in (8, 6)]
    blobs, fibres = (field / field.std() for field in fields)
    puncta = gaussian_filter(1500.0 * (rng.random(SHAPE) < 0.006), 1.2)
    parts = gaussian_filter(120.0 * (blobs > 0.8), 1), 150 * np.exp(-((fibres / 0.12) ** 2)), puncta
    return np.stack(parts, -1) + 5


def errors(image, clean):
    return np.array([rms((image - clean)[..., channel]) for channel in range(3)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gains", [(1, 1, 1), (0.2, 4, 1)])
def test_a_composite_does_as_well_as_its_stains_alone(seed, gains):
    clean = stains(seed)
    image = np.float32(np.random.default_rng(seed).poisson(clean / gains) * gains)
    alone = np.stack([fa.denoise(image[..., channel]) for channel in range(3)], -1)
    found = errors(fa.denoise(image), clean)
    assert (found < 1.03 * errors(alone, clean)).all() and (found < errors(image, clean)).all()


@pytest.mark.parametrize(("scales", "sigmas"), [((1, 1e3, 1e-3), 10), (1, (2, 25, 2))])
def test_no_channel_pays_for_a_louder_one(scales, sigmas):
    clean, image = PHOTO * scales, (PHOTO + noisy(0 * PHOTO, 1) * sigmas) * scales
    assert (errors(fa.denoise(image), clean) < 0.8 * errors(image, clean)).all()


def photos():
    yield "faint noise", noisy(PHOTO, 2)
    yield "a noisier blue", PHOTO + noisy(0 * PHOTO, 1) * (8, 6, 14)
    yield "noise alone", noisy(0 * PHOTO, 10)
    yield "blotches", gaussian_filter(noisy(0 * PHOTO, 50), (3, 3, 0)) + noisy(0 * PHOTO, 2, seed=1)
    for seed in range(4):
        blotches = gaussian_filter(noisy(0 * PHOTO, 200, seed=seed), (3, 3, 0))
        yield f"blotches clipped at black {seed}", (PHOTO / 50 + blotches).clip(0)
    hot = np.random.default_rng(0).random(PHOTO.shape) < 0.005
    yield "hot pixels in the dark", np.where(hot, 255, noisy(PHOTO / 20, 2))
    yield "tiny", noisy(PHOTO, 10)[:3, :3]


@pytest.mark.parametrize("image", [pytest.param(image, id=name) for name, image in photos()])
def test_a_photo_stays_in_colour(image):
    assert not is_composite([tile(image)], (0, 1, 2))


@pytest.mark.parametrize(
    ("impulses", "density", "values"), [("auto", 0.15, (0, 255)), ("random", 0.3, range(256))]
)
def test_dense_impulses_part_no_photo(impulses, density, values):
    shots = (noisy(scene(150, 200, 3, seed), sigma) for seed in range(20) for sigma in (5, 10))
    hits = (hit(shot, density, values)[0] for shot in shots)
    image = next(each for each in hits if is_composite([tile(each)], (0, 1, 2)))
    _, pipeline = plan(as_image(image), fa.Denoiser(noise=5.0, impulses=impulses), 1)
    assert len(pipeline.branches) == 1


def test_a_composite_still_has_one_model_to_save():
    assert fa.estimate_noise(noisy(stains(0), 5)).channels == 3
