"""Choices between pairs of items, by a person or by a simulated rater."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.learning.features import compared_rows
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result, Tabular


@dataclass(frozen=True, repr=False, eq=False)
class Comparisons(Result, Tabular):
    """A person's choices between pairs of items, in the form that the fits take.

    `to_frame()` has the columns NAME_preferred and NAME_other for each feature.

    Attributes
    ----------
    preferred, other : ndarray
        Rows of features. Each row of `preferred` was chosen over the same row of `other`. A tie
        has two rows, one each way, and a skipped pair has none.
    feature_names : tuple of str
        The name of each column.
    answers : int
        The pairs that were answered "A", "B" or "same".
    ties : int
        The answers that were "same".
    skips : int
        The pairs that were skipped. They are not answers.
    problem_id : str
        What the items come from, or "" if that is not known. A utility fitted to these keeps it.
    """

    preferred: Floats
    other: Floats
    feature_names: tuple[str, ...]
    ties: int = 0
    skips: int = 0
    problem_id: str = ""

    @classmethod
    def from_choices(
        cls,
        first: Floats,
        second: Floats,
        choices: Sequence[str],
        names: Sequence[str],
        problem_id: str = "",
    ) -> Comparisons:
        """Sort pairs, as they were shown, into the preferred item and the other.

        Parameters
        ----------
        first, second : ndarray
            The features on sides A and B, with a row for each pair.
        choices : sequence of str
            "A", "B", "same" or "skip" for each pair.
        names : sequence of str
            The name of each feature.
        problem_id : str, optional
            What the items come from.

        Returns
        -------
        Comparisons
        """
        first_wins, second_wins = (np.isin(choices, [side, "same"]) for side in "AB")
        return cls(
            preferred=np.concatenate([first[first_wins], second[second_wins]]),
            other=np.concatenate([second[first_wins], first[second_wins]]),
            feature_names=tuple(names),
            ties=choices.count("same"),
            skips=choices.count("skip"),
            problem_id=problem_id,
        )

    @property
    def answers(self) -> int:
        """The number of pairs that were answered, with each tie counted once."""
        return len(self.preferred) - self.ties

    @property
    def tally(self) -> str:
        """The counts in words, such as "12 answers (2 of them tied) and 1 skip"."""
        text = _counted(self.answers, "answer")
        if self.ties:
            text += f" ({self.ties:,} of them tied)"
        if self.skips:
            text += f" and {_counted(self.skips, 'skip')}"
        return text

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as values that JSON can hold.

        Returns
        -------
        dict
        """
        return {**super().to_dict(), "answers": self.answers}

    def _columns(self) -> dict[str, Floats]:
        sides = {"preferred": self.preferred, "other": self.other}
        return {
            f"{name}_{side}": rows[:, column]
            for column, name in enumerate(self.feature_names)
            for side, rows in sides.items()
        }

    def __str__(self) -> str:
        return f"{self.tally}, comparing {', '.join(self.feature_names)}"


def simulate_rater(
    utility: Callable[[Floats], Floats],
    first: ArrayLike,
    second: ArrayLike,
    *,
    noise: float,
    seed: checks.Seed = None,
) -> Comparisons:
    """Make up the choices of a person whose taste is known, to see how many a study needs.

    The simulated rater adds Gaussian noise to the utility of each item, and prefers the higher
    (Assumption 3.3 of the thesis).

    Parameters
    ----------
    utility : callable
        Takes rows of features and returns a value for each, higher being preferred.
    first, second : array_like
        Rows of features. Each row of `first` is compared with the same row of `second`.
    noise : float
        The standard deviation of the noise on each item's utility.
    seed : int or Generator, optional
        Makes the noise repeatable.

    Returns
    -------
    Comparisons

    Examples
    --------
    >>> data = simulate_rater(lambda rows: -rows[:, 0], [[1], [5]], [[2], [3]], noise=0)
    >>> data.preferred.tolist()
    [[1.0], [3.0]]
    """
    a, b, names = compared_rows(first, second, None)
    errors = checks.generator(seed).normal(0, checks.real("noise", noise, 0), (2, len(a)))
    felt = checks.array("utility", [utility(a), utility(b)], infinite=True) + errors
    first_wins = (felt[0] > felt[1])[:, None]
    return Comparisons(np.where(first_wins, a, b), np.where(first_wins, b, a), names)


def comparisons_to_fit(
    preferred: Comparisons | ArrayLike, other: ArrayLike | None, names: Sequence[str] | None
) -> Comparisons:
    """The checked data of a fit. They must be enough to say something about each feature."""
    problem_id = ""
    if isinstance(preferred, Comparisons) != (other is None):
        raise TypeError("give either a Comparisons alone, or both preferred and other")
    if isinstance(whole := preferred, Comparisons):
        problem_id, names = whole.problem_id, names or whole.feature_names
        preferred, other = whole.preferred, whole.other
    winners, losers, names = compared_rows(preferred, other, names)
    decisive, needed = _decisive(winners, losers), max(len(names), 2)
    if decisive < needed:
        raise ValueError(
            f"a fit of {_counted(len(names), 'feature')} needs at least {needed} answers that"
            f" prefer one side, not {decisive}; ties and opposite answers to one pair do not count"
        )
    return Comparisons(winners, losers, names, problem_id=problem_id)


def _decisive(winners: Floats, losers: Floats) -> int:
    """The number of choices that are left once opposite ones about the same pair have cancelled."""
    items = np.unique(np.concatenate([winners, losers]), axis=0, return_inverse=True)[1]
    first, second = sides = items.reshape(2, -1)
    pairs = np.unique(np.sort(sides, axis=0), axis=1, return_inverse=True)[1].ravel()
    return int(np.abs(np.bincount(pairs, np.sign(first - second))).sum())


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
