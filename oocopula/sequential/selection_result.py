"""What `select` and `validate` return."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocopula.sequential import evidence
from oocopula.sequential.plots import plot_attempts
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs


@dataclass(frozen=True, repr=False, eq=False)
class Attempt(Result):
    """One candidate's tests.

    Attributes
    ----------
    candidate : object
    outcomes, passed : array
        Each test's outcome, in order, and whether it was good.
    error : float
        This attempt's share of 1 - confidence.
    """

    candidate: Any
    outcomes: Floats
    passed: np.ndarray
    error: float

    def lower_bounds(self) -> Floats:
        """The pass rate certified after each test."""
        return evidence.lower_bound(np.cumsum(self.passed), np.cumsum(~self.passed), self.error)


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result, Tabular):
    """The certified candidate or, failing that, the one with the highest `lower_bound`.

    Attributes
    ----------
    candidate : object
        None if nothing was tested.
    certified : bool
        Whether its pass rate is at least `probability`, at `confidence`.
    lower_bound : float
        Holds for its pass rate at `confidence`, certified or not.
    probability, confidence, threshold : float
        The claim that was asked for.
    good : str
        What a test must give to pass, in words.
    scored, tested : int
        The calls of `score` and of `test`.
    history : tuple of Attempt
        Each attempt to certify a candidate. The table has each one's `candidate`, `tests` and
        `passes`.
    candidates, scores
        All that `select` scored.
    """

    candidate: Any
    certified: bool
    probability: float
    lower_bound: float
    confidence: float
    threshold: float | None
    good: str
    scored: int
    tested: int
    history: tuple[Attempt, ...] = field(metadata=HIDDEN)
    candidates: tuple[Any, ...] = field(metadata=HIDDEN)
    scores: Floats = field(metadata=HIDDEN)

    def __str__(self) -> str:
        rate = self.probability if self.certified else self.lower_bound
        claim = (
            f"{at_least(self.confidence)} confidence, the candidate's outcome is {self.good} in "
            f"at least {at_least(rate)} of tests."
        )
        if self.certified:
            verdict = f"Certified: with {claim}"
        elif self.tested:
            verdict = f"NOT certified at {at_least(self.probability)}. With {claim}"
        else:
            verdict = (
                "NOT certified: nothing was tested. Either no candidate had a finite score, or "
                "the budget is too small for any run of passes to certify."
            )
        return paragraphs(
            verdict,
            "Assumes only that tests are independent draws, not used in choosing the candidate.",
            f"Scored {self.scored:,} candidates; ran {self.tested:,} tests on "
            f"{len(self.history):,} of them.",
        )

    def _columns(self) -> dict[str, Any]:
        return {
            "candidate": [attempt.candidate for attempt in self.history],
            "tests": [attempt.passed.size for attempt in self.history],
            "passes": [int(attempt.passed.sum()) for attempt in self.history],
        }

    def plot(self, ax: Any = None) -> Any:
        """Plot the certified pass rate against the tests done, with a curve for each attempt.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        bounds = [attempt.lower_bounds() for attempt in self.history]
        return plot_attempts(bounds, self.probability, self.confidence, ax)
