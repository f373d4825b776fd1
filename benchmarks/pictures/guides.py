"""The guides' pictures, of simulated data: python -m benchmarks.pictures.guides docs/images"""

import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

import fewatoms as fa
from tests import peers, phantoms

SIDE = 256


def ultrasound():
    scan, truth, inside = phantoms.ultrasound(4, SIDE, (1.2, 2), 2, sector=True)
    blur = peers.best_blur(scan, truth, inside) * inside
    return scan, ("best blur", blur), fa.denoise(scan, "ultrasound", keep_faint=True), (30, 220)


def ct():
    body = np.hypot(*(np.indices((SIDE, SIDE)) / SIDE - 0.5)) < 0.47
    organs = 160 * phantoms.regions(np.random.default_rng(3), SIDE, 4, (0.08, 0.2))
    lesions = -30 * phantoms.discs(SIDE, 10, 64)
    scan = ndimage.gaussian_filter(np.where(body, 50 + organs + lesions, -1000), 0.5)
    scan += phantoms.ct_noise(0, SIDE)
    blur = ndimage.gaussian_filter(scan, 1)
    return scan, ("smoother kernel", blur), fa.denoise(scan, keep_faint="lesions"), (-100, 200)


def radar():
    noisy = phantoms.radar(12, SIDE, 2)[0]
    before, lee, after = np.log([noisy, peers.lee(noisy, 2), fa.denoise(noisy, keep_faint=True)])
    return before, ("Lee, 7 x 7", lee), after, (-5.5, -0.5)


def stripes():
    photo = Image.open(files("fewatoms.cli") / "astronaut.webp").convert("L")
    rng, clean = np.random.default_rng(0), np.float64(photo)[20 : 20 + SIDE, 100 : 100 + SIDE]
    noisy = rng.normal(phantoms.column_stripes(rng, clean, "gains", 10), 8)
    matched = fa.denoise(peers.moment_matching(noisy, 4))
    return noisy, ("moment matching", matched), fa.denoise(noisy, stripes="columns"), (0, 255)


def stars():
    field = phantoms.star_field(1, SIDE // 2, 1.1)[0]
    blur = ndimage.gaussian_filter(field, 1.1)
    return field, ("blur", blur), fa.denoise(field, keep_faint="stars"), (98, 108)


def tomogram():
    noisy = np.float32(phantoms.tomogram(10, (48, SIDE // 2, SIDE // 2))[0])
    blur = ndimage.gaussian_filter(noisy, 1.2)
    return noisy[24], ("blur", blur[24]), fa.denoise(noisy, keep_faint=True)[24], (70, 165)


def labelled(pixels, name, side=SIDE):
    panel = Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST)
    style = {"font_size": 15, "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(panel).text((6, side - 24), name, "white", **style)
    return panel


def drawn(before, peer, after, window):
    picture = Image.new("L", (3 * SIDE + 8, SIDE), "white")
    for place, (name, pixels) in enumerate([("input", before), peer, ("fewatoms", after)]):
        levels = np.interp(pixels, window, (0, 255)).astype(np.uint8)
        picture.paste(labelled(levels, name), (place * (SIDE + 4), 0))
    return picture


if __name__ == "__main__":
    for example in ultrasound, ct, radar, stripes, stars, tomogram:
        drawn(*example()).save(Path(sys.argv[1]) / f"{example.__name__}.jpg", quality=82)
