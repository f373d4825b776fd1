"""Nikon's ND2, read a frame at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from pathlib import Path

import numpy as np

from fewatoms.base.regions import Slices
from fewatoms.errors import require
from fewatoms.io.lazy import BlockCache
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.microscopy.vendor import Acquisition, Index, VendorFile

nd2 = require("nd2", "microscopy")


class Nd2(VendorFile):
    def acquisitions(self, path: Path, stack: ExitStack) -> Iterator[Acquisition]:
        file = stack.enter_context(nd2.ND2File(stack.enter_context(path.open("rb"))))
        stated, dtype, cache = file.attributes, file.dtype, BlockCache()
        loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
        samples = (file.sizes["S"],) if "S" in file.sizes else ()
        plane = (stated.heightPx, stated.widthPx, *samples)
        frame = (file.sizes.get("C", 1), *plane)
        check_size(frame, dtype)
        is_bgr = bool(samples) and not file.is_legacy
        frame_bytes = prod(frame) * dtype.itemsize
        if not stated.compressionType:  # or the library would make up frames of zeros
            check_length(stated.sequenceCount * frame_bytes, path.stat().st_size)
        if stated.sequenceCount < (planned := prod(loops.values())):
            self.notes.append(f"only {stated.sequenceCount} of its {planned} frames were recorded")

        def read(index: Index, window: Slices) -> np.ndarray:
            number = int(
                np.ravel_multi_index([0, *map(index.__getitem__, loops)], [1, *loops.values()])
            )
            if number >= stated.sequenceCount:
                return np.zeros((), dtype)
            values = cache.get(
                number, lambda: np.array(file.read_frame(number)).reshape(frame), 8 * frame_bytes
            )
            return (values[..., ::-1] if is_bgr else values)[index["C"]][window]

        kinds = {loop.type: loop.parameters for loop in file.experiment}
        points = kinds["XYPosLoop"].points if "XYPosLoop" in kinds else []

        def stage(index: Index) -> tuple[float, float] | None:
            point = points[index.get("P", 0)].stagePositionUm if points else None
            return point and (point.y, point.x)

        channels = file.metadata.channels or []
        volume = channels[0].volume if channels else None
        known = (
            zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True) if volume else ()
        )
        yield Acquisition(
            "",
            loops | {"C": frame[0]},
            plane,
            dtype,
            read,
            voxel={axis: size for axis, size, calibrated in known if calibrated},
            channels=[each.channel.name for each in channels],
            interval=kinds["TimeLoop"].periodMs / 1000 if "TimeLoop" in kinds else 0.0,
            stage=stage,
        )
