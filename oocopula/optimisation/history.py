"""What a run of real tests has found, whichever strategy chose them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oocopula.optimisation.plots import plot_history
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular

# What a strategy keeps of an experiment: the candidate, or a fuller account of its test.
Kept = TypeVar("Kept")


@dataclass(frozen=True, repr=False, eq=False)
class History(Result, Tabular, Generic[Kept]):
    """The experiments so far. Its table has each one's `cost`, and the `lowest` so far.

    Attributes
    ----------
    costs : array
        The cost of each experiment in turn, which is inf if it failed.
    best_cost : float
        That of the best experiment.
    best : object
        What was kept of it, or None before the first.
    leaders : dict
        What was kept of each experiment that was the best up to then, by its number from 1.
    """

    costs: Floats
    best_cost: float
    best: Kept
    leaders: dict[int, Kept] = field(metadata=HIDDEN)

    _index = "experiment"

    @classmethod
    def of(cls, costs: ArrayLike, leaders: Mapping[int, Kept], **more: Any) -> Self:
        """The history with these costs and leaders, and with `more` fields of a subclass.

        :meta private:
        """
        costs, last = np.array(costs, float), max(leaders, default=0)
        fields: dict[str, Any] = {
            "costs": costs,
            "best_cost": float(costs[last - 1]) if leaders else math.inf,
            "best": leaders.get(last),
            "leaders": dict(leaders),
        }
        return cls(**fields | more)

    @property
    def lowest(self) -> Floats:
        """The lowest cost up to each experiment."""
        return np.minimum.accumulate(self.costs)

    def then(self, later: History[Kept]) -> Self:
        """This history and a `later` one, as one.

        :meta private:
        """
        better = {
            len(self.costs) + number: kept
            for number, kept in later.leaders.items()
            if later.costs[number - 1] < self.best_cost
        }
        return self.of(np.r_[self.costs, later.costs], self.leaders | better)

    def _columns(self) -> dict[str, Any]:
        numbers = range(1, len(self.costs) + 1)
        return {"experiment": numbers, "cost": self.costs, "lowest": self.lowest}

    def __str__(self) -> str:
        if not len(self.costs):
            return "No experiment has finished."
        return (
            f"{len(self.costs):,} experiment(s) took the cost from {self.costs[0]:.4g}"
            f" to {self.best_cost:.4g}."
        )

    def plot(self, ax: Any = None, label: str = "lowest so far") -> Any:
        """Draw the cost of each experiment, and the lowest so far.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.
        label : str
            The name of the line in the legend.

        Returns
        -------
        Axes
        """
        return plot_history(self.costs, self.lowest, label, ax)
