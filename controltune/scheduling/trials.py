"""Tests of controllers on the real plant, and their costs."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.responses import Response
from controltune.scheduling.controller import GainScheduledMPC
from oocopula.optimisation.history import History
from oocopula.optimisation.strategies import Procedure, run_experiments
from oocopula.toolkit.arrays import positive_vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result

# One experiment: a controller's record on each of the test cycles.
Test = Callable[[GainScheduledMPC], Response | Sequence[Response]]


@dataclass(frozen=True, repr=False, eq=False)
class Trial(Result):
    """One controller's test.

    Attributes
    ----------
    iae : array
        Each output's integral of absolute error, with a row for each cycle.
    costs : array
        Their weighted sum on each cycle.
    regional_costs : array
        The total cost, split by the region that was active.
    controller : GainScheduledMPC
        The controller that was tested.
    """

    iae: Floats
    costs: Floats
    regional_costs: Floats
    controller: GainScheduledMPC = field(metadata=HIDDEN)

    @property
    def cost(self) -> float:
        """The cost over all the cycles."""
        return float(self.costs.sum())


# A way to tune, which yields each controller to test and is sent its trial.
Steps = Generator[GainScheduledMPC, Trial, None]


@dataclass(frozen=True, repr=False, eq=False)
class Trials(History[Trial]):
    """Controllers tested on the real plant. Its table has each `cost`, and the `lowest` so far.

    Attributes
    ----------
    costs : array
        The cost of each experiment in turn.
    best_cost : float
    best : Trial
        The best test.
    """

    best: Trial

    @property
    def controller(self) -> GainScheduledMPC:
        """The controller of the best test."""
        return self.best.controller


def run_steps(steps: Steps, test: Test, weights: ArrayLike) -> Trials:
    """Test each controller that `steps` yields."""
    procedure = Procedure(steps, lambda trial: trial.cost)
    found = run_experiments(procedure, lambda controller: run_trial(controller, test, weights))
    return Trials.of(found.costs, found.leaders)


def run_trial(controller: GainScheduledMPC, test: Test, weights: ArrayLike) -> Trial:
    """Test a controller, and score it by a weighted sum of its outputs' IAE, as in (6.31)."""
    prices = positive_vector("weights", weights, controller.plant.outputs)
    return score_records(controller, as_records(test(controller)), prices)


def as_records(found: Response | Sequence[Response]) -> list[Response]:
    """What a test returned, as a list with a record for each cycle."""
    records = list(found) if isinstance(found, Sequence) else [found]
    if not records or not all(hasattr(record, "regional_iae") for record in records):
        raise TypeError(
            "a test must give a record, or a list of them, from a controller's simulate, from"
            " Engine.drive or from make_record"
        )
    return records


def score_records(
    controller: GainScheduledMPC, records: Sequence[Response], prices: Floats
) -> Trial:
    """The trial that these records of a controller make. With none, it was abandoned."""
    failed = np.full((controller.plant.regions, len(prices)), np.inf)
    regional = np.array([record.regional_iae for record in records] or [failed])
    iae = regional.sum(axis=1)
    return Trial(iae, iae @ prices, regional.sum(axis=0) @ prices, controller)
