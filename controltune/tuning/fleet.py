"""Testing one controller on many sampled plants (section 7.4.2.2 of the thesis)."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.problems.base import MAX_DRAWS, Problem
from controltune.problems.design import Design
from controltune.problems.requirements import OF_THE_MODEL
from controltune.tuning import plots, report
from controltune.tuning.designs import check_problem
from controltune.tuning.findings import findings
from controltune.tuning.probing import probed
from controltune.tuning.robustness import PLANTS, Robustness
from controltune.tuning.statements import (
    describe_fleet,
    design_in_words,
    fleet_verdict,
    stepped_notes,
)
from oocopula.optimisation.evaluation import Request, rows_of
from oocopula.optimisation.executors import InThisThread
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.runs import open_run
from oocopula.optimisation.simulators import Draws
from oocopula.optimisation.study import Record
from oocopula.sequential.sample_sizes import fewest_tests, tightest_threshold
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import HIDDEN, Result, Tabular
from oocopula.toolkit.seeds import stream_seed
from oocopula.toolkit.storage import FilePath

_PLACING_PLANTS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Fleet(Result, Tabular):
    """One controller's tests on many plants. Its `to_frame()` has each plant's `cost`.

    Attributes
    ----------
    size : int
        The number of plants.
    threshold : float or None
        The index that a test had to meet, if one was given.
    passed : int
        The runs that met every requirement, and were within `threshold` if there is one.
    failures, conditions, pass_rates, reached, notes, robustness
        As in `Tuning`.
    minimum, mean, maximum : float
        Of the index, wherever it is finite.
    quantile : float
        The index that `probability` of the plants met, whether or not they met the requirements.
    unjudged : list of str
        The safety conditions that could not be measured, for want of a linear law.
    limit : float
        The tightest threshold that these tests certify at `probability` and `confidence`, or inf.
    probability, confidence, index, unit, plants, seed
        As in `Tuning`.
    costs : array
        Each plant's index, with inf for a run that failed or missed a requirement.
    indices : array
        The same, but a missed requirement leaves the index as it was.
    """

    size: int
    threshold: float | None
    passed: int
    failures: dict[str, int]
    minimum: float
    mean: float
    maximum: float
    quantile: float
    unjudged: list[str]
    limit: float
    probability: float
    confidence: float
    index: str
    unit: str
    plants: str
    seed: int
    conditions: dict[str, str]
    pass_rates: dict[str, float]
    reached: dict[str, float]
    notes: list[str]
    robustness: Robustness
    costs: Floats = field(metadata=HIDDEN)
    indices: Floats = field(metadata=HIDDEN)
    problem: Problem = field(metadata=HIDDEN)
    built: Any = field(metadata=HIDDEN)
    described: str = field(metadata=HIDDEN)

    @property
    def statement(self) -> str:
        """What these tests certify in words, or what stood in the way, with any notes."""
        return " ".join([fleet_verdict(self), *self.notes])

    def reach(self, feature: str) -> float:
        """The value that a feature keeps on `probability` of some further plants, or NaN.

        :meta private:
        """
        if feature in OF_THE_MODEL and math.isnan(self.robustness.disk_margin):
            return math.nan
        rng, size = np.random.default_rng(self.seed), min(self.size, _PLACING_PLANTS)
        values = self.problem.with_limit(feature, math.inf).assess(self.built, size, rng)[feature]
        return abs(float(np.quantile(values, self.probability, method="higher")))

    def __str__(self) -> str:
        return describe_fleet(self)

    def _columns(self) -> dict[str, Floats]:
        return {"cost": self.costs}

    def plot(self, ax: Any = None) -> Any:
        """A histogram of the index over the fleet.

        Parameters
        ----------
        ax : axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        axes
        """
        return plots.plot_fleet(self, ax)

    def report(self, path: FilePath, *, baseline: Fleet | None = None) -> None:
        """Write one page for a design review: the certificate, the signals and the sensitivity.

        Parameters
        ----------
        path, baseline
            As in `Tuning.report`.
        """
        report.write_report(path, [self], baseline)


def fleet_test(
    problem: Problem,
    Q: Design | ArrayLike | None = None,
    R: ArrayLike | None = None,
    *,
    controller: Callable[[], Any] | None = None,
    size: int = 10_000,
    threshold: float | None = None,
    probability: float = 0.9,
    confidence: float = 0.95,
    seed: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Fleet:
    """Run a design's MPC, or a controller of your own, on `size` sampled plants.

    One `seed` and `size` give every controller the same plants and noise. They are never those that
    `tune` drew, even from the same seed.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The plant, its uncertainty, the task and the index.
    Q, R : Design, or floats or arrays
        One `Design` in place of both, such as the result of `tune` or of `read_design`; or
        weights, as the problem's `controller` takes them.
    controller : callable, optional
        In place of a design, a function that returns a new controller, such as a `PID`. Its
        `step(y, setpoint)` returns the inputs, which are clipped to their limits. A run fails if
        that raises or gives NaN. It is also given `measured_load`, if it has that argument.
    size : int
        The number of plants.
    threshold : float, optional
        Count the plants whose index is at most this.
    probability, confidence : float
        For the result's `limit`.
    seed, executor, progress
        As in `tune`, but by default your own `controller` runs in the caller's thread.

    Returns
    -------
    Fleet

    Examples
    --------
    >>> import controltune as ct
    >>> lag = ct.TuningProblem(0.9, 0.1, x0=1, steps=60, uncertainty=ct.GaussianPlants(0.02))
    >>> fleet_test(lag, 1, 0.1, size=100, threshold=20, seed=0).passed
    100
    >>> fleet_test(lag, controller=lambda: ct.PID(lag, gain=3), size=100, seed=0).passed
    100
    """
    check_problem(problem)
    size = checks.whole("size", size, 1, MAX_DRAWS)
    most, unjudged = problem.requirements.most, []
    if Q is not None and controller is None:
        design = problem.design(Q, R)
        built, described = (
            problem.build(design),
            design_in_words(**{n: v[0] for n, v in design.items()}),
        )
    elif controller is not None and Q is None:
        built, executor = probed(problem, controller), executor or InThisThread()
        described = repr(controller())
        if np.isnan(built.laws[0][-1]).any():
            unjudged = [name for name in most if name in OF_THE_MODEL]
    else:
        raise TypeError("give either a design, or controller= for a controller of your own")
    judged = {name: most[name] for name in most if name not in unjudged}
    goal = Goal("cost", judged, threshold, probability, confidence)
    simulator = partial(_assess, problem, built)
    with open_run(simulator, budget=size, seed=seed, executor=executor, progress=progress) as run:
        tests = rows_of(run.evaluate("fleet", Request(np.empty((1, 0)), size)), 0)

    costs, root = goal.costs(tests), run.evaluate.seed
    claim: dict[str, Any] = {"probability": goal.probability, "confidence": goal.confidence}
    finite = tests["cost"][np.isfinite(tests["cost"])]
    minimum, mean, maximum = (
        float(f(finite)) if finite.size else np.nan for f in (np.min, np.mean, np.max)
    )
    # A user's controller may be slow, so its review takes no more plants than its tests did.
    review = stream_seed(root, "fleet review"), PLANTS if controller is None else min(size, PLANTS)
    found = findings(problem, built, goal, tests, goal.threshold, *review)
    if controller is not None:
        found["notes"] += stepped_notes(unjudged, built.mishaps[0])
    return Fleet(
        size=size,
        threshold=goal.threshold,
        minimum=minimum,
        mean=mean,
        maximum=maximum,
        quantile=float(np.quantile(tests["cost"], goal.probability, method="higher")),
        unjudged=unjudged,
        limit=tightest_threshold(costs, **claim) if size >= fewest_tests(**claim) else np.inf,
        seed=root,
        costs=costs,
        indices=tests["cost"],
        problem=problem,
        built=built,
        described=described,
        **found,
    )


def _assess(problem: Problem, controller: Any, points: Floats, draws: Draws) -> Record:
    return problem.assess(controller, draws.size, draws.generator())
