"""Dask: a lazy array of tiles, and a scheduler that runs on a cluster. No mathematics."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any
from uuid import uuid4

import numpy as np

from fewatoms.base.parallel import in_order
from fewatoms.base.regions import Slices, extent, mask_slices
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Scheduler, cuts
from fewatoms.errors import FewatomsError, require
from fewatoms.image import Image


def lazy_result(image: Image, pipeline: Pipeline) -> Any:
    """A Dask array with one chunk for each tile."""
    dask, dask_array = require("dask", "dask"), require("dask.array", "dask")
    shared = dask.delayed(pipeline, name=f"pipeline-{uuid4().hex}", traverse=False)

    def tile(place: Slices) -> Any:
        outer = pipeline.with_halo(place)
        valid = None if image.valid is None else image.valid[mask_slices(outer, image.valid.shape)]
        stored = image.pixels[outer]
        return dask.delayed(Pipeline.__call__)(shared, place, stored, valid)

    extents = cuts(pipeline)
    grid = np.empty([len(parts) for parts in extents], object)
    for index, place in zip(np.ndindex(grid.shape), product(*extents), strict=True):
        grid[index] = dask_array.from_delayed(tile(place), extent(place), image.pixels.dtype)
    return dask_array.block(grid.tolist())


def _identity(value: Any) -> Any:
    return value


def _apply(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


@contextmanager
def cluster_scheduler(address: str) -> Iterator[Scheduler]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FewatomsError(f"cannot reach the scheduler at {address}: {error}") from error

    def schedule(
        function: Callable[[Any], Any], items: Iterable[Any]
    ) -> Generator[Any, None, None]:
        # As a task, not scattered data, the function is sent once and outlives any worker.
        shared = client.submit(_identity, function, pure=False)
        submit = partial(client.submit, _apply, shared, pure=False)
        yield from in_order(submit, items, max(sum(client.nthreads().values()), 1))

    with client:
        yield schedule
