"""How many threads to run."""

import os
import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any


def processors() -> int:
    """How many processors this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class _OneBlasThread(ContextDecorator):
    """Keeps BLAS to one thread in a `with` block, or in a function that it decorates.

    NumPy and SciPy each have BLAS threads, which spin while they wait. Work on small matrices that
    uses both, or that has threads of its own, is up to ten times slower for them. The setting is
    the whole process's, so the last block to end restores it.
    """

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._limits = _blas().limit(limits=1)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # only a library that is loaded can be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
