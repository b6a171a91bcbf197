"""Asking a person to compare pairs of items, with every answer on disk at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial

from controltune.preference.choice_file import PROBLEM_ID, ChoiceFile, Row
from controltune.preference.comparisons import CHOICES, PROBLEM_COLUMN
from oocopula.learning import features
from oocopula.learning.comparisons import Comparisons
from oocopula.learning.features import Monotone
from oocopula.learning.pairs import rank_pairs
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath

Pair = tuple[int, int]

_RESTING = 5  # questions for which an item stays out after it is shown
# A row is taken for an item if it lies within this share of its distance from any other item.
_SAME_ITEM = 0.2


class Interview:
    """Chooses pairs of items to show to a person, and keeps each choice in a CSV file.

    If the file already holds choices, the interview carries on from them, and asks what an
    unbroken one would have asked. `len(interview)` is the number of answers: a tie is one, and
    a skip is none. A file that a person has edited is left as it is, and further choices go to
    NAME.continued-1.csv beside it.

    Parameters
    ----------
    path : str or path
        The CSV file.
    items : array_like
        A row of features for each item that may be shown.
    monotone : int, sequence or mapping
        For all features or for each: +1 if more is better, -1 if less is, and 0 if either may be.
    feature_names : sequence of str, optional
        By default, a data frame's own, or x1, x2 and so on.
    seed : int or Generator, default 0
        Fixes the order of the questions.
    problem_id : str, optional
        What the items come from, such as `Gallery.problem_id`. It is saved with each choice, and
        a file about anything else is refused.
    same_problem : bool, default False
        Accept the choices already in the file as being about `problem_id`, whatever it says.

    Attributes
    ----------
    path : Path
        The CSV file of choices. One that exists is carried on.
    items : ndarray
        The things to compare, as a row of features for each.
    feature_names : tuple of str
        The names of those features.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     interview = Interview(f"{folder}/choices.csv", [[1, 9], [4, 4], [9, 1]], monotone=-1)
    ...     interview.tell(interview.ask(), "A")
    ...     interview.tell(interview.ask(), "skip")
    >>> print(interview.comparisons)
    1 answer and 1 skip, comparing x1, x2
    """

    def __init__(
        self,
        path: FilePath,
        items: ArrayLike,
        *,
        monotone: Monotone,
        feature_names: Sequence[str] | None = None,
        seed: checks.Seed = 0,
        problem_id: str = "",
        same_problem: bool = False,
    ) -> None:
        if problem_id and not PROBLEM_ID.fullmatch(problem_id):
            raise ValueError(
                "problem_id must start with a letter and hold only a to z, digits, - and _,"
                f" not {problem_id!r}"
            )
        self.items, self.feature_names = features.named_rows("items", items, feature_names)
        self._monotone = features.directions(monotone, self.feature_names)
        self._entropy = int(checks.generator(seed).integers(2**63))
        self._problem_id, self._same_problem = problem_id, same_problem
        self._file = ChoiceFile(path, self.feature_names)
        self.path = self._file.path
        self.refresh()
        self._file.check_writable()

    def __len__(self) -> int:
        return sum(row.choice != "skip" for row in self._file.rows)

    @property
    def paths(self) -> list[Path]:
        """`path`, and then the files that continue it."""
        return self._file.paths

    @property
    def comparisons(self) -> Comparisons:
        """All the choices so far, in the form that the fits take."""
        rows = self._file.rows
        shape = (len(rows), len(self.feature_names))
        first = np.reshape([row.first for row in rows], shape)
        second = np.reshape([row.second for row in rows], shape)
        choices = [row.choice for row in rows]
        return Comparisons.from_choices(
            first, second, choices, self.feature_names, self._problem_id
        )

    def ask(self) -> Pair | None:
        """Choose the pair whose answer is expected to say most about a linear utility's weights.

        Items shown lately come later, and pairs that `monotone` already decides come last.

        Returns
        -------
        tuple of int, or None
            The rows of `items` to show as A and B, or None when no new pair is found.
        """
        rows = self._file.rows
        rng = np.random.default_rng([self._entropy, len(rows)])
        resting = np.zeros(len(self.items), bool)
        for row in rows[-_RESTING:]:
            for item in (row.first, row.second):
                resting |= (self.items == item).all(axis=1)
        asked = {frozenset((row.first, row.second)) for row in rows}
        for first, second in rank_pairs(self.items, self._monotone, self.comparisons, resting, rng):
            shown = frozenset((self._item(first), self._item(second)))
            if len(shown) == 2 and shown not in asked:
                return int(first), int(second)
        return None

    def tell(self, pair: Pair, choice: str) -> None:
        """Record a choice. It is on disk when this returns; after an error, none of it is.

        Parameters
        ----------
        pair : tuple of int
            The rows of `items` that were shown as A and B.
        choice : {"A", "B", "same", "skip"}
            The side that the person preferred, a tie, or no answer.
        """
        checks.choice("choice", choice, CHOICES)
        first, second = (self._item(checks.whole("pair", i, 0, len(self.items) - 1)) for i in pair)
        with self._file.held():
            self.refresh()
            self._file.append(Row(first, second, choice, self._problem_id))

    def undo(self) -> str | None:
        """Take back the file's last choice, whenever it was made.

        Returns
        -------
        str or None
            The choice taken back, or None if there is none.

        Raises
        ------
        ValueError
            If something else has changed the file, so that its last row may not be the one meant,
            or if that row is in a file that a person has edited.
        """
        with self._file.held():
            if self.refresh():
                raise ValueError(f"another program has changed {self.path}, so look at it first")
            return self._file.pop().choice if self._file.rows else None

    def refresh(self) -> bool:
        """Take in any change that another program has made to the file.

        Returns
        -------
        bool
            Whether there was one.

        Raises
        ------
        FileNotFoundError
            If a file that held choices has gone.
        """
        changed = self._file.refresh()
        if self._problem_id and not self._same_problem:
            self._refuse_other_problems()
        elif self._problem_id and (
            edited := self._file.edited_files_about_others(self._problem_id)
        ):
            raise ValueError(
                f"{edited[0]} names another problem, and is never rewritten as it has been edited;"
                f" delete its column {PROBLEM_COLUMN} if its choices apply to this one"
            )
        return changed

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep the file for this interview alone until the `with` block ends.

        Returns
        -------
        context manager

        Raises
        ------
        TimeoutError
            If another interview has it.
        """
        with self._file.held(wait=0.5):
            self.refresh()
            yield

    def _item(self, index: int) -> tuple[float, ...]:
        return tuple(self.items[index].tolist())

    def _refuse_other_problems(self) -> None:
        rows = self._file.rows
        named = {row.problem_id for row in rows} - {""}
        if named - {self._problem_id}:
            reason = (
                "holds choices about another problem (its plant, task or settling rule differs)"
            )
        elif rows and not named and _share_recognised(rows, self.items) <= 0.5:
            reason = (
                "seems to be about another problem, or to be from another seed, as its responses"
                " are not among these"
            )
        else:
            return
        raise ValueError(
            f"{self.path} {reason}; name a new file, or give --same-problem (same_problem=True)"
            " if those choices apply to this problem too"
        )


def _share_recognised(rows: list[Row], items: Floats) -> float:
    """The share of the rows' sides that are among the `items`, but for a slight change.

    To lie amid the items is not enough, as two problems can have much the same range of responses.
    """
    sides = np.array([side for row in rows for side in (row.first, row.second)])
    scale = np.where(np.ptp(items, axis=0) > 0, items.std(axis=0), 1)
    tree = spatial.KDTree(np.unique(items, axis=0) / scale)
    nearest, second = tree.query(sides / scale, k=2)[0].T
    return float(np.mean(nearest <= _SAME_ITEM * second))
