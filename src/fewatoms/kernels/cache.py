"""Loading compiled kernels without starting Numba's compiler."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):
    """Numba's own first imports all that it can compile, and SciPy: a fifth of a short command.

    Compiled code needs only the runtime. After a miss, the compiler imports the rest itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
