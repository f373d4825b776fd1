"""Worker processes. Small files are mostly work for Python itself, which threads cannot share.

`multiprocessing` would run the caller's script again in each worker, unless that has a `__main__`
guard. These workers run this module instead, and exchange pickles over their standard streams.
"""

import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

from fewatoms.base.parallel import map_threads, mark_worker
from fewatoms.base.startup import importing
from fewatoms.errors import FewatomsError


class _Worker:
    """Calls the first thing that it is sent on each later one, and ends when its input does."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.unsent = [function]  # sending now would wait for the worker to start
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent, which stops handing out work
        )

    def __call__(self, item: Any) -> Any:
        try:
            while self.unsent:
                _send(self.unsent.pop(), self.process.stdin)
            _send(item, self.process.stdin)
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise FewatomsError(
                "a worker crashed or was killed, perhaps for memory: try --threads 1"
            ) from error

    def close(self) -> None:
        with suppress(OSError):
            self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()


def map_processes(
    function: Callable[[Any], Any], items: Sequence[Any], count: int
) -> Generator[Any, None, None]:
    """Like `map_threads`. The first item is done here, so that kernels are compiled only once."""
    yield function(items[0])
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def call(item: Any) -> Any:
        worker = idle.get()
        try:
            return worker(item)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(worker := _Worker(function))
            stack.callback(worker.close)
        yield from map_threads(call, items[1:], count)


def _send(value: Any, stream: IO[bytes]) -> None:
    stream.write(pickle.dumps(value))
    stream.flush()


def _serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # or what a library prints would mix with the results
    mark_worker()
    with suppress(EOFError, BrokenPipeError), results:
        with importing():
            function = pickle.load(sys.stdin.buffer)
        while True:
            _send(function(pickle.load(sys.stdin.buffer)), results)


if __name__ == "__main__":
    _serve()
