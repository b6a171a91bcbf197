"""How many to score and how many to test, given what each costs."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocopula.copulas.base import Copula
from oocopula.copulas.foreign import as_copula
from oocopula.exact import arguments
from oocopula.exact.costs import amount, money
from oocopula.exact.curve import plot_probability
from oocopula.exact.frontier import Frontier
from oocopula.exact.probability import failure_probability
from oocopula.numerics.binomial import trials_needed
from oocopula.toolkit import checks
from oocopula.toolkit.errors import Unresolved
from oocopula.toolkit.results import (
    HIDDEN,
    PrintableInt,
    Result,
    at_least,
    format_number,
    paragraphs,
)

_MOST_CLAIMED = 0.99  # by the pilot for a budget, whose plan may be all but certain
_LEAST_CERTIFIED = 1e-9  # of p or 1 - p: less would take billions of races


@dataclass(frozen=True, repr=False)
class BlindTesting(Result):
    """Testing candidates picked at random, with nothing scored.

    Attributes
    ----------
    m : int
        The fewest tests that reach the probability asked for, or the most that the budget buys.
    probability, cost : float
        Their chance of success, and their cost.
    """

    m: int
    probability: float
    cost: float


@dataclass(frozen=True, repr=False)
class PilotCost(Result):
    """The designed pilot that would certify a probability without assuming the copula.

    A certificate always claims less than the truth, so the race has at least twice the odds of
    success that are claimed. If the copula is right, half of such pilots reach the claim.

    Attributes
    ----------
    probability, confidence : float
        What is to be certified, and with what confidence.
    n, m : int
        The race that is certified.
    races, tests, scores : int
        The races to run, the tests that they are expected to take, and the scores that they need.
    cost : float
        The cost of those tests and scores.
    uses_to_repay : int or None
        How many times that race must replace blind testing to repay the pilot, if it ever does.
    """

    probability: float
    confidence: float
    n: int
    m: int
    races: int
    tests: int
    scores: int
    cost: float
    uses_to_repay: int | None

    def __str__(self) -> str:
        if self.uses_to_repay is None:
            verdict = "It is not worth buying: blind testing reaches that probability for less."
        elif self.uses_to_repay == 1:
            verdict = "Against blind testing, it pays for itself the first time."
        else:
            verdict = (
                "Against blind testing, it is worth buying only if you will make this selection "
                f"{format_number(self.uses_to_repay)} times or more."
            )
        return (
            f"To certify {at_least(self.probability)} without assuming the copula, for the best "
            f"{self.m:,} of {format_number(self.n)}, a designed pilot needs about "
            f"{format_number(self.tests)} tests and {format_number(self.scores)} scores in "
            f"{format_number(self.races)} races, and costs {money(self.cost)}. {verdict}"
        )


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """How many candidates to score, and how many of the best-scored to test.

    Attributes
    ----------
    n, m : int
        The numbers to score and to test.
    probability, failure : float
        The chance that at least k of the m are good, and its complement.
    cost : float
        n * score_cost + m * test_cost.
    k, alpha
        As given.
    blind : BlindTesting
        The same goal, or the same budget, with no proxy.
    pilot : PilotCost or None
        What a certificate would cost. None where that is out of all reach.
    scoring_pays : bool
        Whether the plan is cheaper than blind testing or, for a budget, likelier to succeed.
    """

    n: int
    m: int
    probability: float
    failure: float
    cost: float
    k: int
    alpha: float
    blind: BlindTesting
    pilot: PilotCost | None
    copula: Copula = field(metadata=HIDDEN)
    scoring_pays: bool

    def __str__(self) -> str:
        blind = (
            f"Testing blind, with nothing scored, gives {at_least(self.blind.probability)} from "
            f"{format_number(self.blind.m)} tests, for {money(self.blind.cost)}."
        )
        return paragraphs(
            f"Score n = {format_number(self.n)} candidates and test the best m = {self.m:,}, for a "
            f"cost of {money(self.cost)}. The chance of at least {self.k:,} good is "
            f"{at_least(self.probability)}.",
            f"Assumes that a share {self.alpha:g} is good, and that the copula is {self.copula}.",
            blind if self.scoring_pays else f"{blind} So scoring does not pay here.",
            str(self.pilot or "No designed pilot of a practical size could certify this."),
        )

    def plot(self, ax: Any = None) -> Any:
        """Plot the success probability against n, for this m.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_probability(self.m, self.alpha, self.copula, k=self.k, n=self.n, ax=ax)


