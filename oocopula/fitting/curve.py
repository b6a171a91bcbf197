"""The success probability at several n, and which of them may be the best."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.fitting import notes
from oocopula.fitting.intervals import (
    checked_confidence,
    own_threshold,
    shown_worse,
    success_draws,
    summary,
)
from oocopula.fitting.plots import plot_curve
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs, text_table

_MOST_PRINTED = 24  # rows


@dataclass(frozen=True, repr=False, eq=False)
class EstimateCurve(Result, Tabular):
    """Estimates of the success probability p at several n. They are not guarantees.

    Its table has a row for each n, with `estimate`, `low`, `high`, and whether it is in `best_n`.

    Attributes
    ----------
    n : tuple of int
        The numbers of candidates scored, as given.
    estimate : ndarray
        The best single guess at each, or NaN where the data give none.
    interval : tuple of ndarray
        The lower and upper ends of intervals that hold together, so you may choose n by them.
    best_n : tuple of int
        Each n that is not shown to be worse than another, least first. It may hold an n of which
        the pilot knows nothing.
    confidence : float
        The nominal chance that every interval holds, and that every n left out is truly worse.
    m, k, pairs, groups, notes
        As in `Estimate`.
    """

    n: tuple[int, ...]
    estimate: Floats
    interval: tuple[Floats, Floats]
    best_n: tuple[int, ...]
    confidence: float
    m: int
    k: int
    pairs: int
    groups: int | None
    notes: tuple[str, ...]
    race: Race = field(metadata=HIDDEN)
    population: str = field(metadata=HIDDEN)

    _index = "n"

    def __str__(self) -> str:
        sizes, rows = np.unique(self.n, return_index=True)
        if rows.size > _MOST_PRINTED:
            spread = np.searchsorted(sizes, np.geomspace(sizes[0], sizes[-1], _MOST_PRINTED) - 0.5)
            rows = rows[np.unique(spread)]
        low, high = self.interval
        table = [
            (
                self.n[i],
                "none" if np.isnan(self.estimate[i]) else f"{self.estimate[i]:.4f}",
                f"{low[i]:.4f}",
                f"{high[i]:.4f}",
                "" if self.n[i] in self.best_n else "worse",
            )
            for i in rows
        ]
        larger = sizes[sizes > self.best_n[-1]]
        hurts = f" From n = {larger[0]:,} on, scoring more does harm." if larger.size else ""
        in_groups = f" in {self.groups:,} groups" if self.groups else ""
        return paragraphs(
            f"ESTIMATES, not guarantees, from {self.pairs:,} pairs{in_groups}. p is the chance "
            f"that, {self.population}of n new candidates, {self.race.win()}. The "
            f"{at_least(self.confidence)} intervals hold together.",
            text_table(["n", "p", "from", "to", ""], table),
            f"Not shown to be worse than the best: n = {self._best_in_words()}.{hurts}",
            *self.notes,
        )

    def _best_in_words(self) -> str:
        sizes = np.unique(self.n)
        best = np.flatnonzero(np.isin(sizes, self.best_n))
        runs = (sizes[run] for run in np.split(best, np.flatnonzero(np.diff(best) > 1) + 1))
        return ", ".join(f"{r[0]:,}" if r.size == 1 else f"{r[0]:,} to {r[-1]:,}" for r in runs)

    def _columns(self) -> dict[str, Any]:
        low, high = self.interval
        best = np.isin(self.n, self.best_n)
        return {"n": self.n, "estimate": self.estimate, "low": low, "high": high, "best": best}

    def plot(self, ax: Any = None) -> Any:
        """Plot p against n, with its band, and mark each n that may be the best.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_curve(ax, self.confidence, **self._columns())


def estimate_curve(
    pilot: Pilot, race: Race, sizes: tuple[int, ...], confidence: float, seed: int
) -> EstimateCurve:
    """`estimate`, for a checked pilot and several n."""
    confidence, threshold = checked_confidence(confidence), own_threshold(pilot, race)
    draws = success_draws(pilot, race, sizes, np.array([threshold]), confidence, seed)
    point, low, high = summary(draws, confidence)
    worse = shown_worse(draws, sizes, confidence) | (high < low.max())
    for end in low, high:
        end.setflags(write=False)

    remarks = notes.on_pilot(pilot, race, pilot.path(threshold), max(sizes))
    if unknown := [n for n, p in zip(sizes, point, strict=True) if np.isnan(p)]:
        remarks.append(f"The data give no estimate at n = {min(unknown):,}.")
    if unknown or np.min(high - low) > notes.WIDE:
        remarks += notes.why_wide(pilot, replace(race, n=min(unknown or sizes)))
    if pilot.all_rows:
        by_row = estimate_curve(pilot.all_rows, race, sizes, confidence, seed)
        i = np.nan_to_num(np.abs(by_row.estimate - point)).argmax()
        interval = by_row.interval[0][i], by_row.interval[1][i]
        remarks += notes.other_reading(
            f"p at n = {sizes[i]:,}", point[i], by_row.estimate[i], interval
        )
    return EstimateCurve(
        n=sizes,
        estimate=point,
        interval=(low, high),
        best_n=tuple(np.unique(np.array(sizes)[~worse]).tolist()),
        confidence=confidence,
        m=race.m,
        k=race.k,
        pairs=pilot.size,
        groups=pilot.groups,
        notes=tuple(remarks),
        race=race,
        population=pilot.population,
    )
