"""What `optimise` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocopula.numerics.binomial import share_interval
from oocopula.optimisation.calls import Calls
from oocopula.optimisation.dependence import ProxyDependence
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.plots import plot_progress
from oocopula.optimisation.study import Record
from oocopula.sequential.statements import at_most
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import (
    HIDDEN,
    Result,
    Tabular,
    at_least,
    format_number,
    paragraphs,
    text_table,
)


@dataclass(frozen=True, repr=False)
class StartComparison(Result):
    """The result beside the starting point, on the same fresh draws.

    A draw that fails or breaks a limit is worse than any that does not.

    Attributes
    ----------
    draws, better, worse : int
        How many draws there were, and on how many the result did better or worse than the start.
    better_interval : (float, float)
        Holds the true share of draws on which it does better, at the run's confidence.
    quantile, start_quantile : float
        The objective that each met on `probability` of these draws. They are estimates.
    """

    draws: int
    better: int
    worse: int
    better_interval: tuple[float, float]
    quantile: float
    start_quantile: float

    @classmethod
    def of(cls, costs: Floats, goal: Goal) -> StartComparison:
        """From the result's costs and the start's, in two rows.

        :meta private:
        """
        (ours, start), draws = costs, costs.shape[1]
        better, worse = int(np.sum(ours < start)), int(np.sum(ours > start))
        quantiles = np.quantile(costs, goal.probability, axis=1, method="higher").tolist()
        return cls(draws, better, worse, share_interval(better, draws, goal.confidence), *quantiles)

    def __str__(self) -> str:
        counts = (
            f"On {self.draws:,} further draws, it did better than the start on {self.better:,}"
            f" and worse on {self.worse:,}."
        )
        # The aim is a high quantile, so the better parameters may lose on most single draws.
        if math.isinf(self.start_quantile):
            return f"{counts} The start failed or broke a limit on more of them than is allowed."
        if math.isinf(self.quantile) or self.quantile == self.start_quantile:
            return counts
        return (
            f"{counts} At the quantile to be certified, its objective there was"
            f" {self.quantile:.4g}, and the start's {self.start_quantile:.4g}."
        )


@dataclass(frozen=True, repr=False, eq=False)
class Optimum(Result, Tabular):
    """The best parameters found and their certificate, which holds only if `certified`.

    Its table has the first 100,000 calls: their stage, parameters and quantities.

    Attributes
    ----------
    parameters : dict
        The best found, whether or not they are certified.
    certified : bool
        Whether, at `confidence`, at least `probability` of draws meet `threshold` and all the
        `limits` together.
    threshold : float or None
        The one given, or else the tightest that the tests support: inf if none is, and None if
        there is no objective.
    probability, confidence, objective, limits
        What was asked for.
    tests, passed, failed : int
        These parameters' tests on fresh draws, how many passed, and how many gave NaN or inf.
    pass_rates : dict
        The share of those tests that met each limit. They are estimates.
    obstacle : str or None
        If not certified, the quantity that failed the most tests.
    simulations : int
        Calls of the simulator in all.
    seed : int
        Repeats the run.
    start : StartComparison or None
        If a start was given, how the result compares with it on common draws.
    proxy : ProxyDependence or None
        If a proxy was given, how well it predicts the objective.
    """

    parameters: dict[str, Any]
    certified: bool
    threshold: float | None
    probability: float
    confidence: float
    objective: str | None
    limits: dict[str, float]
    tests: int
    passed: int
    failed: int
    pass_rates: dict[str, float]
    obstacle: str | None
    simulations: int
    seed: int
    start: StartComparison | None
    proxy: ProxyDependence | None
    progress: Record = field(metadata=HIDDEN)
    calls: Calls = field(metadata=HIDDEN)

    @property
    def statement(self) -> str:
        """The certificate in words, or what could not be certified."""
        bounds = [f"{name} is {at_most(most, figures=17)}" for name, most in self.limits.items()]
        if self.threshold is not None:
            bound = at_most(self.threshold) if math.isfinite(self.threshold) else "finite"
            bounds.insert(0, f"{self.objective} is {bound}")
        claim = f"{' and '.join(bounds)} on at least {at_least(self.probability)} of draws."
        if self.certified:
            return f"Certified: with {at_least(self.confidence)} confidence, {claim}"
        return f"NOT certified: the tests did not show that {claim}"

    def __str__(self) -> str:
        failed = f" ({self.failed:,} gave NaN or inf)" if self.failed else ""
        rates = [[name, f"{100 * rate:.1f}%"] for name, rate in self.pass_rates.items()]
        values = [[str(name), format_number(value)] for name, value in self.parameters.items()]
        return paragraphs(
            self.statement,
            f"It passed {self.passed:,} of {self.tests:,} tests on fresh draws{failed}.",
            self._advice(),
            text_table(["limit", "tests that met it"], rates) if rates else "",
            str(self.start or ""),
            str(self.proxy or ""),
            f"Used {self.simulations:,} simulations, with seed {self.seed}.",
            text_table(["parameter", "value"], values),
        )

    def _advice(self) -> str:
        if self.certified:
            return ""
        if self.passed >= self.probability * self.tests:
            remedy = "A larger budget may be enough."
        elif self.obstacle in self.limits:
            remedy = "Loosen it, widen the space, or raise the budget."
        else:
            remedy = "Widen the space, or raise the budget."
        if self.obstacle in self.limits:
            return f"The limit on {self.obstacle} stood in the way. {remedy}"
        if 2 * self.failed > self.tests - self.passed:
            return f"Draws that gave NaN or inf stood in the way. {remedy}"
        return f"The threshold stood in the way; leave it out to certify the tightest. {remedy}"

    def _columns(self) -> dict[str, Any]:
        return self.calls._columns()

    def plot(self, ax: Any = None) -> Any:
        """Plot how the certificate tightened as the tests went on.

        It shows the pass rate certified so far, or else the threshold that fewer tests would give.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_progress(self.progress, self.probability, self.confidence, ax)
