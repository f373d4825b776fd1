"""Numba's disk cache, made to load quickly and to notice every change that matters."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        """Numba watches only the kernel's own file, so an upgrade could keep stale helpers.

        A kernel's helpers lie in its own folder or in this one.
        """
        super().__init__(function)
        files = function.__code__.co_filename, __file__
        self._cache_file._source_stamp = [_digest(Path(file).parent) for file in files]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it can compile, and SciPy: a fifth of a short command.

        Compiled code needs only the runtime. After a miss, the compiler imports the rest itself.
        """
        rtsys.initialize(target_context)
        with suppress(PermissionError):  # on Windows, while another process writes the file
            return self._load_overload(sig, target_context)
