"""Candidates that fill several rows. They are not independent draws, so one row of each is kept.

Whether a candidate is tested again often depends on its first result, so only that one is a fair
draw.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from oocopula.data.path import run_ends
from oocopula.toolkit.checks import Floats

DISTINCT = "counting each distinct candidate once, "  # goes before a claim about them
_FALSE_ALARM = 1e-6
_STEPS_THAT_SHOW_SORTING = 20  # all one way, which chance does once in a million


@dataclass(frozen=True, eq=False)
class Repeats:
    """Which rows are `kept`, and why.

    `copies` is how many rows each candidate seems to fill, or None if ids say which they fill.
    """

    kept: np.ndarray
    copies: int | None = None

    def __str__(self) -> str:
        rows, candidates = self.kept.size, self.kept.sum()
        if self.copies:
            return (
                f"Each candidate seems to fill {self.copies:,} rows, so one row of each is used: "
                f"{candidates:,} of {rows:,}. If they are all different candidates, give their ids."
            )
        return (
            f"The {rows:,} rows are of {candidates:,} candidates. One row of each is used, the "
            "first, so this is about distinct candidates that each count once. If each row is a "
            "draw of its own, so that one candidate can come up again and again, leave out ids."
        )


def by_id(candidate: np.ndarray, outcome: Floats) -> Repeats | None:
    """Each candidate's first row, or None if none has two. `candidate` numbers each row's."""
    if candidate.max() + 1 == candidate.size:
        return None
    return Repeats(_first_rows(candidate, np.ones(candidate.max() + 1, int), outcome))


def by_pattern(
    proxy: Floats, outcome: Floats, order: np.ndarray, rng: np.random.Generator
) -> Repeats | None:
    """The same without ids, from the proxies, which `order` sorts.

    In independent draws, the number of rows with one score varies at least as a Poisson count
    does. If far more scores fill exactly r rows than that allows, each candidate fills r.
    """
    lengths = np.diff(run_ends(proxy[order]))
    if lengths.size > 0.7 * proxy.size:
        return None
    scores_of_length = np.bincount(lengths)
    copies = int(scores_of_length[2:].argmax()) + 2
    poisson_peak = np.exp(special.xlogy(copies, copies) - copies - special.gammaln(copies + 1))
    chance = special.bdtrc(scores_of_length[copies] - 1, lengths.size, 1.25 * poisson_peak)
    # A few grades of equal size are quantiles of the score, and not candidates.
    if chance >= _FALSE_ALARM or copies > 2 * lengths.size:
        return None
    quotas = np.maximum(np.round(lengths / copies), 1).astype(int)
    score = np.repeat(np.arange(lengths.size), lengths)
    if np.any(lengths % copies) and np.any(outcome != outcome[0]):
        return Repeats(_first_rows(score[np.argsort(order)], quotas, outcome), copies)
    # No result has led to a further row, so any will do, and their order need not matter.
    rows = np.lexsort((outcome[order], score))
    rows = rows[np.argsort(score + rng.random(rows.size))]
    return Repeats(_within_quota(order[rows], score, quotas), copies)


def look_copied(ranked: Floats, outcome: Floats) -> bool:
    """Whether most rows repeat another exactly, although neither column is merely graded."""
    tied = ranked[1:] == ranked[:-1]
    if np.sum(tied & (outcome[1:] == outcome[:-1])) <= ranked.size / 2:
        return False
    return bool(min(ranked.size - tied.sum(), np.unique(outcome).size) > 20)


def _first_rows(owner: np.ndarray, quotas: np.ndarray, outcome: Floats) -> np.ndarray:
    """Each owner's quota of first rows. They are refused if sorting has put them first."""
    rows = np.argsort(owner, kind="stable")
    same, earlier, later = np.diff(owner[rows]) == 0, outcome[rows[:-1]], outcome[rows[1:]]
    worse, better = np.sum(same & (later > earlier)), np.sum(same & (later < earlier))
    # Repeats that only ever improve are also what testing each failure again gives.
    is_sorted = better == 0 or np.all(outcome[1:] <= outcome[:-1])
    if is_sorted and worse + better >= _STEPS_THAT_SHOW_SORTING:
        raise ValueError(
            "the rows of repeated candidates seem to be sorted by outcome, so each one's first row "
            "may not be its first test; give only the first tests, or, if no result led to a "
            "further test, shuffle the rows"
        )
    return _within_quota(rows, owner[rows], quotas)


def _within_quota(rows: np.ndarray, owner: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Whether each row is among the first of its owner's. `rows` lists them owner by owner."""
    kept = np.empty(rows.size, bool)
    kept[rows] = np.arange(rows.size) - np.searchsorted(owner, owner) < quotas[owner]
    return kept
