"""The README's picture, of real files: python -m benchmarks.pictures.readme DATA docs/images

Each file is denoised whole, with no options. docs/images/NOTICE credits them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import fewatoms as fa
from benchmarks.pictures.guides import labelled
from fewatoms.image import read_all
from fewatoms.io import open_document

SIDE, GAP = 232, 4
SCENES = {
    "CT": ("files/dicom_series/ct_head_ge/12.dcm", (205, 165), (10, 60), 1),
    "satellite radar": ("field/sar/s1_hill_1_1.tif", (110, 170), (0, 0.12), 0.6),
    "microscope": ("fmd/noisy/TwoPhoton_BPAE_R_1.png", (140, 140), (6, 55), 0.8),
    "photo at dusk": ("field/photo/jozef_single.jpg", (190, 300), (0, 190), 0.8),
}
"""The file, the top left of the part that is shown, the values of black and white, and a gamma."""


def values_of(path):
    with open_document([path]) as document:
        (image,) = document.images
        return read_all(image.pixels).squeeze() * float(image.scale) + image.offset


def before_and_after(source, corner, window, gamma):
    part = tuple(slice(start, start + SIDE) for start in corner)
    with tempfile.TemporaryDirectory() as folder:
        fa.denoise_file(source, target := Path(folder, source.name))
        pair = [values_of(path)[part] for path in (source, target)]
    return (255 * np.interp(pair, window, (0, 1)) ** gamma).astype(np.uint8)


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:])
    step = SIDE + GAP
    picture = Image.new("RGB", (len(SCENES) * step - GAP, 2 * step - GAP), "white")
    for column, (name, (path, *view)) in enumerate(SCENES.items()):
        before, after = before_and_after(data / path, *view)
        picture.paste(labelled(before, name, SIDE), (column * step, 0))
        picture.paste(labelled(after, "denoised", SIDE), (column * step, step))
    picture.save(folder / "real-files.jpg", quality=80)
