"""Opening the images that a command names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fewatoms.cli.console import about, say
from fewatoms.errors import FileError, NotAnImageError

if TYPE_CHECKING:
    from fewatoms.batch.job import Job
    from fewatoms.image import Image


def documents(paths: Sequence[Path]) -> list["Job"]:
    """The files and series in `paths`. What a folder holds besides is skipped with a line."""
    from fewatoms.batch.finding import list_documents

    jobs = []
    for job in list_documents(paths):
        if isinstance(job.problem, NotAnImageError) and job.sources[0] not in paths:
            say(f"{job.sources[0]}: skipped: {job.problem}", problem=True)
        else:
            jobs.append(job)
    if not jobs:
        raise FileError(f"there is no image in {', '.join(map(str, paths))}")
    return jobs


@contextmanager
def main_image(job: "Job", axes: str | None = None) -> Iterator["Image"]:
    from fewatoms.io import open_document

    with about(job.sources[0]):
        if job.problem:
            raise job.problem
        with open_document(job.sources, axes=axes) as document:
            yield document.images[0]


def only_document(path: Path) -> "Job":
    jobs = documents([path])
    if len(jobs) > 1:
        raise FileError(f"{path} holds {len(jobs)} files or series: name one")
    return jobs[0]


def sources_of(jobs: Sequence["Job"]) -> list[Path]:
    return [path for job in jobs for path in job.sources]
