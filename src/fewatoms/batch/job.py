"""One document of a batch, and how a later run knows that it is finished."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fewatoms.base.atomic import locked, staged
from fewatoms.errors import FewatomsError, FileError
from fewatoms.io import sidecars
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
    folders: tuple[Path, ...] = ()
    """The searched folders that hold the sources. What they keep private stays private."""

    @contextmanager
    def writing(self, settings: str, *, force: bool = False) -> Iterator[list[Path] | None]:
        """Temporary paths that become the targets, or None if there is nothing left to do.

        Without `force`, a target is replaced only if it came from these sources and `settings`.
        """
        if self.problem:
            raise self.problem
        with failing_as("cannot be read"):
            inputs_hash = self._inputs_hash(settings)
        with ExitStack() as stack:
            finished = not force and self._is_finished(inputs_hash)
            if not finished:
                stack.enter_context(locked(self.targets[0]))
                finished = not force and self._is_finished(inputs_hash)  # by another run, meanwhile
            if finished:
                yield None
                return
            with failing_as("cannot be read"):
                alone = len(self.sources) == 1
                others = sidecars.in_the_way(self.sources[0], self.targets[0]) if alone else []
            if others and not force:
                raise FileError(
                    f"{others[0]} exists, and would pass for the result's: --force removes it"
                )
            temporaries = stack.enter_context(staged(self.targets, [*self.sources, *self.folders]))
            yield temporaries
            for path in others:
                path.unlink(missing_ok=True)
            # Recorded before the rename, so that a kill never leaves a result without its record.
            if self.records:
                self.records.mkdir(exist_ok=True)
                for temporary in temporaries:
                    (self.records / _record(inputs_hash, temporary)).touch()
                # A series is whole or due again: never part of one run and part of another.
                for target in self.targets[1:]:
                    target.unlink(missing_ok=True)

    def _is_finished(self, inputs_hash: bytes) -> bool:
        """It is an error if a target exists that was not made from these inputs."""
        present = [path for path in self.targets if os.path.lexists(path)]
        with failing_as("cannot be read"):
            for target in present:
                if not (self.records and (self.records / _record(inputs_hash, target)).exists()):
                    origin = ", and was not made from this input and these settings"
                    raise FileError(
                        f"{target} exists{origin if self.records else ''}: --force replaces it"
                    )
        return len(present) == len(self.targets)

    def _inputs_hash(self, settings: str) -> bytes:
        if self.records is None:
            return b""
        inputs_hash = hashlib.sha256(os.fsencode(settings))
        for source in self.sources:
            for path in (source, *sidecars.all_of(source)):
                inputs_hash.update(_contents(path))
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