def plan(
    alpha: float,
    copula: Any,
    *,
    score_cost: float,
    test_cost: float,
    delta: float | None = None,
    budget: float | None = None,
    k: int = 1,
    confidence: float = 0.95,
) -> Plan:
    """Find the cheapest n and m for a success probability, or the best for a budget.

    n candidates are scored, and the m best-scored are tested. Success means that at least k of
    those are good.

    Parameters
    ----------
    alpha : float
        The share of all candidates that is good.
    copula : Copula
        How the proxy and the outcome are related; anything that `as_copula` takes.
    score_cost, test_cost : float
        The cost of scoring one candidate and of testing one, in the same unit.
    delta : float, optional
        The failure probability allowed.
    budget : float, optional
        In place of `delta`: the most that may be spent.
    k : int
        The number of good candidates needed.
    confidence : float
        The confidence of the certificate whose cost is shown beside the plan.

    Returns
    -------
    Plan
        With `n`, `m`, `probability` and `cost`, and beside them `blind` and `pilot`.

    Examples
    --------
    >>> import oocopula as oo
    >>> best = oo.plan(0.01, oo.Gaussian(0.7), score_cost=1, test_cost=200, delta=0.05)
    >>> best.n, best.m, best.cost, best.blind.cost
    (1174, 9, 2974.0, 59800.0)
    """
    if (delta is None) == (budget is None):
        raise TypeError("give either delta, the failure probability allowed, or a budget")
    alpha, copula = checks.fraction("alpha", alpha), as_copula(copula)
    k = checks.whole("k", k, 1, arguments.MAX_NEEDED)
    confidence = checks.fraction("confidence", confidence)
    costs = amount("score_cost", score_cost), amount("test_cost", test_cost)
    frontier = Frontier(alpha, copula, k, *costs)
    if delta is not None:
        delta = arguments.delta(delta)
        (n, m), blind_tests = frontier.cheapest(delta), frontier.blind_tests(delta)
    else:
        funds = amount("budget", budget)
        if funds < frontier.cost(k, k):
            raise ValueError(
                f"budget must be at least {money(float(frontier.cost(k, k)))}, the cost of "
                f"scoring and testing k = {k:,}, not {budget:g}"
            )
        (n, m), blind_tests = frontier.likeliest(funds), funds // frontier.test_cost

    failure, cost = frontier.curve(m)(n), float(frontier.cost(n, m))
    blind_failure = frontier.blind_failure(blind_tests)
    blind = BlindTesting(blind_tests, 1 - blind_failure, float(frontier.cost(0, blind_tests)))
    scoring_pays = failure <= blind_failure if delta is None else cost < blind.cost
    pilot = _pilot(frontier, n, m, delta, confidence)
    return Plan(
        PrintableInt(n), m, 1 - failure, failure, cost, k, alpha, blind, pilot, copula, scoring_pays
    )


def _pilot(
    frontier: Frontier, n: int, m: int, delta: float | None, confidence: float
) -> PilotCost | None:
    """For a probability, the race grows to make the margin. For a budget, the claim shrinks."""
    if delta is None:
        failure = frontier.curve(m)(n)
        claim = min((1 - failure) / (1 + failure), _MOST_CLAIMED)
    else:
        claim = 1 - delta
    if min(claim, 1 - claim) < _LEAST_CERTIFIED:
        return None
    try:
        if delta is not None:
            n, m = frontier.cheapest(delta / (2 - delta))
        tests_per_race = _tests_per_race(frontier, n, m)
    except Unresolved:
        return None
    races = trials_needed(1 - frontier.curve(m)(n), claim, confidence)
    if races is None:
        return None
    tests = math.ceil(races * tests_per_race)
    cost = frontier.cost(races * n, tests)
    saving = frontier.cost(0, frontier.blind_tests(1 - claim)) - frontier.cost(n, m)
    uses = math.ceil(cost / saving) if saving > 0 else None
    return PilotCost(claim, confidence, n, m, races, tests, races * n, float(cost), uses)


def _tests_per_race(frontier: Frontier, n: int, m: int) -> float:
    """The mean number of tests, made from the top until k are good or that is out of reach.

    After j tests a race goes on if it has fewer than k good, unless it has fewer than k - (m - j).
    """
    k = frontier.k

    def total(first: int, needed: Any) -> float:
        """The sum, over j from first to m - 1, of the chance of too few good among the best j."""
        if first >= m:
            return 0.0
        even, geometric = np.linspace(first, m - 1, 60), np.geomspace(first, m - 1, 30)
        j = np.union1d(even.round(), geometric.round())
        chances = failure_probability(n, j, frontier.alpha, frontier.copula, k=needed(j))
        return float(np.trapezoid(chances, j) + (chances[0] + chances[-1]) / 2)

    return k + total(k, lambda j: k) - total(m - k + 1, lambda j: k - (m - j))
