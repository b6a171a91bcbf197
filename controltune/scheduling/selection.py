"""Testing controllers on the real plant, and what a smaller test would have found (6.3.3)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.scheduling.controller import GainScheduledMPC
from controltune.scheduling.plots import plot_trials
from controltune.scheduling.trials import Steps, Test, Trial, Trials, run_steps
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, text_table


@dataclass(frozen=True, repr=False, eq=False)
class OnlineSelection(Result, Tabular):
    """The online tests of m controllers, in their offline order.

    Its table has each controller's `cost`, and the `lowest` up to its offline rank.

    Attributes
    ----------
    trials : tuple of Trial
        Each controller's test.
    weights : array
        The price of each output's integral of absolute error.
    history : Trials
        The tests' total costs, and the best of them.
    """

    trials: tuple[Trial, ...]
    weights: Floats
    history: Trials = field(metadata=HIDDEN)

    _index = "rank"

    @property
    def costs(self) -> Floats:
        """A row for each controller and a column for each cycle."""
        return np.array([trial.costs for trial in self.trials])

    @property
    def best_rank(self) -> int:
        """The offline rank, from 1, of the controller with the lowest total cost."""
        return max(self.history.leaders)

    @property
    def best(self) -> GainScheduledMPC:
        """The controller with the lowest total cost."""
        return self.history.controller

    def counterfactual(self) -> Floats:
        """The lowest total cost that testing only the first m would have found, for m = 1, 2...

        Returns
        -------
        array
        """
        return self.history.lowest

    def composite(self) -> GainScheduledMPC:
        """One controller, with each region's weights from the test that did best there (6.4).

        Returns
        -------
        GainScheduledMPC
        """
        regional = np.array([trial.regional_costs for trial in self.trials])
        controller, to_beat = self.best, self.history.best.regional_costs
        beaten, winners = regional.min(axis=0) < to_beat, regional.argmin(axis=0)
        for winner in np.unique(winners[beaten]):
            regions = np.flatnonzero(beaten & (winners == winner))
            controller = controller.adopt(self.trials[winner].controller, regions)
        return controller

    def _columns(self) -> dict[str, Any]:
        ranks = range(1, len(self.trials) + 1)
        return {"rank": ranks, "cost": self.history.costs, "lowest": self.history.lowest}

    def __str__(self) -> str:
        rows = zip(*self._columns().values(), strict=True)
        return text_table(["offline rank m", "online cost", "best of the first m"], rows)

    def plot(self, ax: Any = None, cycle: int = 0, **others: Trial) -> Any:
        """Two outputs' IAE on one cycle, numbered by offline rank, over contours of the cost.

        Parameters
        ----------
        ax : matplotlib axes, optional
            Where to draw; by default, a new figure.
        cycle : int
            Which of the test's cycles to show, from 0.
        **others : Trial
            Further tests to mark, by their labels.

        Returns
        -------
        matplotlib axes
        """
        return plot_trials(self.trials, self.weights, cycle, others, ax)


def select_online(
    controllers: Iterable[GainScheduledMPC], test: Test, weights: ArrayLike
) -> OnlineSelection:
    """Test each of some controllers once on the real plant.

    Parameters
    ----------
    controllers : iterable of GainScheduledMPC
        In their offline order, the best first.
    test : callable
        Takes a controller, and returns its record on a cycle, or a list with one for each cycle.
    weights : array
        The price of each output's integral of absolute error. A test's cost is their sum (6.31).

    Returns
    -------
    OnlineSelection
        With the `best` controller, and what fewer tests would have found.
    """
    trials: list[Trial] = []

    def steps() -> Steps:
        for controller in controllers:
            trials.append((yield controller))

    history = run_steps(steps(), test, weights)
    if not trials:
        raise ValueError("controllers must hold at least one controller")
    prices = vector("weights", weights, history.controller.plant.outputs)
    return OnlineSelection(tuple(trials), prices, history)
