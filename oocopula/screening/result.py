"""What a screen has found, and the sentences that say so."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocopula.data.pilot import all_or_none
from oocopula.data.race import Race
from oocopula.screening.drawing import draw_progress
from oocopula.toolkit.results import (
    HIDDEN,
    Result,
    Tabular,
    at_least,
    in_full,
    paragraphs,
    text_table,
)

_MOST_NAMED = 20
_QUALIFIERS = {-1: "<=", 0: "", 1: ">="}


@dataclass(frozen=True, repr=False)
class ScoreUse(Result):
    """What the model makes of one score. It is an estimate, and no guarantee.

    Attributes
    ----------
    name : str
        The score's column.
    weight : float
        Its share of the effect of all the scores, around the candidates tested.
    higher_is_better : bool
        Its direction there, with the other scores held fixed. A score that corrects another can
        run the other way from how it would alone.
    earning : bool
        Whether the model fits worse without it, by a margin that noise meets about one time in ten.
        Of scores that nearly repeat each other, it may be that none is shown to add to the rest.
    """

    name: str
    weight: float
    higher_is_better: bool
    earning: bool


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Result, Tabular):
    """What a screen has found. Candidates are named by their positions in `scores`.

    `to_frame` has a row for each test, with its outcome and whether that is a bound or a hit.

    Attributes
    ----------
    tested, outcomes : ndarray
        The candidates with outcomes, in the order told, and those outcomes. NaN is a failed test.
    bounds : ndarray
        1 where the truth is at least the outcome, -1 where it is at most that, and otherwise 0.
    best : int or None
        The candidate with the best outcome so far.
    ranking : ndarray
        The untested, best first by the model.
    hits : ndarray or None
        The tested candidates that are good. It is None for numbers with no threshold.
    next : ndarray
        The untested candidates that the audit speaks of, best first. It is empty with no audit.
    remaining : (int, int) or None
        The least and the most of `next` that are good, once the audit has begun or all are tested.
    undecided : int
        The audit's tests that are not done, failed, or gave a bound that decides nothing.
    confidence : float
        The least chance, over the audit's sample, that `remaining` is right after every round.
    scores : tuple of ScoreUse
        What the model makes of each score. It is empty until the outcomes can teach it something.
    seed : int
        The seed that repeats the screen.
    """

    tested: np.ndarray
    outcomes: np.ndarray
    bounds: np.ndarray
    best: int | None
    ranking: np.ndarray = field(metadata=HIDDEN)
    hits: np.ndarray | None
    next: np.ndarray
    remaining: tuple[int, int] | None
    undecided: int
    confidence: float
    scores: tuple[ScoreUse, ...]
    seed: int
    race: Race | None = field(metadata=HIDDEN)
    sign: float = field(metadata=HIDDEN)
    audited: np.ndarray = field(metadata=HIDDEN)  # whether each test is of the audit's sample

    _index = "candidate"

    @property
    def told(self) -> dict[int, Any]:
        """Each tested candidate's outcome, bounds included, as `screen` takes for `earlier`."""
        rows = zip(self.tested.tolist(), self.outcomes.tolist(), self.bounds.tolist(), strict=True)
        return {index: self._as_told(outcome, side) for index, outcome, side in rows}

    @property
    def guarantee(self) -> str:
        """The audit's claim in words, or nothing until it has ruled something out."""
        if self.race is None or self.remaining is None or self.remaining == (0, self.next.size):
            return ""
        least, most = self.remaining
        return (
            f"With {at_least(self.confidence)} confidence, from {least:,} to {most:,} of the "
            f"{self.next.size:,} untested candidates that were next in rank have an outcome "
            f"{self.race.good_outcome}."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Advice, and anything that qualifies the result."""
        notes, measured = [], self.outcomes[~np.isnan(self.outcomes)]
        found = np.size(() if self.hits is None else self.hits)
        if self.race and measured.size >= 10 and found in (0, measured.size):
            notes.append(all_or_none(self.race, found > 0, measured[np.isfinite(measured)]))
        if self.undecided and self.guarantee:
            notes.append(
                f"With no verdict on {self.undecided:,} of the audit's tests, the interval is "
                "wider than it could be."
            )
        return tuple(notes)

    def describe(self, names: Sequence[Any] | None = None) -> str:
        """The result in words.

        Parameters
        ----------
        names : sequence, optional
            The name of each candidate, in the order of `scores`. By default, its position.

        Returns
        -------
        str
        """
        labels: Any = range(self.tested.size + self.ranking.size) if names is None else names
        labels = getattr(labels, "iloc", labels)
        count = f"{self.tested.size:,} tested"
        if failed := int(np.isnan(self.outcomes).sum()):
            count += f", of which {failed:,} failed"
        return paragraphs(
            f"{count}; seed {self.seed}.",
            self._hits_text(labels),
            self._best_text(labels),
            self.guarantee,
            *self.notes,
            self._scores_text(),
        )

    def __str__(self) -> str:
        return self.describe()

    def plot(self, ax: Any = None) -> Any:
        """Plot the hits against the tests, or with no threshold the best outcome so far.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return draw_progress(self._columns(), self.sign, ax)

    def _shown(self) -> dict[str, Any]:
        return super()._shown() | {"guarantee": self.guarantee, "notes": self.notes}

    def _columns(self) -> dict[str, Any]:
        columns = {"candidate": self.tested, "outcome": self.outcomes, "bound": self.bounds}
        if self.hits is not None:
            columns |= {"hit": np.isin(self.tested, self.hits), "audit": self.audited}
        return columns

    def _as_told(self, outcome: float, side: int) -> Any:
        if side:
            return _QUALIFIERS[side] + in_full(outcome)
        return bool(outcome) if self.race and self.race.boolean and outcome == outcome else outcome

    def _hits_text(self, labels: Any) -> str:
        if self.race is None or self.hits is None or not self.hits.size:
            return ""
        is_hit = np.isin(self.tested, self.hits)
        order = np.argsort(self.sign * self.outcomes[is_hit], kind="stable")
        named = ", ".join(str(labels[index]) for index in self.hits[order[:_MOST_NAMED]].tolist())
        more = f" and {self.hits.size - _MOST_NAMED:,} more" if order.size > _MOST_NAMED else ""
        count = "1 hit has" if self.hits.size == 1 else f"{self.hits.size:,} hits have"
        return f"{count} an outcome {self.race.good_outcome}: {named}{more}."

    def _best_text(self, labels: Any) -> str:
        if self.best is None or (self.race and self.race.boolean):
            return ""
        row = np.flatnonzero(self.tested == self.best)[0]
        outcome = f"{_QUALIFIERS[self.bounds[row]]}{self.outcomes[row]:.6g}"
        return f"The best so far is {labels[self.best]}, with {outcome}."

    def _scores_text(self) -> str:
        rows = [
            [
                use.name,
                f"{use.weight:.0%}",
                "higher" if use.higher_is_better else "lower",
                "yes" if use.earning else "not shown",
            ]
            for use in sorted(self.scores, key=lambda use: -use.weight)
        ]
        header = ["score", "weight", "better", "earns its place"]
        return f"By the model's estimate:\n{text_table(header, rows)}" if rows else ""
