"""Checking a proxy that was learned from earlier tests, on candidates drawn afresh."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import oocopula
from oocopula.optimisation.dependence import ProxyDependence, proxy_dependence
from oocopula.optimisation.plots import plot_pairs
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import Result, at_least, in_full, paragraphs
from oocopula.toolkit.seeds import own_generator

FEWEST_TESTS = 4


@dataclass(frozen=True, repr=False, eq=False)
class ProxyAudit(Result):
    """How well a proxy picks among random candidates.

    Attributes
    ----------
    dependence : ProxyDependence
        Kendall's `tau` between the proxy and the real outcome, with its interval and the pairs.
    probability : float
        With this `confidence`, the best-scored of `n` new random candidates has an outcome of at
        most `threshold` with at least this probability.
    blind : float
        The share of the candidates tested without selection that met the threshold.
    threshold, n, confidence
        As given. The confidence is for the interval and the probability separately.
    tests : int
        The real tests that the audit took.
    """

    dependence: ProxyDependence
    probability: float
    blind: float
    threshold: float
    n: int
    confidence: float
    tests: int

    def __str__(self) -> str:
        return paragraphs(
            str(self.dependence),
            f"With {at_least(self.confidence)} confidence, the best-scored of {self.n:,} new random"
            f" candidates has an outcome of at most {in_full(self.threshold)} with probability at"
            f" least {at_least(self.probability)}. With no selection, {self.blind:.0%} did.",
        )

    def plot(self, ax: Any = None) -> Any:
        """Plot the outcome against the proxy, with the threshold.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        pairs = self.dependence
        return plot_pairs(pairs.proxy, pairs.outcome, pairs.tau, ax, self.threshold)


def audit_proxy(
    proxy: Callable[[Floats], Floats],
    test: Callable[[Floats], float | None],
    size: int,
    *,
    threshold: float,
    n: int,
    tests: int,
    confidence: float,
    seed: Seed,
) -> ProxyAudit:
    """Measure and certify the selection that a proxy makes among uniform points of the unit box.

    Half of the tests go to unselected points, for Kendall's tau. The rest go to the winners of
    races among `n` points, through `oocopula.run_pilot`.

    Parameters
    ----------
    proxy : callable
        The score of each of some points. It must not change during the audit.
    test : callable
        One point's real outcome, or None if the point is no candidate, and so fails untested.
    size : int
        The number of coordinates.
    threshold, n, confidence, seed
        As in `oocopula.run_pilot`.
    tests : int
        The most calls of `test`.

    Returns
    -------
    ProxyAudit
    """
    threshold, n = checks.real("threshold", threshold), checks.whole("n", n)
    confidence = checks.fraction("confidence", confidence)
    tests = checks.whole("tests", tests, FEWEST_TESTS)
    rng, races, taken = own_generator(seed, "audit"), tests // 2, 0

    def outcome(point: Floats) -> float:
        nonlocal taken
        if (found := test(point)) is None:
            return np.inf
        taken += 1
        return found

    unselected = rng.random((tests - races, size))
    outcomes = np.array([outcome(point) for point in unselected])
    dependence = proxy_dependence(proxy(unselected), outcomes, confidence, rng)
    entrants = rng.random((races * n, size))
    pilot = oocopula.run_pilot(
        proxy(entrants),
        lambda index: outcome(entrants[index]),
        threshold=threshold,
        n=n,
        tests=races,
        confidence=confidence,
        seed=rng,
        progress=False,
    )
    blind = float(np.mean(outcomes <= threshold))
    return ProxyAudit(dependence, pilot.probability, blind, threshold, n, confidence, taken)
