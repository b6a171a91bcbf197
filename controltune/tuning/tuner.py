"""`tune`: find good weights, then certify them on plants that played no part in finding them."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from controltune.problems.base import Problem
from controltune.problems.weights import PARAMETRISATIONS
from controltune.tuning.designs import Family, Given, Searched, check_problem
from controltune.tuning.findings import findings
from controltune.tuning.ordinal import choose_by_copula
from controltune.tuning.result import Tuning
from oocopula.optimisation.certification import certify
from oocopula.optimisation.evaluation import Evaluator
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.halving import Leaders
from oocopula.optimisation.plans import MAX_BUDGET, plan_budget
from oocopula.optimisation.runs import open_run
from oocopula.optimisation.solver import Solution, solve
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.seeds import stream_seed
from oocopula.toolkit.storage import FilePath

# The most of the budget that the search may take.
_SEARCH = 0.6
# Closed loops in one task. Those of one controller share its set-up.
BATCH = 1500
_SUMMARISED = ("certified", "threshold", "tests", "obstacle")


def tune(
    problem: Problem,
    *,
    threshold: float | None = None,
    probability: float = 0.9,
    confidence: float = 0.95,
    method: str = "validate",
    budget: int | None = None,
    parametrisation: str = "cholesky",
    delta: float = 0.1,
    beta1: float = 0.05,
    beta2: float = 0.05,
    nu: float = 0.1,
    seed: Seed = None,
    executor: Executor | None = None,
    study: FilePath | None = None,
    progress: bool = True,
) -> Tuning:
    """Find an MPC whose index is at most `threshold` on at least `probability` of plants.

    On those plants it must also meet the problem's limits and safety conditions. The chance of
    certifying a statement that is false is at most 1 - `confidence`. That rests only on the
    plants being drawn independently from the problem's uncertainty.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The plant, its uncertainty, the task and the index.
    threshold : float, optional
        The index to certify. By default, the tightest that the tests support.
    probability : float
        The share of plants that must meet it.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    method : {"validate", "copula"}
        "validate" searches and ranks as `oocopula.optimise` does. "copula" takes the controller of
        the thesis' Algorithm 7.2, and needs a threshold. Either is then tested on fresh plants.
    budget : int, optional
        The most trials of a controller on a plant. Each is repeated with one more sample of delay.
        By default 200,000; on nonlinear plants 100,000, or 3,000 if they are not compiled.
    parametrisation : {"cholesky", "diagonal", "givens"}
        The family of weights that is searched.
    delta, beta1, beta2, nu : float
        Algorithm 7.2's settings, by default the thesis'.
    seed : int, Generator or None
        One seed gives one result, on any executor.
    executor : concurrent.futures.Executor, optional
        Where the closed loops run. By default, on a thread for each processor.
    study : str or path, optional
        A file that records the work as it is done. Calling again with it resumes the run, or
        returns the finished result.
    progress : bool
        Whether to show a progress bar on a terminal.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> import controltune as ct
    >>> lag = ct.TuningProblem(0.9, 0.1, x0=1, steps=60, uncertainty=ct.GaussianPlants(0.02))
    >>> tune(lag, threshold=20, budget=2000, seed=0).certified
    True
    """
    check_problem(problem)
    budget = checks.whole(
        "budget", problem.usual_budget if budget is None else budget, 1000, MAX_BUDGET
    )
    checks.choice("parametrisation", parametrisation, tuple(PARAMETRISATIONS))
    if threshold is not None:
        threshold = float(checks.array("threshold", threshold, 0))
    if checks.choice("method", method, ("validate", "copula")) == "copula" and threshold is None:
        raise ValueError('threshold must be given with method="copula"')
    rule = {
        "threshold": threshold,
        "delta": checks.fraction("delta", delta),
        "beta1": checks.fraction("beta1", beta1),
        "beta2": checks.fraction("beta2", beta2),
        "nu": checks.real("nu", nu, 0, 1),
    }
    problem.check_tunable()
    pairs_task = problem.pairs_task() if method == "copula" else None
    drawn = Given(problem, problem.design(1.0, 1.0)) if pairs_task else None
    family: Family = drawn or Searched(problem, parametrisation)
    goal = Goal(
        "cost", problem.requirements.most, threshold, probability, confidence, guide="shortfall"
    )
    plan = plan_budget(budget, goal, search=_SEARCH)
    # Full weights have many coordinates, so a few long searches do better than many short ones.
    plan = replace(plan, searches=(plan.searches + 1) // 2)
    claim: dict[str, Any] = {"probability": goal.probability, "confidence": goal.confidence}
    identity: dict[str, Any] = {} if study is None else {"problem": problem.to_dict()}
    identity |= {"method": method, "budget": budget, "parametrisation": parametrisation}

    with open_run(
        family,
        budget=budget,
        seed=seed,
        executor=executor,
        study=study,
        identity=identity | rule | claim,
        compared=goal.names if _holds_function(identity) else (),
        needed=goal.names,
        batch=BATCH,
        progress=progress,
    ) as run:
        if (finished := Tuning.restore(run, problem)) is not None:
            return finished
        if drawn and pairs_task:
            chosen, learned = choose_by_copula(run, pairs_task, (budget - plan.tests) // 2, **rule)
            leaders = Leaders(drawn.point(problem.design(chosen))[None], np.array([np.nan]))
            solution = Solution(leaders, certify(run.evaluate, leaders, goal, plan))
            pairs = np.array([learned.proxy, learned.outcome])[:, : learned.stopping_time]
            copula, scored = learned.to_dict(), 2 * learned.drawn
        else:
            solution, copula, scored = solve(run.evaluate, family.box, goal, plan), None, 0
            pairs = None
        result = tuning_of(family, goal, solution, run.evaluate, pairs)
        result = replace(
            result, simulations=scored + result.simulations, method=method, copula=copula
        )
        run.finish(solution.verdict, result.to_dict(), result.plotted)
        return result


def tuning_of(
    family: Family, goal: Goal, solution: Solution, evaluate: Evaluator, pairs: Floats | None = None
) -> Tuning:
    """The result of a solution tested against this goal. It plots `pairs`, or leaders."""
    problem, verdict = family.problem, solution.verdict
    if pairs is None:
        pairs = np.array([family.nominal(solution.leaders.points), solution.leaders.quantiles])
    summary, controller = verdict.summary(goal), problem.build(family.designs(verdict.point[None]))
    review_seed = stream_seed(evaluate.seed, "review")
    return Tuning(
        **family.fields(verdict.point),
        **{name: summary[name] for name in _SUMMARISED},
        **findings(problem, controller, goal, verdict.values, verdict.threshold, review_seed),
        nominal=float(family.nominal(verdict.point[None])[0]),
        quantile=float(solution.leaders.quantiles[verdict.winner]),
        simulations=evaluate.simulations,
        method="validate",
        copula=None,
        seed=evaluate.seed,
        plotted={"proxy": pairs[0], "outcome": pairs[1], **verdict.progress},
        problem=problem,
    )


def _holds_function(description: Mapping[str, Any]) -> bool:
    """Whether part of a study's identity stands for a user's function, and so may miss edits."""
    parts = [part for part in description.values() if isinstance(part, Mapping)]
    return bool(description.keys() & {"function", "sampler"}) or any(map(_holds_function, parts))
