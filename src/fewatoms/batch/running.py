"""Sharing a batch's jobs among threads, processes or a cluster."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from fewatoms.base.parallel import map_threads, thread_count
from fewatoms.base.regions import size_of
from fewatoms.batch.job import Job
from fewatoms.batch.processes import map_processes
from fewatoms.batch.task import FileTask, Observer, Outcome
from fewatoms.denoising.tiling.tiles import Scheduler

_SMALL_FILE_BYTES = 2**20
_MANY_FILES = 256
"""Fewer are done sooner without waiting for processes to start."""
_MOST_PROCESSES = 32


def run_jobs(
    task: FileTask,
    jobs: Sequence[Job],
    cluster: Scheduler | None = None,
    observers: Sequence[Observer] = (),
    advance: Callable[[float], None] = lambda _: None,
) -> Iterator[Outcome]:
    """Many small files go one to a worker. Otherwise the workers share each file's tiles.

    `advance` is told the progress as it is made, in jobs and fractions of one.
    """
    shown = 0.0

    def show_tiles(findings: Any, pipeline: Any, shape: tuple[int, ...]) -> Any:
        def watch(place: Any, before: Any, after: Any) -> None:
            nonlocal shown
            shown += (step := size_of(place) / math.prod(shape))
            advance(step)

        return watch

    for shared, run in groupby(jobs, lambda job: cluster is not None or _is_small(job)):
        batch = list(run)
        if shared and not observers and len(batch) > (1 if cluster else thread_count(task.threads)):
            outcomes = cluster(task, map(_for_workers, batch)) if cluster else _locally(task, batch)
        else:
            outcomes = (task(job, cluster, [show_tiles, *observers]) for job in batch)
        for outcome, job in zip(outcomes, batch, strict=True):
            advance(1 - shown)
            shown = 0.0
            yield replace(outcome, sources=job.sources, targets=job.targets)


def _is_small(job: Job) -> bool:
    return job.problem is not None or all(
        path.is_file() and path.stat().st_size * len(job.sources) < _SMALL_FILE_BYTES
        for path in job.sources
    )


def _for_workers(job: Job) -> Job:
    """With paths that mean the same in any working folder."""
    sources, targets, folders = (
        tuple(map(Path.absolute, paths)) for paths in (job.sources, job.targets, job.folders)
    )
    return replace(
        job,
        sources=sources,
        targets=targets,
        folders=folders,
        records=job.records and job.records.absolute(),
    )


def _locally(task: FileTask, jobs: Sequence[Job]) -> Generator[Outcome, None, None]:
    threads = thread_count(task.threads)
    if threads > 1 and len(jobs) >= _MANY_FILES and task.device in (None, "cpu"):
        return map_processes(task, jobs, min(threads, _MOST_PROCESSES))
    return map_threads(task, jobs, threads)
