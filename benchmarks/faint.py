"""How much of a faint feature survives, with the noise estimated."""

import numpy as np

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise as add_white_noise
from benchmarks.common import images, real_pairs, score
from fewatoms.noise.simulation import add_noise, blur_kernel, ramp_kernel

WAYS = [("unrolled", True), ("unrolled", False), ("ksvd", True), ("ksvd", False)]
HEADINGS = [method + (", keep_faint" if keep else "") for method, keep in WAYS]
SIDE = 288


def distances(period):
    """To the nearest of a grid of centres, which lie anywhere within their pixels."""
    count = SIDE // period
    shifts = np.random.default_rng(0).uniform(-2, 2, (2, count, 1, count, 1))
    y, x = np.mgrid[:period, :period][:, None, :, None] - period / 2 - shifts
    return np.hypot(y, x).reshape(SIDE, SIDE)


def shares_kept(feature, apertures, noise, background=0.0):
    """Under one field of noise and its negative, so that the noise's own sum cancels."""
    field = add_noise(0 * feature, noise)
    for method, keep in WAYS:
        options = {"method": method, "keep_faint": keep, "threads": THREADS}
        found = sum(
            present * fa.denoise(background + (present > 0) * feature + sign * field, **options)
            for sign in (1, -1)
            for present in ((1, -1) if np.any(background) else (1,))
        )
        yield " / ".join(f"{found[a].sum() / 2 / feature[a].sum():.1%}" for a in apertures)


def spots(data):
    """The share of the sum within 4 pixels that is kept, for spots of 1.2 px in white noise."""
    yield "a spot's peak, in sigmas", *HEADINGS
    radius = distances(32)
    for peak in 1, 2, 3, 5, 10, 20:
        feature = peak * np.exp(-0.5 * (radius / 1.2) ** 2)
        yield peak, *shares_kept(feature, [radius <= 4], fa.NoiseModel.white(1))


def discs(data):
    """The share of the contrast that is kept."""
    yield "discs of radius 8 px (within 6 px / whole): contrast / sigma", "noise", *HEADINGS
    inside, ct = distances(48) <= 8, fa.NoiseModel.filtered(1, ramp_kernel())
    regions = [distances(48) <= 6, inside]
    for contrast in 0.25, 0.5, 1, 2:
        yield contrast, "CT", *shares_kept(contrast * inside, regions, ct)
    blurred = fa.NoiseModel.filtered(1, blur_kernel(0.7))
    yield 1, "blurred by 0.7 px", *shares_kept(1.0 * inside, regions, blurred)


def specks(data):
    """Summed within 3 pixels, on a radiograph with added noise of 2% of the crop's range."""
    import pydicom

    yield "specks of 0.8 px in an X-ray: peak / sigma", *HEADINGS
    ray = pydicom.dcmread(data / "files/dicom/RG3_J2KI.dcm").pixel_array[
        700 : 700 + SIDE, 700 : 700 + SIDE
    ]
    radius, noise = distances(32), fa.NoiseModel.filtered(1, blur_kernel(0.5))
    for peak in 3, 5, 7, 10:
        feature = peak * np.exp(-0.5 * (radius / 0.8) ** 2)
        yield peak, *shares_kept(feature, [radius <= 3], noise, 50 * np.float64(ray) / np.ptp(ray))


def cost(data):
    yield "dB, noise estimated", *HEADINGS
    cleans = images(data, "set12")[:7]
    microscope = [(c, np.float32(n)) for n, c in real_pairs(data, "fmd", 12)]
    sets = {
        "7 of set12, sigma 25": [(c, add_white_noise(c, 25, i)) for i, c in enumerate(cleans)],
        "4 of fmd": microscope,
    }
    for name, pairs in sets.items():
        scores = [
            np.mean(
                [score(c, fa.denoise(n, method=m, keep_faint=k, threads=THREADS)) for c, n in pairs]
            )
            for m, k in WAYS
        ]
        yield name, *(f"{value:.2f}" for value in scores)


TABLES = [spots, discs, specks, cost]
