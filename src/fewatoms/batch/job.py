"""One document of a batch, and how a later run knows that it is finished."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fewatoms.base.atomic import SIDECARS, staged
from fewatoms.errors import FewatomsError, FileError
from fewatoms.io.failures import failing_as


@dataclass(frozen=True)
class Job:
    """One file, or the files of a DICOM series, and a target for each."""

    sources: tuple[Path, ...]
    targets: tuple[Path, ...] = ()
    problem: FewatomsError | None = None
    """Why it cannot run. A `NotAnImageError` is a file to skip, and no failure."""
    records: Path | None = None
    """A hidden folder with an empty file for each result, named by a hash of the settings, the
    sources' contents and the result's contents. Making one is atomic, and it holds no path."""

    @contextmanager
    def writing(self, settings: str, *, force: bool = False) -> Iterator[list[Path] | None]:
        """Temporary paths that become the targets, or None if there is nothing left to do.

        Without `force`, a target is replaced only if it came from these sources and `settings`.
        """
        if self.problem:
            raise self.problem
        with failing_as("cannot be read"):
            inputs_hash = self._inputs_hash(settings)
            present = [] if force else [path for path in self.targets if os.path.lexists(path)]
            for target in present:
                if not (self.records and (self.records / _record(inputs_hash, target)).exists()):
                    origin = ", and was not made from this input and these settings"
                    raise FileError(
                        f"{target} exists{origin if self.records else ''}: --force replaces it"
                    )
        if len(present) == len(self.targets):
            yield None
            return
        with staged(self.targets) as temporaries:
            yield temporaries
            # Recorded before the rename, so that a kill never leaves a result without its record.
            if self.records:
                self.records.mkdir(exist_ok=True)
                for temporary in temporaries:
                    (self.records / _record(inputs_hash, temporary)).touch()
                # A series is whole or due again: never part of one run and part of another.
                for target in self.targets[1:]:
                    target.unlink(missing_ok=True)

    def _inputs_hash(self, settings: str) -> bytes:
        if self.records is None:
            return b""
        inputs_hash = hashlib.sha256(os.fsencode(settings))
        for source in self.sources:
            for ending in ("", *SIDECARS):
                inputs_hash.update(_contents(Path(f"{source}{ending}")))
        return inputs_hash.digest()


def _record(inputs_hash: bytes, result: Path) -> str:
    return hashlib.sha256(inputs_hash + _contents(result)).hexdigest()[:32]


def _contents(path: Path) -> bytes:
    """A hash of a file, or of the files in a folder with their names."""
    total = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if os.path.isfile(part):  # noqa: PTH113  (Path.is_file raises on too long a name)
            with part.open("rb") as file:
                total.update(os.fsencode(part.relative_to(path).as_posix()))
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.digest()
