"""MRC and CCP4 maps, tomograms and image stacks, of any size."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.base.regions import Slices
from fewatoms.errors import FileError, require
from fewatoms.image import Image, Pixels, Spacing
from fewatoms.io import packing
from fewatoms.io.axes import voxel_size
from fewatoms.io.convertible import COMPLEX_REASON, Convertible, Metadata
from fewatoms.io.lazy import Block, Derived, copy_range
from fewatoms.io.limits import check_length, check_size

_HEADER = require("mrcfile.dtypes", "microscopy").HEADER_DTYPE
_utils = require("mrcfile.utils", "microscopy")
_LABEL = b"fewatoms: denoised"
_IMOD = 1146047817
_VOLUME_SUFFIXES = {".map", ".rec", ".ccp4"}


class Mrc(Convertible):
    def __init__(self, sources: Sequence[Path]) -> None:
        with ExitStack() as stack:
            self._read(stack.enter_context(packing.unpacked(sources[0])), sources[0])
            self._cleanup = stack.pop_all()

    def _read(self, path: Path, name: Path) -> None:
        self.header = header = _read_header(path)
        dtype = _dtype(header)
        count, rows, columns = (int(header[side]) for side in ("nz", "ny", "nx"))
        suffixes = {suffix.lower() for suffix in name.suffixes[-2:]}
        depth = int(header["mz"])
        if _utils.spacegroup_is_volume_stack(header["ispg"]) and depth > 0 and count % depth == 0:
            sizes = {"T": count // depth, "Z": depth}
        elif header["ispg"] > 0 or suffixes & {".mrcs", *_VOLUME_SUFFIXES}:
            sizes = {"Z": count}
        else:
            sizes, self.guessed_axes = {"T": count}, "TYX" if count > 1 else None
        sizes = {axis: size for axis, size in sizes.items() if size != 1}
        shape = (*sizes.values(), rows, columns)
        check_size(shape, dtype, streamed=True)
        if header["nsymbt"] < 0:
            raise FileError("it is damaged: its extended header has a negative length")
        self.block = Block(path, _HEADER.itemsize + int(header["nsymbt"]), shape, dtype)
        check_length(self.block.end, path.stat().st_size)
        # A tomogram is a slab. A map is named so, is a cube, or has a crystal's symmetry.
        is_map = suffixes & {".map", ".ccp4"} or count == rows == columns or header["ispg"] > 1
        self.images = [
            Image(
                self.block,
                "".join(sizes) + "YX",
                spacing=_spacing(header),
                aligned_slices=".mrcs" not in suffixes,  # particles have nothing in common
                scientific=True,
                modality="density map" if is_map else "",
                unsuitable=COMPLEX_REASON if dtype.kind == "c" else None,
            )
        ]

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        block, statistics = self.block, _Statistics(pixels[0])
        with packing.packed_afterwards(targets[0]) as target, block.path.open("rb") as old:
            with target.open("wb") as new:
                copy_range(old, new, 0, block.offset)
                new.seek(block.end)
                copy_range(old, new, block.end, block.path.stat().st_size)
            watched = Derived(block.shape, block.dtype, statistics.read)
            replace(block, path=target).fill(watched, self.images[0].axes)
            header = self.header.copy()
            statistics.state_in(header)
            if 0 <= (count := int(header["nlabl"])) < len(header["label"]):
                header["label"][count], header["nlabl"] = _LABEL.ljust(80), count + 1
            with target.open("r+b") as new:
                new.write(header.tobytes())

    def metadata(self) -> Metadata:
        return Metadata(others=("the MRC header (the voxel size and origin too)",))

    def close(self) -> None:
        self._cleanup.close()


class _Statistics:
    """Of the finite values that are read through it, each once."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self.parts: list[tuple[float, ...]] = []

    def read(self, window: Slices) -> np.ndarray:
        values = np.asarray(self.pixels[window])
        for part in np.array_split(values.real.ravel(), -(-values.size // 2**16)):  # in cache
            if len(part := part[np.isfinite(part)].astype(np.float64)):
                self.parts.append((len(part), part.min(), part.max(), part.mean(), part.var()))
        return values

    def state_in(self, header: Any) -> None:
        if self.parts:
            counts, lows, highs, means, variances = np.array(self.parts).T
            mean = np.average(means, weights=counts)
            header["dmin"], header["dmax"], header["dmean"] = lows.min(), highs.max(), mean
            header["rms"] = np.average(variances + (means - mean) ** 2, weights=counts) ** 0.5


def _read_header(path: Path) -> Any:
    """In whichever byte order gives the smaller sizes. Many files state theirs wrongly."""
    with path.open("rb") as file:
        data = file.read(_HEADER.itemsize)
    check_length(_HEADER.itemsize, len(data))
    headers = (np.frombuffer(data, _HEADER.newbyteorder(order)).reshape(()) for order in "<>")
    return min(headers, key=lambda h: sum(abs(int(h[name])) for name in ("nx", "ny", "nz", "mode")))


def _dtype(header: Any) -> np.dtype:
    if header["mode"] not in (0, 1, 2, 4, 6, 12):
        raise FileError(f"its MRC mode ({header['mode']}) is not one that fewatoms reads")
    if header["mode"] == 0:  # signed by the standard, but not in older files and IMOD's
        stamp, flags = np.frombuffer(header.tobytes()[152:160], header["mode"].dtype)
        if not flags & 1 if stamp == _IMOD else header["dmin"] >= 0 and header["dmax"] > 127:
            return np.dtype(np.uint8)
    return _utils.dtype_from_mode(header["mode"]).newbyteorder(header["mode"].dtype.byteorder)


def _spacing(header: Any) -> Spacing | None:
    """Along sections, rows and columns, which may run along any of the cell's axes."""
    order = [int(header[name]) for name in ("maps", "mapr", "mapc")]
    axes = ["xyz"[number - 1] for number in (order if sorted(order) == [1, 2, 3] else (3, 2, 1))]
    sizes = [float(header["cella"][axis]) / max(int(header[f"m{axis}"]), 1) for axis in axes]
    return voxel_size(sizes, ["Å"] * 3)
