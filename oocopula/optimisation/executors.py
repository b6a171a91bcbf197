"""Spreading tasks over threads, processes or a cluster, and recording them in a study."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from oocopula.optimisation.cluster import Cluster
from oocopula.optimisation.study import Record, Study, as_record, task_key
from oocopula.toolkit.threads import one_blas_thread, processors

Task = tuple[Any, ...]
Function = Callable[..., Mapping[str, Any]]

# Tasks in flight. Enough to fill a large cluster, and few enough to keep memory flat.
_WINDOW = 512
# How many of a study's latest tasks are run again before any new work is added to it.
_SPOT_CHECKS = 3


class InThisThread(Executor):
    """The executor that runs each task in the caller's thread, when its turn comes."""


class _Pending(NamedTuple):
    key: str
    task: Task
    recorded: Record | None
    must_run: bool
    future: Future[Any] | None


class Runner:
    """Runs tasks on any executor, giving the same results in the same order on all of them.

    Use it in a `with` block.

    Parameters
    ----------
    executor : concurrent.futures.Executor, optional
        By default, a thread for each processor.
    study : Study, optional
        Each result is recorded in it, and a task recorded earlier is not run again.
    compared : collection of str, optional
        For a function that may have been edited since the study began: the results that must not
        have changed. The last few recorded tasks are run again before any new one, and the study
        is refused if they differ.

    Examples
    --------
    >>> with Runner() as runner:
    ...     records = list(runner.map("squares", lambda x: {"square": x**2}, [(2,), (3,)]))
    >>> [float(record["square"]) for record in records]
    [4.0, 9.0]
    """

    def __init__(
        self,
        executor: Executor | None = None,
        study: Study | None = None,
        compared: Collection[str] = (),
    ) -> None:
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor, not {type(executor).__name__};"
                " for a Dask client, use dask_executor(client.scheduler.address)"
            )
        self._owned, self._closing = executor is None, ExitStack()
        self._executor = ThreadPoolExecutor(processors()) if executor is None else executor
        self._study, self._compared = study, compared
        self._unchecked: deque[tuple[Function, Task, Record]] = deque(maxlen=_SPOT_CHECKS)

    def __enter__(self) -> Runner:
        if self._owned:
            self._closing.enter_context(one_blas_thread)
            self._closing.callback(self._executor.shutdown, wait=False, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def map(
        self,
        stage: str,
        function: Function,
        tasks: Iterable[Task],
        *,
        ahead: int = _WINDOW,
        recheck: bool = False,
        needed: Collection[str] = (),
    ) -> Generator[Record]:
        """Yield `function(*task)` for each task, in order.

        If a task raises, those that finished beside it are still recorded.

        Parameters
        ----------
        stage : str
            The name that the results are recorded under.
        function : callable
            Returns a mapping from names to numbers or arrays. It must depend only on the task,
            and on what identifies the study: bind the rest with `functools.partial`.
        tasks : iterable of tuple
            Each holds numbers, text and arrays, its seed among them. They may be endless.
        ahead : int
            The most to run at once. Those waiting are cancelled when the iterator closes.
        recheck : bool
            Run recorded tasks too, and refuse the study if a `compared` result differs.
        needed : collection of str
            A recorded task that lacks any of these results is run again for them.

        Yields
        ------
        dict of float arrays
        """
        pending: deque[_Pending] = deque()
        try:
            for task in tasks:
                pending.append(self._begin(stage, function, task, recheck, needed))
                if len(pending) >= ahead:
                    yield self._collect(stage, function, pending.popleft())
            while pending:
                yield self._collect(stage, function, pending.popleft())
        except BaseException as error:
            self._salvage(stage, pending, error)
            if isinstance(error, BrokenExecutor):
                raise ConnectionError(f"a worker was lost: {error}") from error
            if isinstance(error, Exception) and not isinstance(error, ConnectionError):
                self._check_cluster(error)
            raise

    def _begin(
        self, stage: str, function: Function, task: Task, recheck: bool, needed: Collection[str]
    ) -> _Pending:
        key = task_key(task) if self._study else ""
        recorded = self._study.find(stage, key) if self._study else None
        if recorded is None:
            while self._unchecked:
                earlier, its_task, its_record = self._unchecked.pop()
                again = self._result(earlier, its_task, self._submit(earlier, its_task))
                self._compare(its_record, again)
        elif not (recheck and self._compared) and recorded.keys() >= set(needed):
            if self._compared:
                self._unchecked.append((function, task, recorded))
            return _Pending(key, task, recorded, False, None)
        return _Pending(key, task, recorded, True, self._submit(function, task))

    def _submit(self, function: Function, task: Task) -> Future[Any] | None:
        if isinstance(self._executor, InThisThread):
            return None
        return self._executor.submit(function, *task)

    def _collect(self, stage: str, function: Function, pending: _Pending) -> Record:
        key, task, recorded, must_run, future = pending
        record = self._result(function, task, future) if must_run else {}
        if recorded is None:
            if self._study:
                self._study.record(stage, key, record)
            return record
        if must_run:
            self._compare(recorded, record)
        return record | recorded

    def _result(self, function: Function, task: Task, future: Future[Any] | None) -> Record:
        if future is None:
            return as_record(function(*task))
        while not future.done() and not wait([future], timeout=0.25).done:
            if self._study:
                self._study.commit()
            self._check_cluster()
        return as_record(future.result())

    def _check_cluster(self, error: BaseException | None = None) -> None:
        if isinstance(self._executor, Cluster):
            self._executor.check(error)

    def _compare(self, recorded: Record, again: Record) -> None:
        assert self._study is not None
        for name in self._compared:
            if name in recorded:
                self._study.confirm(name, recorded[name], again[name])

    def _salvage(self, stage: str, pending: Iterable[_Pending], error: BaseException) -> None:
        """Cancel what has not begun, and record what has finished."""
        begun = [one for one in pending if one.future and not one.future.cancel()]
        if self._study is None or isinstance(error, GeneratorExit) or self._study.refused:
            return
        # After a task's own error the others may finish. Ctrl-C and a lost cluster do not wait.
        patient = isinstance(error, Exception) and not isinstance(error, ConnectionError)
        for key, _, _, _, future in (one for one in begun if one.recorded is None):
            if future and (patient or future.done()) and future.exception() is None:
                self._study.record(stage, key, as_record(future.result()))


def batches(total: int, *seed: int, size: int = 500) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Split `total` draws into tasks of (size, seed), each with a seed of its own."""
    for number, start in enumerate(range(0, total, size)):
        yield min(size, total - start), (*seed, number)


def gather(records: Iterable[Record], total: int, count: Callable[[int], object]) -> Record:
    """Join the one-dimensional results of `batches`, telling `count` the size of each."""
    joined: Record = {}
    done = 0
    for record in records:
        joined = joined or {name: np.empty(total) for name in record}
        for name, values in record.items():
            joined[name][done : done + len(values)] = values
        done += len(values)
        count(len(values))
    return joined
