"""Testing the leaders on fresh draws, which played no part in choosing them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oocopula.optimisation.evaluation import Evaluator, Request, joined, rows_of
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.halving import FINALISTS, Leaders
from oocopula.optimisation.plans import Plan
from oocopula.optimisation.study import Record
from oocopula.sequential import evidence
from oocopula.sequential.pass_rate import PassRateTest
from oocopula.sequential.sample_sizes import fewest_tests, tightest_threshold
from oocopula.toolkit.checks import Floats

# The two kinds of test draw from different streams, so that a threshold found by one run can be
# given to another with the same seed.
_FIXED, _SEQUENTIAL = range(2)
_LEADER = 0


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of testing.

    Attributes
    ----------
    winner : int
        The place among the leaders of the one certified or, failing that, the nearest to it.
    point : array
    certified : bool
    threshold : float or None
        The goal's, or the tightest that the tests support, which may be inf.
    values : dict
        Each quantity on each of the winner's tests.
    progress : dict
        After each number of `tests`, the `threshold` or the `pass_rate` that they would certify.
    record : dict
        What `recheck` needs to repeat the winner's tests.
    """

    winner: int
    point: Floats
    certified: bool
    threshold: float | None
    values: Record
    progress: Record
    record: Record

    def summary(self, goal: Goal) -> dict[str, Any]:
        """The fields that results share; `Optimum` says what each one means."""
        tests, met = len(self.values[goal.names[0]]), goal.met(self.values)
        failed = goal.failed(self.values)
        misses = {name: np.sum(~flags) for name, flags in met.items()}
        if goal.objective is not None:
            alone = Goal(goal.objective).passed(self.values, self.threshold)
            misses = {goal.objective: np.sum(~alone)} | misses
        return {
            "certified": self.certified,
            "threshold": self.threshold,
            "tests": tests,
            "passed": int(goal.passed(self.values, self.threshold).sum()),
            "failed": int(failed.sum()),
            "pass_rates": {name: float(flags.mean()) for name, flags in met.items()},
            "obstacle": None if self.certified else max(misses, key=misses.__getitem__),
        }


def certify(evaluate: Evaluator, leaders: Leaders, goal: Goal, plan: Plan) -> Verdict:
    """Test leaders in turn until one is certified.

    The attempts' errors sum to at most 1 - `goal.confidence`, and each attempt has its own draws.

    Parameters
    ----------
    evaluate : Evaluator
    leaders : Leaders
    goal : Goal
    plan : Plan

    Returns
    -------
    Verdict
    """
    method = _find_threshold if goal.seeks_threshold else _test_pass_rate
    return method(evaluate, leaders, goal, plan)


def recheck(evaluate: Evaluator, record: Record) -> None:
    """Run a stored verdict's tests again, which its study refuses if they come out otherwise."""
    attempt = _Attempt(evaluate, record["point"], tuple(record["stream"].astype(int).tolist()))
    for size in record["sizes"]:
        attempt.test(int(size))


class _Attempt:
    """One candidate's tests, a batch at a time."""

    def __init__(self, evaluate: Evaluator, point: Floats, stream: tuple[int, ...]) -> None:
        self.evaluate, self.point, self.stream = evaluate, point, stream
        self.sizes: list[int] = []
        self.batches: list[Record] = []

    def test(self, size: int) -> Record:
        request = Request(self.point[None], size, self.stream, sum(self.sizes))
        self.batches.append(rows_of(self.evaluate("tests", request, recheck=True), 0))
        self.sizes.append(size)
        return self.batches[-1]

    def verdict(
        self, winner: int, certified: bool, threshold: float | None, progress: Record
    ) -> Verdict:
        record = {name: np.array(getattr(self, name)) for name in ("point", "stream", "sizes")}
        values = joined(self.batches)
        return Verdict(winner, self.point, certified, threshold, values, progress, record)


def _find_threshold(evaluate: Evaluator, leaders: Leaders, goal: Goal, plan: Plan) -> Verdict:
    """A draw that breaks a limit costs inf, so one tolerance limit covers it and the objective."""
    verdicts, queue = [], (_LEADER, _LEADER if leaders.safer is None else leaders.safer)
    for number, ((size, error), winner) in enumerate(zip(plan.attempts, queue, strict=False)):
        attempt = _Attempt(evaluate, leaders.points[winner], (_FIXED, number))
        costs = goal.costs(attempt.test(size))
        claim: dict[str, Any] = {"probability": goal.probability, "confidence": 1 - error}
        plotted = np.geomspace(fewest_tests(**claim), size, np.clip(size // 100, 3, 24))
        sizes = np.unique(plotted.round().astype(int))
        limits = [tightest_threshold(costs[:tests], **claim) for tests in sizes]
        progress = {"tests": sizes, "threshold": np.array(limits)}
        verdicts.append(attempt.verdict(winner, math.isfinite(limits[-1]), limits[-1], progress))
        if verdicts[-1].certified:
            return verdicts[-1]
    return verdicts[0]


def _test_pass_rate(evaluate: Evaluator, leaders: Leaders, goal: Goal, plan: Plan) -> Verdict:
    tried: list[tuple[PassRateTest, _Attempt, int]] = []
    left, bounds = plan.tests, []
    for number, winner in enumerate(_queue(leaders)):
        test = PassRateTest(goal.probability, goal.confidence, number)
        if test.lacking > left:
            break
        attempt = _Attempt(evaluate, leaders.points[winner], (_SEQUENTIAL, number))
        # A leader that barely meets the limits must leave some tests for the safer candidate.
        sharing = leaders.safer is not None and not tried and left > 6 * test.lacking
        allowance = left // 2 if sharing else left
        while 0 < test.lacking <= left and not test.hopeless(allowance):
            # Fewer tests than it lacks cannot certify, so that many can run at once.
            size = min(test.lacking, max(10, test.trials))
            test.update(goal.passed(attempt.test(size), goal.threshold))
            left -= size
            bounds.append((plan.tests - left, test.passes, test.failures, test.error))
        tried.append((test, attempt, winner))
        if test.certified:
            break
    test, attempt, winner = max(tried, key=lambda one: (one[0].certified, one[0].lower_bound))
    tests, *counts = np.transpose(bounds)
    progress = {"tests": tests, "pass_rate": evidence.lower_bound(*counts)}
    return attempt.verdict(winner, test.certified, goal.threshold, progress)


def _queue(leaders: Leaders) -> list[int]:
    """Whom to test in turn. A good candidate can be dropped by bad luck, so each comes twice."""
    places = range(len(leaders.points))
    if leaders.safer is None:
        return np.repeat(places[:FINALISTS], 2).tolist()
    return 2 * list(dict.fromkeys([_LEADER, leaders.safer, *places]))[:FINALISTS]
