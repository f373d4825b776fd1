"""From the inputs that a user names to jobs: which files go together, and where results go."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from fewatoms.base.archive import PathLike
from fewatoms.base.atomic import SIDECARS, is_store
from fewatoms.batch.job import Job
from fewatoms.errors import FewatomsError, FileError, InputError, MissingExtraError, NotAnImageError
from fewatoms.io import sidecars
from fewatoms.io.failures import failing_as
from fewatoms.io.formats import DICOM, ZARR, identify, named_format, suffix_of

MARK = ".denoised"
RECORDS = ".fewatoms"
_MARKED = re.compile(re.escape(MARK) + r"(-\d+)?(?=\.|$)")


@dataclass(frozen=True)
class _Found:
    path: Path
    root: Path
    """The input that it was found in, or the file itself."""
    problem: FewatomsError | None = None
    output_suffix: str | None = None
    series: tuple[Hashable, Hashable] | None = None
    """What tells its DICOM series from others, and what tells it from the rest of the series."""


def list_documents(inputs: Sequence[Path]) -> list[Job]:
    """One job without targets for each document in these files and folders."""
    return [
        Job(tuple(file.path for file in group), problem=group[0].problem)
        for group in _grouped(_find(inputs, None))
    ]


def means_folder(output: PathLike) -> bool:
    """Whether it is a folder, or is spelled as one, which only text can be."""
    spelled = os.fspath(output).endswith(("/", os.sep)) and named_format(Path(output)) is not ZARR
    return spelled or _is_folder(Path(output))


def plan_jobs(inputs: Sequence[Path], out: PathLike | None) -> list[Job]:
    """One job for each document, with targets that are neither inputs nor each other.

    `out` is a file for one input file, and else a folder. Without it, each result goes beside
    its source as NAME.denoised.EXT.
    """
    alone = len(inputs) == 1 and not _is_folder(inputs[0])
    output = None if out is None else Path(out)
    into_folder = out is not None and (not alone or means_folder(out))
    names_a_file = output and (os.path.lexists(output) or named_format(output))
    if output and into_folder and names_a_file and not _is_folder(output):
        raise InputError(f"{output} names a file, and these inputs need a folder")
    found = _find(inputs, output if into_folder else None)
    files = [file for file in found if file.problem is None]
    if output is None:
        targets = _distinct(files, [file.path for file in files], MARK)
    elif into_folder:
        targets = _distinct(files, [output / place for place in _places(files, inputs)], "")
    else:
        targets = {file.path: output for file in files}

    read = {_identity(file.path) for file in found} - {None}
    jobs = []
    for group in _grouped(found):
        first = group[0]
        job = Job(tuple(file.path for file in group), problem=first.problem)
        if job.problem is None:
            home = output or (first.path.parent if first.root == first.path else first.root)
            outputs = tuple(targets[source] for source in job.sources)
            if clash := next((each for each in outputs if _overwrites(each, read)), None):
                job = replace(job, problem=FileError(f"its output, {clash}, would change an input"))
            else:
                job = replace(job, targets=outputs, records=None if alone else home / RECORDS)
                job = replace(job, folders=_folders_searched(group)) if output else job
        jobs.append(job)
    return jobs


def _folders_searched(files: Sequence[_Found]) -> tuple[Path, ...]:
    return tuple({up for file in files for up in file.path.parents if up.is_relative_to(file.root)})


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_store(path)  # noqa: PTH112  (Path.is_dir can raise)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link that leads to one file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino or hash(path.resolve())


def _overwrites(target: Path, inputs: set[tuple[int, int] | None]) -> bool:
    """Whether the target is an input, or lies inside an input's Zarr store."""
    target = Path(os.path.realpath(target))
    return any(_identity(path) in inputs for path in (target, *target.parents))


def _find(inputs: Sequence[Path], output: Path | None) -> list[_Found]:
    """Every file once, without earlier results."""
    found: dict[tuple[Hashable, str], _Found] = {}
    named = set(inputs)
    for root in inputs:
        if _is_folder(root):
            files = _without_sidecars(
                [*_walk(root, root, {_identity(output)} if output else set())]
            )
            empty = FileError(f"it holds no files but hidden ones and results (NAME{MARK}.EXT)")
            files = files or [_Found(root, root, empty)]
        elif _is_result_of(root, named):  # as when a shell expands *.png on a second run
            continue
        else:
            files = [_examine(root, root)]
        for file in files:
            found.setdefault((_identity(file.path.parent), file.path.name), file)
    return list(found.values())


