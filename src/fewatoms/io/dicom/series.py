"""The files of one series, as images and back."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fewatoms.errors import FileError
from fewatoms.image import Pixels, read_all
from fewatoms.io.dicom.decoding import decode
from fewatoms.io.dicom.derived import Derivation
from fewatoms.io.dicom.frames import Frame, describe
from fewatoms.io.dicom.reading import read_dataset, without_patient_details
from fewatoms.io.dicom.stacks import stacks
from fewatoms.io.document import Document
from fewatoms.io.limits import MAX_BYTES


class Dicom(Document):
    """One image for each kind of frame in a series, such as each echo."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self._sources = sources
        files: list[np.ndarray] = []
        frames: list[Frame] = []
        held = 0
        for number, path in enumerate(sources):
            with self._naming_in_errors(path, "its DICOM header is truncated or damaged"):
                dataset = read_dataset(path)
                files.append(decode(dataset))
                frames += describe(dataset, files[-1], number)
            held += files[-1].nbytes
            if held > MAX_BYTES:
                raise FileError(f"the series is above the limit of {MAX_BYTES >> 30} GiB")
        self._stacks = list(stacks(frames))
        self._stored = [
            np.stack([files[frame.file][frame.index] for frame in stack.frames])
            for stack in self._stacks
        ]
        self.images = [
            stack.image(stored) for stack, stored in zip(self._stacks, self._stored, strict=True)
        ]

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        planes: list[dict[int, np.ndarray]] = [{} for _ in self._sources]
        denoised: set[int] = set()
        ends = []
        for stack, stored, result in zip(self._stacks, self._stored, pixels, strict=True):
            if not stack.kind.unsuitable:
                stored = stack.to_stored(np.asarray(read_all(result)), stored)
                denoised.update(frame.file for frame in stack.frames)
            ends += [stored.min().item(), stored.max().item()]
            for frame, plane in zip(stack.frames, stored, strict=True):
                planes[frame.file][frame.index] = plane

        derivation = Derivation((min(ends), max(ends)))
        for number, (source, target) in enumerate(zip(self._sources, targets, strict=True)):
            if number not in denoised:  # still the same instance, so it keeps its UIDs
                shutil.copyfile(source, target)
                continue
            frames = np.stack([plane for _, plane in sorted(planes[number].items())])
            with self._naming_in_errors(
                source, "its DICOM header is too damaged to be written again"
            ):
                encoded = derivation.encode(read_dataset(source), frames)
            target.write_bytes(encoded)
        self.notes = list(derivation.notes)

    @contextmanager
    def _naming_in_errors(self, path: Path, failure: str) -> Iterator[None]:
        try:
            with without_patient_details(failure):
                yield
        except FileError as error:
            if len(self._sources) == 1:
                raise
            raise FileError(f"{path.name}, of this series: {error}") from None
