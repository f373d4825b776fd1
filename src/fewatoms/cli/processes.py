"""Worker processes. Small files are mostly work for Python itself, which threads cannot share.

Only the command line starts them, since each imports the program's main module again.
"""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

from fewatoms.base.parallel import in_order, mark_worker
from fewatoms.cli.startup import importing
from fewatoms.errors import FewatomsError

_function: Callable[[Any], Any]


def _start(pickled: bytes) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops handing out work
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    mark_worker()
    with importing():
        _function = pickle.loads(pickled)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(item: Any) -> Any:
    return _function(item)


def map_processes(
    function: Callable[[Any], Any], items: Sequence[Any], count: int
) -> Generator[Any, None, None]:
    """Like `map_threads`. The first item is done here, so that kernels are compiled only once."""
    yield function(items[0])
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _start, (pickle.dumps(function),))
    try:
        yield from in_order(lambda item: pool.submit(_call, item), items[1:], count)
    except BrokenProcessPool as error:
        raise FewatomsError("a worker was killed, perhaps for memory: try --threads 1") from error
    finally:
        pool.shutdown(cancel_futures=True)