def _without_sidecars(files: list[_Found]) -> list[_Found]:
    if not any(isinstance(file.problem, NotAnImageError) for file in files):
        return files
    images = (file.path for file in files if file.problem is None)
    carried = {sidecar for path in images for sidecar in sidecars.by_stem(path).values()}
    return [file for file in files if file.problem is None or file.path not in carried]


def _is_result_of(path: Path, named: set[Path]) -> bool:
    return bool(_MARKED.search(path.name)) and path.parent / _MARKED.sub("", path.name) in named


def _walk(folder: Path, root: Path, seen: set[tuple[int, int] | None]) -> Iterator[_Found]:
    """Follows links, and enters no folder twice. Links come last, so real names are kept."""
    seen.add(_identity(folder))
    try:
        with failing_as("cannot be listed"):
            paths = sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path.name))
    except FileError as error:
        yield _Found(folder, root, error)
        return
    for path in paths:
        if path.name.startswith(".") or path.name.lower().endswith(SIDECARS):
            continue
        if not _is_folder(path):
            if not _MARKED.search(path.name):
                yield _examine(path, root)
        elif _identity(path) not in seen:
            yield from _walk(path, root, seen)


def _examine(path: Path, root: Path) -> _Found:
    try:
        with failing_as("cannot be opened"):
            format = identify(path)
        if format is DICOM:
            from fewatoms.io.dicom.reading import place_in_series

            return _Found(path, root, series=place_in_series(path))
    except MissingExtraError as error:  # one line for a folder, and not one for each slice
        return _Found(path, root, error, series=(root, path))
    except FewatomsError as error:
        return _Found(path, root, error)
    if format is None and named_format(path) is None:
        return _Found(
            path, root, NotAnImageError("it is in none of the formats that fewatoms reads")
        )
    return _Found(path, root, output_suffix=format.output_suffix if format else None)


def _grouped(found: Sequence[_Found]) -> list[list[_Found]]:
    """The files of a series together. A second copy of a series is a series of its own."""
    groups: dict[Hashable, list[_Found]] = {}
    copies: Counter[Hashable] = Counter()
    for file in found:
        copies[file.series] += 1
        key = (file.series[0], copies[file.series]) if file.series else file.path
        groups.setdefault(key, []).append(file)
    return list(groups.values())


def _places(files: Sequence[_Found], inputs: Sequence[Path]) -> list[Path]:
    """Where each file goes in the output folder.

    One folder gives its contents. Several inputs go under their names or, if two have the same
    name, under as much of their paths as differs.
    """
    if len(inputs) == 1 and _is_folder(inputs[0]):
        return [file.path.relative_to(file.root) for file in files]
    # Not resolve(): a link keeps its own name.
    roots = {file.root: Path(os.path.abspath(file.root)) for file in files}  # noqa: PTH100
    tops = {root: Path(full.name) for root, full in roots.items()}
    if len(set(tops.values())) < len(tops):
        columns = zip(*(full.parent.parts for full in roots.values()), strict=False)
        shared = next((n for n, parts in enumerate(columns) if len(set(parts)) > 1), None)
        if shared is None:
            shared = min(len(full.parent.parts) for full in roots.values())
        tops = {root: Path(*full.parts[max(shared, 1) :]) for root, full in roots.items()}
    return [tops[file.root] / file.path.relative_to(file.root) for file in files]


def _distinct(files: Sequence[_Found], places: Sequence[Path], mark: str) -> dict[Path, Path]:
    """A target for each file. Names that would meet, on any file system, get a number."""

    def named(file: _Found, place: Path, ending: str) -> Path:
        suffix = suffix_of(place)
        if place.name.lower().endswith(f".ome{suffix}"):  # which microscopy software looks for
            suffix = f".ome{suffix}"
        # The end of a DICOM file named by its UID is no suffix.
        cut = len(place.name) - (0 if suffix[1:].isdigit() else len(suffix))
        return place.with_name(place.name[:cut] + ending + (file.output_suffix or place.name[cut:]))

    def folded(path: Path) -> str:
        return unicodedata.normalize("NFD", os.path.realpath(path.parent) + "/" + path.name).lower()

    def is_renamed(pair: tuple[_Found, Path]) -> bool:
        return pair[0].output_suffix not in (None, suffix_of(pair[1]))

    pairs = sorted(zip(files, places, strict=True), key=is_renamed)
    wanted = {folded(named(file, place, mark)) for file, place in pairs}
    taken: set[str] = set()
    targets = {}
    for file, place in pairs:
        numbered = (named(file, place, f"{mark}-{number}") for number in count(2))
        spare = (path for path in numbered if folded(path) not in wanted)
        options = chain([named(file, place, mark)], spare)
        targets[file.path] = next(path for path in options if folded(path) not in taken)
        taken.add(folded(targets[file.path]))
    return targets
