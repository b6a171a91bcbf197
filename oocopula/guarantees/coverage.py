"""Checking by simulation that a bound or a stopping rule keeps its confidence."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from oocopula.copulas.foreign import as_copula
from oocopula.data.population import Population
from oocopula.data.race import Race
from oocopula.exact.probability import success_probability
from oocopula.guarantees.plots import plot_claims
from oocopula.guarantees.shortlisting import Shortlist
from oocopula.numerics.binomial import share_interval, share_lower
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, Tabular, in_full, paragraphs
from oocopula.toolkit.seeds import own_generator

Draw = Callable[[int], tuple[Floats, Floats]]
_FALSE_ALARM = 0.001


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Result, Tabular):
    """How often a rule's claims were true. Its table has each replication's claim and truth.

    Attributes
    ----------
    refuted : bool
        Whether so many were false that a valid rule would do so once in 1,000 checks.
    coverage : float
        The share of claims that were true.
    interval : tuple of float
        Its exact 95% interval.
    confidence : float
        The coverage that was promised.
    false_claims, replications : int
        How many bounds were above the truth, and how many were made.
    median_claim, median_truth : float
        The medians of the bounds and of the true values. Their gap shows how cautious the rule is.
    claims, truths : ndarray
        The bound and the true probability in each replication.
    """

    refuted: bool
    coverage: float
    interval: tuple[float, float]
    confidence: float
    false_claims: int
    replications: int
    median_claim: float
    median_truth: float
    claims: Floats = field(metadata=HIDDEN)
    truths: Floats = field(metadata=HIDDEN)

    def __str__(self) -> str:
        return paragraphs(
            f"{'REFUTED' if self.refuted else 'Not refuted'}: {self.false_claims:,} of "
            f"{self.replications:,} claims were false. Coverage is {self.interval[0]:.3f} to "
            f"{self.interval[1]:.3f} (95% interval), against the "
            f"{in_full(self.confidence)} promised.",
            f"The median claim is {self.median_claim:.4g}, and the truth {self.median_truth:.4g}.",
        )

    def _columns(self) -> dict[str, Any]:
        return {"claim": self.claims, "truth": self.truths}

    def plot(self, ax: Any = None) -> Any:
        """Plot a histogram of each claim less its truth.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_claims(ax, self.claims - self.truths)


def check_coverage(
    rule: Callable[[Draw], Any],
    population: Any,
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    n: int | None = None,
    m: int | None = None,
    k: int | None = None,
    confidence: float | None = None,
    replications: int = 1000,
    seed: checks.Seed = None,
    progress: bool = True,
) -> Coverage:
    """Count how often a rule's lower bound on the success probability exceeds the truth.

    Parameters
    ----------
    rule : callable
        ``rule(draw)`` calls ``draw(size)`` for (proxy, outcome) arrays as often as it likes. It
        returns its bound; or the pair (bound, n), if it chooses n; or a result of `certify` or
        `run_pilot`, which is judged on its own question.
    population : Population or copula
        A copula's draws are quantiles, so its threshold is alpha.
    threshold, alpha : float, optional
        What is good.
    n, m, k : int, optional
        The race. Unless the rule says otherwise, m and k are 1.
    confidence : float, optional
        The coverage that the rule promises: that of its result, or else 0.95.
    replications : int, default 1000
        How many times to run the rule, each time on fresh draws.
    seed : int or Generator, optional
        Makes the random draws repeatable.
    progress : bool, default True
        Whether to show a bar on a terminal.

    Returns
    -------
    Coverage

    Examples
    --------
    >>> import oocopula as oo
    >>> def rule(draw):
    ...     return oo.certify(*draw(300), threshold=0.2, n=10)
    >>> oo.check_coverage(rule, oo.Gaussian(0.7), replications=50, seed=0).refuted
    False
    """
    rng = own_generator(seed, "coverage")
    replications = checks.whole("replications", replications, 1, 10**8)
    if confidence is not None:
        confidence = checks.fraction("confidence", confidence)
    if not isinstance(population, Population):
        population = as_copula(population)
        if threshold is not None:
            checks.fraction("threshold, which for a copula is alpha,", threshold)
    asked = {"threshold": threshold, "alpha": alpha, "n": n, "m": m, "k": k}

    def draw(size: int) -> tuple[Floats, Floats]:
        if isinstance(population, Population):
            return population.columns(size, rng)
        return tuple(population.sample(size, rng).T)

    @cache
    def truth(
        n: int, m: int = 1, k: int = 1, threshold: float | None = None, alpha: float | None = None
    ) -> float:
        if isinstance(population, Population):
            return population.success_probability(n, m, k=k, threshold=threshold, alpha=alpha)
        if (threshold is None) == (alpha is None):
            raise TypeError("give either threshold or alpha")
        return success_probability(n, m, threshold or alpha or 0.0, population, k=k)

    claims, truths = np.empty((2, replications))
    with progress_bar("checking", replications, show=progress) as bar:
        for i in range(replications):
            answer = rule(draw)
            claim, chosen = answer if isinstance(answer, tuple) else (answer, n)
            question = _question(claim, asked | {"n": chosen}, population)
            claims[i] = checks.real("the rule's bound", getattr(claim, "probability", claim))
            truths[i] = truth(**question)
            bar.update()
    promised: float = confidence or getattr(claim, "confidence", 0.95)
    false = int(np.sum(claims > truths + 1e-9))
    return Coverage(
        refuted=bool(share_lower(false, replications, _FALSE_ALARM) > 1 - promised),
        coverage=1 - false / replications,
        interval=share_interval(replications - false, replications, 0.95),
        confidence=promised,
        false_claims=false,
        replications=replications,
        median_claim=float(np.median(claims)),
        median_truth=float(np.median(truths)),
        claims=claims,
        truths=truths,
    )


def _question(claim: Any, asked: dict[str, Any], population: Any) -> dict[str, Any]:
    """The race to judge a claim on: the one asked for, which must agree with the claim's own."""
    question = {name: value for name, value in asked.items() if value is not None}
    if isinstance(claim, Shortlist) or getattr(claim, "groups", None):
        raise TypeError("a shortlist, or a certificate for groups, is not a claim about this race")
    if isinstance(race := getattr(claim, "race", None), Race):
        if race.higher_is_better != getattr(population, "higher_is_better", (False, False)):
            raise ValueError("the rule's result and the population differ in higher_is_better")
        for name, value in question.items():
            if (own := getattr(race, name)) != value:
                raise ValueError(
                    f"the rule's result is for {name} = {own}, not {value}; leave {name} out to "
                    "judge it on its own question, or have the rule return .probability"
                )
        question = {name: own for name in asked if (own := getattr(race, name)) is not None}
    if "n" not in question:
        raise TypeError("give n, or have the rule return the pair (bound, n)")
    return question
