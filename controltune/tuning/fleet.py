"""Testing one controller on many sampled plants (section 7.4.2.2 of the thesis)."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.problems.base import MAX_DRAWS, Problem
from controltune.problems.design import Design
from controltune.tuning import plots
from controltune.tuning.designs import Given, check_problem
from controltune.tuning.findings import findings
from controltune.tuning.robustness import Robustness
from controltune.tuning.statements import describe_fleet
from oocopula.optimisation.evaluation import Request, rows_of
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.runs import open_run
from oocopula.sequential.sample_sizes import fewest_tests, tightest_threshold
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import HIDDEN, Result, Tabular
from oocopula.toolkit.seeds import stream_seed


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
    limit : float
        The tightest threshold that these tests certify at `probability` and `confidence`, or inf.
    probability, confidence, index, unit, plants, seed
        As in `Tuning`.
    costs : array
        Each plant's index, with inf for a run that failed or missed a requirement.
    """

    size: int
    threshold: float | None
    passed: int
    failures: dict[str, int]
    minimum: float
    mean: float
    maximum: float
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


def fleet_test(
    problem: Problem,
    Q: Design | ArrayLike,
    R: ArrayLike | None = None,
    *,
    size: int = 10_000,
    threshold: float | None = None,
    probability: float = 0.9,
    confidence: float = 0.95,
    seed: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Fleet:
    """Run a design's MPC on `size` plants drawn from the problem's uncertainty.

    The plants are never those that `tune` drew, even from the same seed.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The plant, its uncertainty, the task and the index.
    Q, R : Design, or floats or arrays
        One `Design` in place of both, such as the result of `tune` or of `read_design`; or
        weights, as the problem's `controller` takes them.
    size : int
        The number of plants.
    threshold : float, optional
        Count the plants whose index is at most this.
    probability, confidence : float
        For the result's `limit`.
    seed, executor, progress
        As in `tune`.

    Returns
    -------
    Fleet

    Examples
    --------
    >>> import controltune as ct
    >>> lag = ct.TuningProblem(0.9, 0.1, x0=1, steps=60, uncertainty=ct.GaussianPlants(0.02))
    >>> fleet_test(lag, 1, 0.1, size=100, threshold=20, seed=0).passed
    100
    """
    check_problem(problem)
    size = checks.whole("size", size, 1, MAX_DRAWS)
    goal = Goal("cost", problem.requirements.most, threshold, probability, confidence)
    design = problem.design(Q, R)
    family = Given(problem, design)
    with open_run(family, budget=size, seed=seed, executor=executor, progress=progress) as run:
        tests = rows_of(run.evaluate("fleet", Request(family.point(design)[None], size)), 0)

    costs, root = goal.costs(tests), run.evaluate.seed
    claim: dict[str, Any] = {"probability": goal.probability, "confidence": goal.confidence}
    finite = tests["cost"][np.isfinite(tests["cost"])]
    minimum, mean, maximum = (
        float(f(finite)) if finite.size else np.nan for f in (np.min, np.mean, np.max)
    )
    return Fleet(
        size=size,
        threshold=goal.threshold,
        minimum=minimum,
        mean=mean,
        maximum=maximum,
        limit=tightest_threshold(costs, **claim) if size >= fewest_tests(**claim) else np.inf,
        seed=root,
        costs=costs,
        **findings(problem, design, goal, tests, goal.threshold, stream_seed(root, "fleet review")),
    )
