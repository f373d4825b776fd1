"""NIfTI-1 and NIfTI-2. The header and its extensions go back byte for byte."""

from collections.abc import Sequence
from io import SEEK_CUR, BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.base.regions import whole
from fewatoms.errors import FileError, NotAnImageError, require
from fewatoms.image import Image, Pixels
from fewatoms.io import packing
from fewatoms.io.document import Document
from fewatoms.io.limits import check_length, check_size

nibabel = require("nibabel", "medical")

_FRAME_AXES = "TUVW"
_IMAGE_INTENTS = 0, 2001, 2003, 2004  # none, time series, RGB and RGBA
_MOST_HEADER_BYTES = 1 << 28


class Nifti(Document):
    def __init__(self, sources: Sequence[Path]) -> None:
        (path,) = sources
        with packing.opened(path) as file:
            header, self._head = _read_header(file)
            self._stored, shape = header.get_data_dtype(), header.get_data_shape()
            check_size(shape, self._stored)
            voxels = np.empty(shape[::-1], self._stored)
            check_length(voxels.nbytes, file.readinto(voxels.reshape(-1).view(np.uint8).data))
            file.seek(_MOST_HEADER_BYTES, SEEK_CUR)  # gzip checks its sum only at the very end
            if file.read(1):
                raise FileError("it is damaged: it is far longer than its header says")
        self.images = [_image(header, voxels)]

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        (target,), (result,) = targets, pixels
        dtype = np.dtype(result.dtype).newbyteorder(self._stored.byteorder)
        axes = self.images[0].axes
        frame_axes = len(axes) - len(axes.lstrip(_FRAME_AXES))
        volume = whole(result.shape[frame_axes:])
        with packing.created(target) as file:
            file.write(self._head)
            for frame in np.ndindex(*result.shape[:frame_axes]):
                window = (*(slice(index, index + 1) for index in frame), *volume)
                file.write(np.ascontiguousarray(result[window], dtype).data.cast("B"))


def _read_header(file: BufferedIOBase) -> tuple[Any, bytes]:
    """The parsed header, and every byte before the first voxel."""
    head = file.read(348)
    kind = nibabel.Nifti2Header if head[4:7] == b"n+2" else nibabel.Nifti1Header
    head += file.read(kind.single_vox_offset - len(head))
    check_length(kind.single_vox_offset, len(head))
    header = kind(head[: kind.sizeof_hdr], check=False)
    offset = max(int(header["vox_offset"]), len(head))
    if offset > _MOST_HEADER_BYTES:
        raise FileError(f"its header claims to be {offset:,} bytes long")
    head += file.read(offset - len(head))
    check_length(offset, len(head))
    return header, head


def _image(header: Any, voxels: np.ndarray) -> Image:
    shape = voxels.shape[::-1]
    zooms = [float(zoom) if 0 < zoom < np.inf else 1.0 for zoom in abs(header["pixdim"][1:4])]
    spatial = [axis for axis, size in enumerate(shape[:3]) if size > 1]
    if len(spatial) < 2:
        raise NotAnImageError("it holds a list of values, such as a surface's, and no image")
    aligned = True
    if len(spatial) == 3:
        # Thick slices may be stacked along any axis, once a file has been reoriented.
        depth = max(spatial, key=lambda axis: zooms[axis] * (1.2 if axis == 2 else 1))
        spatial = [*(axis for axis in spatial if axis != depth), depth]
        aligned = not _sheared(header, spatial)
    letters = dict(zip(spatial, "XYZ", strict=False))
    letters |= {3 + n: _FRAME_AXES[n] for n, size in enumerate(shape[3:]) if size > 1}
    axes = "".join(letters[axis] for axis in sorted(letters, reverse=True))

    pixels = voxels.squeeze()
    if voxels.dtype.names:
        pixels, axes = pixels[..., None].view(np.uint8), axes + "S"
    else:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if pixels.dtype.kind == "c":  # the real and imaginary parts are two images
            pixels, axes = pixels[..., None].view(pixels.real.dtype), axes + "C"
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
    scaled = 0 < abs(slope) < np.inf and "S" not in axes
    x, y, *z = (zooms[axis] for axis in spatial)
    return Image(
        pixels,
        axes,
        kept=(3,) if "A" in (voxels.dtype.names or ()) else (),
        spacing=(z[0], y, x) if z else None,
        aligned_slices=aligned,
        scale=slope if scaled else 1.0,
        offset=intercept if scaled and np.isfinite(intercept) else 0.0,
        scientific=True,
        unsuitable=_unsuitable(header),
    )


def _sheared(header: Any, spatial: Sequence[int]) -> bool:
    """Whether each slice lies more than a tenth of a pixel aside, as under gantry tilt."""
    if not header["sform_code"]:
        return False
    *plane, depth = header.get_sform()[:3, :3].T[list(spatial)]
    return any(abs(side @ depth) > 0.1 * (side @ side) for side in plane)


def _unsuitable(header: Any) -> str | None:
    intent = int(header["intent_code"])
    if intent in _IMAGE_INTENTS:
        return None
    name = nibabel.nifti1.intent_codes.label.get(intent, intent)
    return f"its header marks it as a map of computed values (intent: {name})"
