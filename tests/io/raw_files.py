"""Small DNG files, and what LibRaw makes of them."""

import numpy as np
import pytest
import tifffile
from threadpoolctl import threadpool_limits

from fewatoms.noise.mosaic import pattern

BAYER, X_TRANS = pattern.BAYER.rows, pattern.X_TRANS.rows
BLACK, WHITE = 64, 4095


def dng_tags(pattern=None, orientation=1, tags=()):
    """`tags` are (code, type, count, value), and replace the usual ones."""
    matrix = [(3, 1), (-3, 2), (-1, 2), (-1, 1), (2, 1), (0, 1), (0, 1), (-1, 5), (1, 1)]
    usual = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, np.ravel(matrix).tolist()),
        (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),
    ]
    if pattern:
        usual += [
            (33421, "H", 2, np.shape(pattern)),
            (33422, "B", np.size(pattern), np.ravel(pattern).tolist()),
        ]
    return list({tag[0]: tag for tag in [*usual, *tags]}.values())


def write_dng(path, samples, pattern=None, orientation=1, tags=(), **options):
    tifffile.imwrite(
        path,
        samples,
        photometric="cfa" if pattern else "linear_raw" if samples.ndim == 3 else None,
        planarconfig="contig" if samples.ndim == 3 else None,
        extratags=dng_tags(pattern, orientation, tags),
        metadata=None,
        **options,
    )
    if samples.ndim == 2 and not pattern:  # tifffile takes linear data to be colour
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags[262].overwrite(34892)
    return path


def opened(path):
    return pytest.importorskip("rawpy").imread(str(path))


def develop(path):
    with opened(path) as raw, threadpool_limits(1):
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        return raw.postprocess(output_bps=16, gamma=(2.4, 12.92), **options)


def counts_of(path):
    with opened(path) as raw:
        return raw.raw_image.copy()
