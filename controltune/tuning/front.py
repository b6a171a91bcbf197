"""`trade_off`: several certified controllers, for an engineer to choose between."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from controltune.problems.base import Problem
from controltune.problems.weights import PARAMETRISATIONS
from controltune.tuning import plots, report
from controltune.tuning.designs import Searched, check_problem
from controltune.tuning.fleet import Fleet
from controltune.tuning.result import Tuning
from controltune.tuning.statements import describe_trade_off
from controltune.tuning.tuner import BATCH, tuning_of
from oocopula.optimisation.front import trace_front
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.plans import MAX_BUDGET
from oocopula.optimisation.runs import open_run
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import Result, Tabular
from oocopula.toolkit.storage import FilePath


@dataclass(frozen=True, repr=False, eq=False)
class TradeOff(Result, Tabular):
    """Controllers along a front. Its `to_frame()` has their `threshold` and `limit`.

    Attributes
    ----------
    feature : str
        What is traded against the index.
    tunings : list of Tuning
        From the best index to the best feature. All their certificates hold together, at the
        `confidence` that each states. If none is certified, this holds the one that came nearest.
    limits : array
        For each, the most that its certificate allows the feature, or the least disk margin.
    """

    feature: str
    tunings: list[Tuning]
    limits: Floats

    @property
    def exit_status(self) -> int:
        """What `controltune trade-off` exits with."""
        return self.tunings[0].exit_status

    def __str__(self) -> str:
        return describe_trade_off(self)

    def _columns(self) -> dict[str, Any]:
        return {"threshold": [tuning.threshold for tuning in self.tunings], "limit": self.limits}

    def plot(self, ax: Any = None, *, baseline: Fleet | None = None) -> Any:
        """The certified index against the certified feature.

        Parameters
        ----------
        ax : axes, optional
            Where to draw. By default a new figure is made.
        baseline : Fleet
            Another controller to draw, from `fleet_test` on the same problem.

        Returns
        -------
        axes
        """
        return plots.plot_front(self, baseline, ax)

    def report(self, path: FilePath, *, baseline: Fleet | None = None) -> None:
        """Write one page for a design review, with the front and every controller on it.

        Parameters
        ----------
        path, baseline
            As in `Tuning.report`.
        """
        report.write_report(path, self.tunings, baseline, self)


def trade_off(
    problem: Problem,
    feature: str,
    *,
    probability: float = 0.9,
    confidence: float = 0.95,
    budget: int | None = None,
    parametrisation: str = "cholesky",
    seed: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> TradeOff:
    """Find up to seven MPCs that give up some of the index for less of a feature.

    They run from the best index to about twice that. Each is certified to meet its own threshold
    and its own limit on the feature, with the problem's limits and safety conditions. The chance
    that any of the certificates is false is at most 1 - `confidence`, so choose afterwards.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The plant, its uncertainty, the task and the index.
    feature : str
        One that `limits` can name, such as "input_travel", "overshoot_1" or "input_noise"; or
        "disk_margin", of which more is better.
    budget : int, optional
        The most trials for the whole front. By default, 1.75 times those of `tune`.
    probability, confidence, parametrisation, seed, executor, progress
        As in `tune`.

    Returns
    -------
    TradeOff

    Examples
    --------
    >>> import controltune as ct
    >>> lag = ct.TuningProblem(0.9, 0.1, x0=1, steps=60, uncertainty=ct.GaussianPlants(0.02))
    >>> front = trade_off(lag, "peak_input", budget=4000, seed=0)
    >>> all(tuning.certified for tuning in front.tunings)
    True
    """
    check_problem(problem)
    budget = checks.whole(
        "budget", int(1.75 * problem.usual_budget) if budget is None else budget, 1000, MAX_BUDGET
    )
    checks.choice("parametrisation", parametrisation, tuple(PARAMETRISATIONS))
    measuring = problem.with_limit(feature, math.inf)
    if feature == problem.index.label:
        raise ValueError(f"{feature} is the index itself; name another feature to trade against it")
    measuring.check_tunable()
    family = Searched(measuring, parametrisation)
    goal = Goal("cost", problem.requirements.most, None, probability, confidence, "shortfall")
    with open_run(
        family, budget=budget, seed=seed, executor=executor, batch=BATCH, progress=progress
    ) as run:
        points = trace_front(run.evaluate, family.box, goal, feature, budget)

    tunings = []
    for solution, limit in points:
        own = problem.with_limit(feature, limit) if math.isfinite(limit) else problem
        tested = replace(goal, limits=own.requirements.most)
        tunings.append(tuning_of(Searched(own, parametrisation), tested, solution, run.evaluate))
    return TradeOff(feature, tunings, np.abs([point.limit for point in points]))
