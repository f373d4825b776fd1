"""What every file format offers: images to denoise, and a way to write them back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from fewatoms.image import Image, Pixels
from fewatoms.io.packing import copy_as_named


class Document(ABC):
    """An open file, or the files of one DICOM series."""

    images: Sequence[Image]
    notes: Sequence[str] = ()
    """One line for each thing that cannot be carried over. Never any patient's details."""
    quality: int | None = None
    """What the user asks of lossy compression, from 1 to 100. It is set before `write`."""

    @abstractmethod
    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        """Write this document again with other pixels, and all else as it was.

        There is one target for each source file, and one `Pixels` for each image, of its shape
        and dtype. They may be computed as they are read, so read each part once: frame by
        frame, top to bottom, in full-width strips that take all the channels and, where memory
        allows, many slices. The targets are temporary names, with the final suffix.
        """

    def copy(self, sources: Sequence[Path], targets: Sequence[Path]) -> None:
        """Write this document again as it is, for a result in which nothing changed."""
        for source, target in zip(sources, targets, strict=True):
            copy_as_named(source, target)

    def close(self) -> None:  # noqa: B027  (most formats hold nothing open)
        """Release open files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
