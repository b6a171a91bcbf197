"""Points along the front of the objective against a second quantity, certified together.

The points are fixed before any test is drawn, and each one's two limits are false with chance at
most (1 - confidence) / `POINTS`. By Boole's inequality all of them hold at `confidence`, however
their tests depend on each other. So do those of any point that is chosen after seeing the tests.
"""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from oocopula.optimisation.certification import certify
from oocopula.optimisation.evaluation import Evaluator, Request
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.halving import FINALISTS, Leaders, successive_halving
from oocopula.optimisation.plans import Plan, plan_budget
from oocopula.optimisation.search import search
from oocopula.optimisation.solver import Solution
from oocopula.optimisation.spaces import Box
from oocopula.sequential.sample_sizes import fewest_tests, tightest_threshold
from oocopula.toolkit.checks import Floats

POINTS = 7
# The first search starts from nothing, so it has the budget of this many of the others.
_FIRST = 3
# Of the draws that may fail, this share goes to the limit on the second quantity.
_LIMITS_SHARE = 0.1


class Point(NamedTuple):
    """A point's `solution`, and the `limit` that it certifies on the second quantity."""

    solution: Solution
    limit: float


def trace_front(
    evaluate: Evaluator, box: Box, goal: Goal, against: str, budget: int
) -> list[Point]:
    """Find up to `POINTS` points, from the least objective to about twice that, and test them.

    Parameters
    ----------
    evaluate : Evaluator
    box : Box
    goal : Goal
        It has an objective, and no threshold.
    against : str
        The second quantity, of which less is better.
    budget : int

    Returns
    -------
    list of Point
        Those certified that no other beats on both counts, the least objective first. If none is
        certified, the one that was sought for the least objective.
    """
    assert goal.objective is not None
    each = replace(goal, confidence=1 - (1 - goal.confidence) / POINTS)
    plan, shares = _plan(budget, each)
    pool = _Pool(evaluate, box, each, against, plan)
    pool.explore(each, replace(plan, searches=_FIRST, search=plan.search + (_FIRST - 1) * shares))
    for _ in range(POINTS - 1):
        best = pool.front()[0]
        if np.isinf(least := pool.values[best, 0]):
            pool.explore(each, plan)
        elif not pool.tried:
            pool.explore_within(0, least + max(abs(least), pool.spreads[best]))
        else:
            pool.explore_within(*pool.widest_gap())

    points = [_test(evaluate, pool.leaders(k), each, against, plan) for k in pool.spread_out()]
    claims = np.array([(point.solution.verdict.threshold, point.limit) for point in points])
    return [points[k] for k in _unbeaten(claims) or [0]]


def _test(evaluate: Evaluator, leaders: Leaders, goal: Goal, against: str, plan: Plan) -> Point:
    verdict = certify(evaluate, leaders, goal, plan)
    costs, amounts, sizes = (
        goal.costs(verdict.values),
        verdict.values[against],
        verdict.progress["tests"],
    )
    thresholds, limits = np.transpose([two_limits(costs[:n], amounts[:n], goal) for n in sizes])
    verdict = replace(
        verdict,
        certified=bool(np.isfinite(thresholds[-1])),
        threshold=float(thresholds[-1]),
        progress={"tests": sizes, "threshold": thresholds},
    )
    limit = min(_rounded_up(limits[-1]), goal.limits.get(against, math.inf))
    return Point(Solution(leaders, verdict), limit if verdict.certified else math.inf)


def two_limits(costs: Floats, amounts: Floats, goal: Goal) -> tuple[float, float]:
    """Limits on two quantities that hold together on the goal's share of draws, at its confidence.

    Cut off the k draws with the largest amounts, for a k fixed in advance. Given the least of
    those, the others are independent draws from below it, so cut off their r - k largest costs too.
    The share left is then a product of Beta(n - k + 1, k) and Beta(n - r + 1, r - k) variables,
    which is Beta(n - r + 1, r), as if r had been cut by cost alone. So the first k need only count
    as failures in an ordinary tolerance limit. Ties can only add to the share.
    """
    sound = np.isfinite(costs) & np.isfinite(amounts)
    costs, amounts = np.where(sound, costs, np.inf), np.where(sound, amounts, -np.inf)
    count = max(1, int(_LIMITS_SHARE * (1 - goal.probability) * len(costs)))
    largest = np.argsort(amounts, kind="stable")[-count:]
    costs[largest] = np.inf
    threshold = tightest_threshold(costs, probability=goal.probability, confidence=goal.confidence)
    return threshold, amounts[largest[0]]


