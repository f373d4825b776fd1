"""Merging files that are shots of one scene."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from fewatoms.base import devices
from fewatoms.batch.finding import plan_jobs
from fewatoms.batch.job import Job
from fewatoms.batch.tally import Tally
from fewatoms.batch.task import FileTask, Outcome, told
from fewatoms.denoising.series.frames import series_axis
from fewatoms.denoising.series.merge import checked_reference, merging
from fewatoms.denoising.series.shots import frame_of, frames_of
from fewatoms.denoising.tiling.tiles import Denoised, local_threads
from fewatoms.errors import FewatomsError, FileError, InputError
from fewatoms.image import Image
from fewatoms.io import check_targets, open_document, write_document, write_image
from fewatoms.io.opening import OpenDocument


def merge_files(task: FileTask, shots: Sequence[Job], reference: int, output: Path) -> Outcome:
    """The result is written as the reference would be. One file's shots are its frames."""
    start, device = time.perf_counter(), devices.chosen(task.device)
    model = checked_reference(reference, len(shots)) if len(shots) > 1 else 0
    sources = tuple(path for shot in shots for path in shot.sources)
    with ExitStack() as stack:
        (job,) = plan_jobs(shots[model].sources, output)
        # What any of the shots keeps private stays so.
        job = replace(job, records=None, folders=sources)
        documents = [stack.enter_context(_opened(shot, task)) for shot in shots]
        documents[model].quality = task.quality
        targets = stack.enter_context(job.writing("", force=task.force))
        assert targets
        sets = _sets_of_shots(documents)
        if len(documents) > 1:
            check_targets(documents[model], targets)
        merges = [merging(each, reference, task.settings, task.threads, device) for each in sets]
        results, tallies = [], [Tally() for _ in merges]
        for (findings, pipeline, region), tally in zip(merges, tallies, strict=True):
            result = Denoised(findings.image, pipeline, local_threads(task.threads, device), region)
            result.watchers.append(tally)
            results.append(frame_of(stack.enter_context(closing(result)), 0))
        if len(documents) > 1:
            write_document(documents[model], targets, results)
        else:
            write_image(
                targets[0], replace(sets[0][0], pixels=results[0], valid=None), documents[0]
            )
    notes, seconds = tuple(documents[model].notes), time.perf_counter() - start
    outcome = Outcome(sources, job.targets, "done", notes=notes, seconds=seconds)
    found = [merge.findings for merge in merges]
    return told(outcome, found, [tally for tally in tallies if tally.changed])


def _opened(shot: Job, task: FileTask) -> OpenDocument:
    try:
        if shot.problem:
            raise shot.problem
        return open_document(shot.sources, axes=task.axes)
    except FewatomsError as error:
        raise FileError(f"{shot.sources[0]}: {error}") from error


def _sets_of_shots(documents: Sequence[OpenDocument]) -> list[Sequence[Image]]:
    """One for each image in the files."""
    if len(documents) == 1:
        image = documents[0].images[0]
        if not (axis := series_axis(image)):
            raise InputError("one image cannot be merged: give several, or a file with frames")
        return [frames_of(image, axis)]
    if len({len(document.images) for document in documents}) > 1:
        raise InputError("the shots must be alike, but some of these files hold more images")
    return list(zip(*(document.images for document in documents), strict=True))
