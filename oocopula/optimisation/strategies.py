"""Choosing real tests one at a time by `ask` and `tell`, and the one loop that runs them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from itertools import count
from typing import Any, Generic

import numpy as np

from oocopula.optimisation.history import History, Kept
from oocopula.sequential.partial import keeping_partial
from oocopula.toolkit.progress import progress_bar


class Strategy(ABC, Generic[Kept]):
    """A way to choose the next real test from the results of those before it.

    A subclass gives `ask` and `tell`, and its `tell` passes each experiment to `_record`.

    Attributes
    ----------
    costs : list of float
        The cost of each experiment in turn.
    """

    def __init__(self) -> None:
        self.costs: list[float] = []
        self._leaders: dict[int, Kept] = {}

    @abstractmethod
    def ask(self) -> Any:
        """The candidate to test next, which stays the same until `tell`, or None if it is done."""

    @abstractmethod
    def tell(self, outcome: Any, /) -> object:
        """Take what the test of that candidate gave."""

    def history(self) -> History[Kept]:
        """The experiments so far.

        :meta private:
        """
        return History.of(self.costs, self._leaders)

    @property
    def _best(self) -> Kept | None:
        return next(reversed(self._leaders.values()), None)

    def _record(self, kept: Kept, cost: float) -> None:
        if not self._leaders or self._beats_best(kept, cost):
            self._leaders[len(self.costs) + 1] = kept
        self.costs.append(cost)

    def _beats_best(self, kept: Kept, cost: float) -> bool:
        return cost < self.costs[next(reversed(self._leaders)) - 1]

    def _resume(self, costs: list[float], best: Kept, best_cost: float) -> None:
        """Go on from a file, which holds every cost but only the last leader."""
        number = int(np.isclose(costs, best_cost, rtol=1e-12, atol=0).argmax()) + 1
        self.costs, self._leaders = costs, {number: best}


class Procedure(Strategy[Kept]):
    """A strategy written as a generator, which yields each candidate and is sent its outcome.

    Parameters
    ----------
    steps : generator
    cost : callable
        The cost of an outcome.
    """

    def __init__(self, steps: Generator[Any, Kept, None], cost: Callable[[Kept], float]) -> None:
        super().__init__()
        self._steps, self._cost, self._next = steps, cost, next(steps, None)

    def ask(self) -> Any:
        return self._next

    def tell(self, outcome: Kept) -> None:
        self._record(outcome, self._cost(outcome))
        try:
            self._next = self._steps.send(outcome)
        except StopIteration:
            self._next = None


def run_experiments(
    strategy: Strategy[Kept],
    test: Callable[[Any], Any],
    experiments: int | None = None,
    *,
    progress: bool = False,
) -> History[Kept]:
    """Test what a strategy asks for, until it is done or has had `experiments` in all.

    On Ctrl-C or an exception, the history so far is the exception's `partial`.

    Parameters
    ----------
    strategy : Strategy
    test : callable
        Takes a candidate, and returns what the strategy is to be told.
    experiments : int, optional
        Those that the strategy has already had count too.
    progress : bool
        Whether to show a progress bar on a terminal.

    Returns
    -------
    History
    """
    left = None if experiments is None else max(0, experiments - len(strategy.costs))
    bar = progress_bar("tests", left, unit="test", show=progress)
    with bar, keeping_partial(strategy.history):
        for _ in count() if left is None else range(left):
            if (candidate := strategy.ask()) is None:
                break
            strategy.tell(test(candidate))
            bar.update()
    return strategy.history()
