"""One run of the optimiser: its study, its workers and its progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from oocopula.optimisation.certification import Verdict, recheck
from oocopula.optimisation.evaluation import Evaluator
from oocopula.optimisation.executors import Runner
from oocopula.optimisation.simulators import Simulator
from oocopula.optimisation.study import Record, Study
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.seeds import root_seed
from oocopula.toolkit.storage import FilePath


@dataclass(frozen=True)
class Run:
    """What `open_run` yields.

    Attributes
    ----------
    evaluate : Evaluator
        Pass it to `solve`. It has the run's `seed`, and counts the `simulations`.
    runner : Runner
        For tasks of your own.
    study : Study or None
    editable : bool
        Whether the simulator holds a function, which the study's identity cannot describe.
    """

    evaluate: Evaluator
    runner: Runner
    study: Study | None
    editable: bool

    @property
    def unchecked(self) -> bool:
        """Whether a stored result cannot be rechecked, as 0.1.0 did not list a winner's tests."""
        if self.study is None or self.study.result is None:
            return False
        return self.editable and self.study.find("winner", "") is None

    def stored(self) -> tuple[dict[str, Any], Record] | None:
        """The result and the arrays that `finish` stored, if the study is finished.

        If the simulator is editable, the winner's own tests are first run again, unless the
        study is `unchecked`.
        """
        if self.study is None or (result := self.study.result) is None:
            return None
        if self.editable and (winner := self.study.find("winner", "")):
            recheck(self.evaluate, winner)
        # Studies of release 0.1.0 keep their arrays under no task's name.
        return result, self.study.find("plots", "all") or self.study.find("plots", "") or {}

    def finish(self, verdict: Verdict, result: Mapping[str, Any], arrays: Record) -> None:
        """Store a result, and the arrays that it plots, if there is a study."""
        if self.study is not None:
            self.study.record("winner", "", verdict.record)
            self.study.record("plots", "all", arrays)
            self.study.finish(result)


@contextmanager
def open_run(
    simulator: Simulator,
    *,
    budget: int,
    seed: Seed = None,
    executor: Executor | None = None,
    study: FilePath | None = None,
    identity: Mapping[str, Any] | None = None,
    compared: tuple[str, ...] = (),
    batch: int = 500,
    needed: tuple[str, ...] = (),
    progress: bool = True,
    observe: Callable[[str, Floats, Record], object] | None = None,
) -> Iterator[Run]:
    """Open everything that a run needs, and close it afterwards.

    Parameters
    ----------
    simulator : Simulator
    budget : int
        The length of the progress bar.
    seed, study, identity
        As in `Study`.
    executor, compared
        As in `Runner`. Give `compared=goal.names` if the simulator holds a user's function.
    batch, needed, observe
        As in `Evaluator`.
    progress : bool
        Whether to show the bar.

    Yields
    ------
    Run
    """
    with ExitStack() as stack:
        record = None if study is None else stack.enter_context(Study(study, identity or {}, seed))
        runner = stack.enter_context(Runner(executor, record, compared))
        bar = stack.enter_context(progress_bar("optimising", budget, unit=" runs", show=progress))

        def finished(stage: str, points: Floats, values: Record) -> None:
            bar.update(evaluate.simulations - bar.n)
            if observe is not None:
                observe(stage, points, values)

        root = root_seed(seed) if record is None else record.seed
        evaluate = Evaluator(simulator, runner, root, batch=batch, needed=needed, observe=finished)
        yield Run(evaluate, runner, record, bool(compared))
