"""Keeping the memory of temporary arrays."""

from functools import cache

import numpy as np


@cache
def reuse_freed_memory() -> None:
    """Spare the page faults of each large temporary, which can take a fifth of the time.

    glibc gives a freed block back to the system unless it has seen a larger one freed, up to
    32 MB. So show it one. It is never touched, and with other allocators nothing changes.
    """
    np.empty(31 << 20, np.uint8)
