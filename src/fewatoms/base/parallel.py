"""The one place that starts threads. Kernels are serial, and BLAS is held to one thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

from fewatoms.base.checks import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def thread_count(threads: int | None) -> int:
    """How many threads to use: `threads`, or every core; but one inside a worker thread."""
    if threads is not None:
        whole_number("threads", threads)
    if getattr(_worker, "busy", False):
        return 1
    if threads is not None:
        return int(threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas_libraries() -> Any:
    import numpy  # noqa: F401  (its BLAS, the only one that is used, must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class SharedSetting:
    """A process-wide setting. Overlapping calls share it, and the last one lifts it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self.setting = setting
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock, self.holders, self.held = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.held.enter_context(self.setting())
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.held.close()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    from threadpoolctl import OpenBLASController

    limit = _blas_libraries().limit(limits=1)
    # Another thread may be the one to lift the limit, and is ignored while this one has control.
    OpenBLASController.clear_controlling_thread()
    try:
        yield
    finally:
        limit.restore_original_limits()
        OpenBLASController.clear_controlling_thread()


serial_blas = SharedSetting(_one_blas_thread)


def mark_worker(spare: int = 1) -> None:
    """From now on, this thread starts no others, but for `spare` in `in_waves`."""
    _worker.busy, _worker.spare = True, spare


def spare_threads() -> int:
    """How many this thread's item may use, because `map_threads` had too few items for all."""
    return getattr(_worker, "spare", 1)


def in_waves(function: Callable[[int, int], None], items: int, stages: int, threads: int) -> None:
    """Calls function(item, stage), after the item's earlier stages and the stage's earlier items.

    No more than `threads` items have begun and not ended.
    """
    finished = [threading.Semaphore(0) for _ in range(items)]

    def run(item: int) -> None:
        try:
            for stage in range(stages):
                if item:
                    finished[item - 1].acquire()
                function(item, stage)
                finished[item].release()
        finally:
            finished[item].release(stages)  # after an error, the next item must not wait for ever

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(items)))


def in_order(submit: Callable[[Item], Any], items: Iterable[Item], workers: int) -> Iterator[Any]:
    """The results of futures, in order. Few are in flight, which bounds memory."""
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > 2 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _with_spare_threads(count: int, function: Callable[[Item], Result], item: Item) -> Result:
    before, _worker.spare = spare_threads(), count
    try:
        return function(item)
    finally:
        _worker.spare = before


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Generator[Result, None, None]:
    """Results in order. After an error or Ctrl-C, items that have not started are dropped."""
    count, items = thread_count(threads), iter(items)
    with serial_blas():
        first = list(islice(items, count))
        workers, items = max(len(first), 1), chain(iter(first), items)
        del first  # or these items would stay in memory to the end
        if workers == 1:
            yield from map(partial(_with_spare_threads, count, function), items)
            return
        pool = ThreadPoolExecutor(workers, initializer=mark_worker, initargs=(count // workers,))
        try:
            yield from in_order(lambda item: pool.submit(function, item), items, count)
        finally:
            pool.shutdown(cancel_futures=True)
