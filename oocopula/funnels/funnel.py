"""The race with several scoring stages."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oocopula.copulas.foreign import as_copula
from oocopula.copulas.gaussian import Gaussian
from oocopula.exact import arguments
from oocopula.exact.costs import amount, money
from oocopula.funnels.laws import GaussianLaw
from oocopula.funnels.nesting import Sizes
from oocopula.funnels.plans import FunnelPlan, Planner, Wording
from oocopula.funnels.sources import Known, Table, correlation_matrix, vine_law
from oocopula.toolkit import checks
from oocopula.toolkit.errors import Unresolved


class Funnel:
    """A race with several scoring stages, each of which passes its best-scored on to the next.

    The variables are a score for each stage, in order, and last the outcome. Lower is better. Each
    stage ranks by its own score alone.

    Parameters
    ----------
    vine : pyvinecopulib.Vinecop
        The copula of those variables, with any structure and families. For one scoring stage it
        may also be anything that `as_copula` takes.

    Attributes
    ----------
    stages : int
        The number of scoring stages, at most 6.

    Examples
    --------
    >>> import oocopula as oo
    >>> funnel = oo.Funnel.gaussian([[1, 0.5, 0.5], [0.5, 1, 0.8], [0.5, 0.8, 1]])
    >>> round(funnel.success_probability((1000, 50, 5), 0.01), 3)
    0.908
    """

    def __init__(self, vine: Any) -> None:
        self._source: Known | Table
        if isinstance(vine, Known | Table):
            self._source = vine
        elif hasattr(vine, "get_pair_copula"):
            self._source = Known(vine_law(vine), "the vine given")
        elif hasattr(vine, "__len__"):
            raise TypeError("give correlations to Funnel.gaussian, and rows to Funnel.from_table")
        else:
            self._source = Known(copula := as_copula(vine), str(copula))
        self.stages = len(self._source.names)

    @classmethod
    def gaussian(cls, correlations: ArrayLike) -> Self:
        """The funnel with a Gaussian copula.

        Parameters
        ----------
        correlations : array_like
            The correlation matrix of the scores, in order, and last the outcome.

        Returns
        -------
        Funnel
        """
        matrix = correlation_matrix(correlations)
        law = Gaussian(matrix[0, 1]) if len(matrix) == 2 else GaussianLaw(matrix)
        return cls(Known(law, "Gaussian with the correlations given"))

    @classmethod
    def from_table(
        cls,
        rows: Any,
        *,
        higher_is_better: bool | Sequence[bool] = False,
        ids: ArrayLike | None = None,
    ) -> Self:
        """The funnel whose candidates are rows of a table, drawn with replacement.

        Ties in a score are broken at random. `success_probability` takes the table as the whole
        population. `plan` takes it as a random sample of the candidates, and allows for that.

        Parameters
        ----------
        rows : array_like or DataFrame
            A column for each score, in order, and last the outcome. Outcomes of True and False, or
            of 1 and 0, need no `alpha`, as True or 1 is good. Every row needs every score.
        higher_is_better : bool or sequence of bool
            For all of the columns, or for each.
        ids : array_like, optional
            A label for each row's candidate, if some fill several rows. The first is used.

        Returns
        -------
        Funnel
        """
        return cls(Table(rows, higher_is_better, ids))

    def success_probability(
        self,
        sizes: Sequence[int],
        alpha: float | None = None,
        k: int = 1,
        *,
        threshold: float | None = None,
    ) -> float:
        """The chance that at least k of the candidates that are tested are good.

        Its error is under 1e-4 with two scoring stages, and under 1e-3 with more.

        Parameters
        ----------
        sizes : sequence of int
            How many enter each scoring stage, and last how many are tested. (1000, 50, 5) scores
            1,000, scores the best 50 again, and tests the best 5 of those.
        alpha : float
            The share of all candidates that is good.
        k : int
            The number of good picks needed.
        threshold : float, optional
            For a table, in place of `alpha`: an outcome this good or better is good.

        Returns
        -------
        float
        """
        sizes = self._sizes(sizes)
        race = self._source.race(alpha, threshold, arguments.picks(sizes[-1], k)[1])
        question = self._source.question(race)
        if sizes[0] > question.most_scored:
            raise Unresolved(
                f"sizes[0] must be at most {question.most_scored:.0e} for this funnel, which does "
                "not resolve a smaller share of its candidates"
            )
        return 1 - question.failure(sizes)

    def plan(
        self,
        alpha: float | None = None,
        *,
        costs: Sequence[float],
        budget: float | None = None,
        delta: float | None = None,
        k: int = 1,
        threshold: float | None = None,
        confidence: float = 0.95,
    ) -> FunnelPlan:
        """Find the best sizes for a budget, or the cheapest for a success probability.

        For a table, the plan prefers sizes that many rows support, and comes with an interval for
        new candidates. It is the interval's lower end that meets `delta`.

        Parameters
        ----------
        alpha : float
            The share of all candidates that is good.
        costs : sequence of float
            The cost of one candidate at each scoring stage, and last of a test.
        budget : float, optional
            The most that may be spent.
        delta : float, optional
            In place of `budget`: the failure probability allowed, at least 1e-9.
        k : int
            The number of good picks needed.
        threshold : float, optional
            For a table, in place of `alpha`: an outcome this good or better is good.
        confidence : float
            For a table, the interval's nominal coverage, at most 0.99.

        Returns
        -------
        FunnelPlan
            With `sizes`, `probability`, `cost` and `interval`, and beside them `skipping`.

        Examples
        --------
        >>> import oocopula as oo
        >>> funnel = oo.Funnel.gaussian([[1, 0.5, 0.5], [0.5, 1, 0.8], [0.5, 0.8, 1]])
        >>> best = funnel.plan(0.01, costs=(1, 20, 1000), budget=5000)
        >>> round(best.probability, 2), round(best.skipping.probability, 2)
        (0.85, 0.51)
        """
        if (delta is None) == (budget is None):
            raise TypeError("give either delta, the failure probability allowed, or a budget")
        race = self._source.race(alpha, threshold, checks.whole("k", k, 1, arguments.MAX_NEEDED))
        confidence = checks.real("confidence", checks.fraction("confidence", confidence), 0, 0.99)
        prices = tuple(amount("costs", cost) for cost in self._for_each_stage("costs", costs))
        wording = Wording(self._source.names, race.good_outcome, self._source.basis)
        planner = Planner(self._source.question(race, confidence), prices, confidence, wording)
        if delta is not None:
            return planner.for_probability(checks.real("delta", arguments.delta(delta), 1e-9, 1))
        if amount("budget", budget) < race.k * sum(prices):
            raise ValueError(
                f"budget must be at least {money(float(race.k * sum(prices)))}, the cost of taking "
                f"k = {race.k:,} through every stage, not {budget:g}"
            )
        return planner.for_budget(amount("budget", budget))

    def __repr__(self) -> str:
        return f"Funnel of {', '.join(self._source.names)} and the test. {self._source.basis}"

    def _for_each_stage(self, name: str, values: Any) -> list[Any]:
        if np.ndim(values) != 1 or len(values) != self.stages + 1:
            raise ValueError(
                f"{name} must hold {self.stages + 1} numbers, one for each scoring stage and last "
                f"one for the tests, not {values!r}"
            )
        return list(values)

    def _sizes(self, given: Any) -> Sizes:
        sizes = tuple(checks.whole("sizes", size) for size in self._for_each_stage("sizes", given))
        if any(n < m for n, m in pairwise(sizes)):
            raise ValueError(f"sizes must not rise from one stage to the next, as {sizes} do")
        return sizes
