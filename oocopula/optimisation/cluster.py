"""Running on a Dask cluster, and noticing when it is gone."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

# Seconds without any worker before a run gives up. Dask restarts a crashed one well within this.
PATIENCE = 15.0
_ADVICE = "; with a study, the same call resumes the run"


@contextmanager
def dask_executor(address: str, *, timeout: float = 10.0) -> Iterator[Executor]:
    """An executor on a Dask cluster, which reruns the tasks of a lost worker.

    Parameters
    ----------
    address : str
        The scheduler's, such as "tcp://10.0.0.1:8786".
    timeout : float
        Seconds to wait for the scheduler. The first worker gets six times as long.

    Yields
    ------
    concurrent.futures.Executor

    Raises
    ------
    ConnectionError
        If there is no scheduler or no worker, at the start or later.
    """
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("a cluster needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except OSError:
        raise ConnectionError(f"no Dask scheduler answered at {address}") from None
    try:
        try:
            client.wait_for_workers(1, timeout=6 * timeout)
        except TimeoutError:
            raise ConnectionError(f"the Dask scheduler at {address} has no workers") from None
        yield Cluster(client)
    finally:
        # Closing a client that has lost its scheduler logs a traceback, which would bury our error.
        log = logging.getLogger("distributed.client")
        disabled, log.disabled = log.disabled, True
        try:
            client.close()
        finally:
            log.disabled = disabled


class Cluster(Executor):
    """A Dask client's executor, which can tell when its scheduler or all its workers are lost."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._deserted_at: float | None = None

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait and not cancel_futures)

    def check(self, error: BaseException | None = None) -> None:
        """Raise ConnectionError if the cluster is lost, or if a task's `error` says so."""
        from distributed import KilledWorker

        if isinstance(error, KilledWorker):
            raise ConnectionError(f"every Dask worker that tried one task died{_ADVICE}") from None
        if self._workers():
            self._deserted_at = None
            return
        self._deserted_at = self._deserted_at or time.monotonic()
        if time.monotonic() - self._deserted_at > PATIENCE:
            raise ConnectionError(f"the Dask cluster lost all of its workers{_ADVICE}")

    def _workers(self) -> int:
        try:
            if self._client.status == "running":
                return len(self._client.nthreads(callback_timeout=PATIENCE))
        except (OSError, AttributeError, RuntimeError):  # how a closing client fails, by stage
            pass
        raise ConnectionError(f"the connection to the Dask scheduler was lost{_ADVICE}") from None
