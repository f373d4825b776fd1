"""Using GDAL with bounded memory, and on local TIFF files alone.

GDAL opens a file's overviews and mask with any of its drivers, some of which fetch URLs, and
follows a tag that says where the overviews are. So these are checked before it looks at them.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from fewatoms.errors import FileError

_LEAST_CACHE, _MOST_CACHE = 32 << 20, 2 << 30
_TILE_SIDE = 768
"""About the side of the largest window that the denoiser reads."""
_SETTINGS = {
    # Sidecars are then found by the exact names that are checked, without listing the folder.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_TIFF_INTERNAL_MASK": "YES",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_PAM_ENABLED": "YES",
    "GTIFF_REPORT_COMPD_CS": "YES",
}


@contextmanager
def gdal(cache_bytes: int = _LEAST_CACHE) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=cache_bytes, **_SETTINGS):
            yield
    except RasterioIOError as error:  # its own text only points to its cause
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise OSError(str(cause)) from error


def cache_for(dataset: Any, sample_bytes: int) -> int:
    """Room for the blocks under one tile, which in a file of strips have its full width."""
    rows, columns = (_TILE_SIDE + side for side in dataset.block_shapes[0])
    size = rows * min(columns, dataset.width) * dataset.count * sample_bytes
    return min(max(size, _LEAST_CACHE), _MOST_CACHE)


def open_tiff(path: Path, mode: str = "r", **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        # An absolute path is never taken for a URL or a driver's prefix.
        return rasterio.open(path.absolute(), mode, driver="GTiff", **options)


def open_checked(path: Path) -> Any:
    """Open a TIFF whose sidecars, and theirs, can lead GDAL nowhere else."""
    for ending in (".aux", ".AUX"):
        for sidecar in (path.with_suffix(ending), Path(f"{path}{ending}")):
            _check_start(sidecar, rb"EHFA_HEADER_TAG\0")
    for ending in (".ovr", ".OVR", ".msk", ".MSK"):
        if _check_start(sidecar := Path(f"{path}{ending}"), rb"II[*+]\0|MM\0[*+]"):
            open_checked(sidecar).close()
    dataset = open_tiff(path)
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        dataset.close()
        raise FileError("it says that its overviews are in another place, which is not followed")
    return dataset


def _check_start(sidecar: Path, signature: bytes) -> bool:
    """Whether the sidecar is there. It is an error if it is something else than its name says."""
    if not sidecar.is_file():
        return False
    with sidecar.open("rb") as file:
        if not re.match(signature, file.read(16)):
            raise FileError(f"its sidecar {sidecar.name} is not what its name says: move it away")
    return True
