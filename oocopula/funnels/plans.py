"""The best plan for a funnel, and beside it the best that skips a stage."""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from oocopula.exact.costs import money
from oocopula.funnels import drawing
from oocopula.funnels.nesting import Sizes
from oocopula.funnels.questions import Question
from oocopula.funnels.search import Search
from oocopula.toolkit.errors import Unreachable
from oocopula.toolkit.results import HIDDEN, Result, at_least, format_number, paragraphs

_CORRECTIONS = 6


@dataclass(frozen=True)
class Wording:
    """The names of the scoring stages, what a good pick is, and what the plan rests on."""

    stages: tuple[str, ...]
    good: str
    basis: str


@dataclass(frozen=True, repr=False)
class FunnelPlan(Result):
    """How many candidates each stage of a funnel scores, and how many are tested.

    Attributes
    ----------
    sizes : tuple of int
        The number that enters each scoring stage, and last the number tested.
    probability : float
        The chance of at least k good picks. For a table it is the rate among the table's own rows,
        which flatters a plan that was chosen on them: rely on `interval`.
    interval : tuple of float or None
        For a table, where that chance lies for new candidates. It assumes no family of copulas, and
        allows for the choice of the plan. Its coverage is measured, not proven.
    confidence : float or None
        The interval's nominal coverage.
    cost : float
        The sum of the sizes times their costs, without the skipped stages.
    k : int
        As given.
    skipped : tuple of int
        The scoring stages that are left out, from 0. Each has the size of the next.
    skipping : FunnelPlan or None
        The best plan for the same goal that leaves out one scoring stage.
    stages_pay : bool
        Whether this plan is cheaper than that one or, for a budget, likelier to succeed. For a
        table, that is judged by the intervals' lower ends.
    """

    sizes: Sizes
    probability: float
    interval: tuple[float, float] | None
    confidence: float | None
    cost: float
    k: int
    skipped: tuple[int, ...]
    wording: Wording = field(metadata=HIDDEN)
    skipping: "FunnelPlan | None" = None
    stages_pay: bool = True

    def __str__(self) -> str:
        win = f"The chance of at least {self.k:,} with an outcome {self.wording.good} is"
        if self.confidence is not None:
            win = f"With {at_least(self.confidence)} confidence, t{win[1:]}"
        texts = [f"{win} {self._chance()} if you {self._steps()}.", self.wording.basis]
        if self.interval is not None:
            texts.append(
                f"The rows themselves succeed at a rate of {self.probability:.3g}, which flatters "
                "a plan that was chosen on them."
            )
        if self.skipped:
            texts.append("The rows support no plan that uses every stage.")
        if other := self.skipping:
            name = self.wording.stages[other.skipped[0]]
            fails = "does not pay" if self.interval is None else "is not shown to pay"
            verdict = "" if self.stages_pay else f" So {name} {fails}."
            without = f"Without {name}, it is {other._chance()} if you {other._steps()}."
            texts.append(without + verdict)
        return paragraphs(*texts)

    def _chance(self) -> str:
        if self.interval is None:
            return at_least(self.probability)
        return f"from {at_least(self.interval[0])} to {math.ceil(1000 * self.interval[1]) / 10:g}%"

    def _steps(self) -> str:
        steps, best = [], ""
        for stage, name in enumerate(self.wording.stages):
            if stage not in self.skipped:
                steps.append(f"score {best}{format_number(self.sizes[stage])} by {name}")
                best = "the best "
        steps.append(f"test {best}{format_number(self.sizes[-1])}")
        return f"{', then '.join(steps)}, for a cost of {money(self.cost)}"

    def plot(self, ax: Any = None) -> Any:
        """Draw the size of each stage, beside those of the best plan that skips one.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        plans = [self] if self.skipping is None else [self, self.skipping]
        bars = [(f"{p._chance()} for {money(p.cost)}", p.sizes, p.skipped) for p in plans]
        return drawing.sizes([*self.wording.stages, "tested"], bars, ax)


@dataclass(frozen=True)
class Planner:
    question: Question
    costs: tuple[Fraction, ...]
    confidence: float
    wording: Wording

    def for_budget(self, budget: Fraction) -> FunnelPlan:
        whole, *others = self._searches()
        sizes = whole.likeliest(budget, whole.even_split(budget))
        found = {search: search.likeliest(budget, sizes) for search in others}
        other = min(others, key=lambda search: search.guided(found[search]))
        plan, skipping = self._plan(whole, sizes), self._plan(other, found[other])
        return replace(plan, skipping=skipping, stages_pay=_promise(plan) > _promise(skipping))

    def for_probability(self, delta: float) -> FunnelPlan:
        whole, *others = self._searches()
        start = whole.even_split(3 * self.question.k * len(self.costs) * max(self.costs))
        sizes = whole.cheapest(delta, start)
        found = [(search, search.cheapest(delta, sizes or start)) for search in others]
        reached = [(search, own) for search, own in found if own is not None]
        plan = sizes and self._meeting(delta, whole, sizes)
        skipping = None
        if reached:
            skipping = self._meeting(delta, *min(reached, key=lambda pair: pair[0].cost(pair[1])))
        if plan:
            pays = skipping is None or plan.cost < skipping.cost
            return replace(plan, skipping=skipping, stages_pay=pays)
        blind = replace(whole, skipped=tuple(whole.used))
        if fallback := skipping or self._meeting(delta, blind, (1,) * len(self.costs)):
            return fallback
        raise Unreachable(
            f"no plan can be shown to succeed with probability {1 - delta:g}: too few are good"
        )

    def _searches(self) -> list[Search]:
        """Over every stage, and then without each."""
        skips = [(), *((stage,) for stage in range(len(self.costs) - 1))]
        return [Search(self.question, self.costs, skipped) for skipped in skips]

    def _meeting(self, delta: float, search: Search, sizes: Sizes) -> FunnelPlan | None:
        """About the least multiple of the sizes whose promise, and not just whose guide, is enough.

        The guide's aim is corrected by how far it was out, on the scale of -log(failure). That
        grows about in step with the sizes.
        """
        guide, aim, enough = self.question.guide(sizes), -math.log(delta), []
        for attempt in range(_CORRECTIONS):
            if (scaled := search.scaled(guide, math.exp(-aim), sizes)) is None:
                break
            plan = self._plan(search, scaled)
            reached = -math.log(max(1 - _promise(plan), 1e-16)) / -math.log(delta)
            if reached >= 1:
                enough.append(plan)
            if reached == 0 or 1 <= reached < 1.01 or (enough and attempt >= 2):
                break
            # Each miss widens the margin.
            aim *= (1 + 0.001 * 3**attempt) / min(max(reached, 0.25), 4)
        return min(enough, key=lambda plan: plan.cost, default=None)

    def _plan(self, search: Search, sizes: Sizes) -> FunnelPlan:
        interval = self.question.interval(sizes)
        return FunnelPlan(
            sizes=sizes,
            probability=1 - self.question.failure(sizes),
            interval=interval,
            confidence=None if interval is None else self.confidence,
            cost=float(search.cost(sizes)),
            k=self.question.k,
            skipped=search.skipped,
            wording=self.wording,
        )


def _promise(plan: FunnelPlan) -> float:
    return plan.probability if plan.interval is None else plan.interval[0]
