"""Measuring how well a cheap score orders candidates by their real outcome."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import oocopula
from oocopula.optimisation.plots import plot_pairs
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs, text_table


@dataclass(frozen=True, repr=False, eq=False)
class ProxyDependence(Result, Tabular):
    """How a proxy and an outcome go together, over independent candidates.

    Attributes
    ----------
    tau : float
        Kendall's tau: 1 if the proxy orders candidates as the outcome does, 0 if it says nothing.
    tau_interval : (float, float)
        Holds the true tau with the confidence asked for.
    contradicted : bool
        Whether the pairs reject that a better proxy is never worse: tau is below 0, or among some
        ranks a worse proxy gives a better chance of beating the median outcome. No contradiction
        is no proof.
    proxy, outcome : array
        The pairs, which are also its table.
    region : int or None
        The one region in which the candidates differed, if they were alike in the others.
    """

    tau: float
    tau_interval: tuple[float, float]
    contradicted: bool
    proxy: Floats = field(metadata=HIDDEN)
    outcome: Floats = field(metadata=HIDDEN)
    region: int | None = None

    def __str__(self) -> str:
        low, high = np.floor(100 * self.tau_interval[0]), np.ceil(100 * self.tau_interval[1])
        misleads = " A better proxy is sometimes worse in reality." if self.contradicted else ""
        return (
            f"Over {len(self.proxy):,} random candidates, Kendall's tau between the proxy and the"
            f" outcome is {self.tau:.2f} ({low / 100:.2f} to {high / 100:.2f}).{misleads}"
        )

    def _columns(self) -> dict[str, Any]:
        return {"proxy": self.proxy, "outcome": self.outcome}

    def certify(self, *, threshold: float, n: int, m: int = 1, **options: Any) -> Any:
        """Bound the chance that one of the m best-scored of n candidates meets a threshold.

        Parameters
        ----------
        threshold, n, m, **options
            As in `oocopula.certify`, for which these pairs are the pilot.

        Returns
        -------
        Certificate
        """
        return oocopula.certify(self.proxy, self.outcome, threshold=threshold, n=n, m=m, **options)

    def plot(self, ax: Any = None) -> Any:
        """Plot the outcome against the proxy.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_pairs(self.proxy, self.outcome, self.tau, ax)


@dataclass(frozen=True, repr=False, eq=False)
class RegionalDependence(Result, Tabular):
    """A proxy's dependence, for candidates that have settings of their own in each region.

    Its table has a row for whole candidates, and one for each region that was varied alone.

    Attributes
    ----------
    whole : ProxyDependence
        For whole candidates.
    regions : tuple of ProxyDependence
        For each region that was varied alone.
    confidence : float
        All of the intervals and verdicts hold together with this probability.
    """

    whole: ProxyDependence
    regions: tuple[ProxyDependence, ...]
    confidence: float

    @property
    def contradicted(self) -> bool:
        """Whether any of the pairs reject that a better proxy is never worse."""
        return any(pairs.contradicted for pairs in (self.whole, *self.regions))

    def _columns(self) -> dict[str, Any]:
        rows = self.whole, *self.regions
        return {
            "region": ["all", *(pairs.region for pairs in self.regions)],
            "tau": [pairs.tau for pairs in rows],
            "lower": [pairs.tau_interval[0] for pairs in rows],
            "upper": [pairs.tau_interval[1] for pairs in rows],
            "contradicted": [pairs.contradicted for pairs in rows],
        }

    def __str__(self) -> str:
        rows = [
            [region, f"{tau:.2f}", f"{low:.2f} to {high:.2f}", "yes" if misleads else "not shown"]
            for region, tau, low, high, misleads in zip(*self._columns().values(), strict=True)
        ]
        return paragraphs(
            f"The proxy against the outcome, over {len(self.whole.outcome):,} independent"
            f" candidates, at {at_least(self.confidence)} confidence over the whole table:",
            text_table(["region varied", "Kendall's tau", "interval", "proxy misleads"], rows),
        )

    def plot(self, ax: Any = None) -> Any:
        """Plot the outcome against the proxy, for whole candidates.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return self.whole.plot(ax)


def proxy_dependence(
    proxy: Floats, outcome: Floats, confidence: float, seed: Seed = None
) -> ProxyDependence:
    """Bound Kendall's tau, and test that a better proxy is never worse.

    Parameters
    ----------
    proxy, outcome : array
        One pair for each independent candidate. Lower is better, and inf is a failure.
    confidence : float
        For the interval and the test together.
    seed : int, Generator or None
        As in `oocopula.check_monotone`.

    Returns
    -------
    ProxyDependence
    """
    each = 1 - (1 - confidence) / 3  # for two bounds and a test
    kendall = oocopula.kendall_bound(proxy, outcome, confidence=each)
    median = float(np.sort(outcome)[(len(outcome) - 1) // 2])
    check = oocopula.check_monotone(proxy, outcome, threshold=median, confidence=each, seed=seed)
    contradicted = bool(kendall.tau_upper < 0 or check.contradicted)
    interval = kendall.tau_lower, kendall.tau_upper
    return ProxyDependence(kendall.tau, interval, contradicted, proxy, outcome)


def regional_dependence(
    whole: tuple[Floats, Floats], regions: Mapping[int, tuple[Floats, Floats]], confidence: float
) -> RegionalDependence:
    """The `proxy_dependence` of several sets of (proxy, outcome), which share the error equally."""
    each = 1 - (1 - confidence) / (1 + len(regions))
    alone = [replace(proxy_dependence(*pairs, each), region=k) for k, pairs in regions.items()]
    return RegionalDependence(proxy_dependence(*whole, each), tuple(alone), confidence)