def _plan(budget: int, each: Goal) -> tuple[Plan, int]:
    """One point's plan, whose `pilot` measures its finalists, and the budget that it shares."""
    shares = POINTS + _FIRST - 1
    fewest = 2 * fewest_tests(each.probability, each.confidence)
    if budget < (needed := 3 * shares * fewest):
        raise ValueError(
            f"budget is too small: give at least {needed:,} to certify a front at this probability"
            " and confidence"
        )
    plan = plan_budget(budget // shares, each)
    tests = max(fewest, plan.attempts[0][0])
    left = budget // shares - tests - plan.ranking
    pilot = min(left // 4, 2 * tests)
    attempts = ((tests, 1 - each.confidence),)
    plan = replace(plan, searches=1, search=left - pilot, pilot=pilot, attempts=attempts)
    return plan, budget // shares


class _Pool:
    """The finalists of every search, each measured on the same draws.

    A row of `values` estimates what a point would certify of the objective and of the second
    quantity. Both are inf if the point breaks the goal's limits too often.
    """

    def __init__(self, evaluate: Evaluator, box: Box, goal: Goal, against: str, plan: Plan) -> None:
        self.evaluate, self.box, self.goal, self.plan = evaluate, box, goal, plan
        self.names = str(goal.objective), against
        self.points, self.values = np.empty((0, box.size)), np.empty((0, 2))
        self.latest = 0
        self.spreads: list[float] = []
        self.tried: list[tuple[int, float]] = []

    def explore_within(self, column: int, most: float) -> None:
        """Keep one of the two quantities within a limit, and minimise the other."""
        self.tried.append((column, most))
        limits = {**self.goal.limits, self.names[column]: most}
        self.explore(replace(self.goal, objective=self.names[1 - column], limits=limits), self.plan)

    def explore(self, goal: Goal, plan: Plan) -> None:
        known = self.points[self.front()] if len(self.points) else self.points
        hints = np.vstack([known, (known[1:] + known[:-1]) / 2])
        found = search(self.evaluate, self.box, goal, plan, hints)
        leaders = successive_halving(self.evaluate, found, goal, plan)
        places = {*range(min(FINALISTS, len(leaders.points))), leaders.safer or 0}
        points, self.latest = leaders.points[sorted(places)], len(self.points)
        values = self.evaluate("placing", Request(points, plan.pilot // len(points)))
        rows = zip(self.goal.costs(values), values[self.names[1]], strict=True)
        self.points = np.vstack([self.points, points])
        self.values = np.vstack([self.values, [self._place(*row) for row in rows]])

    def _place(self, costs: Floats, amounts: Floats) -> tuple[float, float]:
        sound = np.isfinite(costs) & np.isfinite(amounts)
        self.spreads.append(np.ptp(costs[sound]) if sound.any() else 0.0)
        if sound.mean() < self.plan.level:
            return math.inf, math.inf
        share = self.goal.probability
        return np.quantile(costs, share, method="higher"), np.quantile(amounts[sound], share)

    def leaders(self, k: int) -> Leaders:
        return Leaders(self.points[[k]], self.values[[k], 0])

    def front(self) -> list[int]:
        """The points that no other beats. Failing any, the latest search's leader."""
        return _unbeaten(self.values) or [self.latest]

    def widest_gap(self) -> tuple[int, float]:
        """The quantity with the widest stretch that has no point and is untried; its middle."""
        gaps = []
        for column, values in enumerate(self.values[self.front()].T):
            tried = [most for name, most in self.tried if name == column and most < values.max()]
            marks = np.sort([*values, *tried, values.max()])
            k = (widths := np.diff(_scaled(marks))).argmax()
            low, high = marks[k : k + 2]
            middle = math.sqrt(low * high) if marks[0] > 0 else (low + high) / 2
            gaps.append((widths[k], column, middle))
        return max(gaps)[1:]

    def spread_out(self) -> list[int]:
        """The front's first point, and then in turn the one farthest from those taken."""
        front, taken = self.front(), [0]
        while len(taken) < min(POINTS, len(front)):
            places = np.column_stack([_scaled(values) for values in self.values[front].T])
            distances = np.linalg.norm(places[:, None] - places[taken], axis=2).min(axis=1)
            taken.append(int(distances.argmax()))
        return [front[k] for k in taken]


def _unbeaten(pairs: Floats) -> list[int]:
    """The finite pairs that no other beats on both counts, in order of the first."""
    kept: list[int] = []
    for k in np.lexsort(pairs.T[::-1]):
        if np.isfinite(pairs[k]).all() and (not kept or pairs[k, 1] < pairs[kept[-1], 1]):
            kept.append(int(k))
    return kept


def _scaled(values: Floats) -> Floats:
    """Places from 0 to 1, on a log scale if the values are positive."""
    values = np.log(values) if values.min() > 0 else values
    return (values - values.min()) / (np.ptp(values) or 1.0)


def _rounded_up(limit: float) -> float:
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(repr(float(limit))))
