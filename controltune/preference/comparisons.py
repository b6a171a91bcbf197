"""Tables of comparisons: a `choice` column, and a column for each feature on each side."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from oocopula.learning.comparisons import Comparisons
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath
from oocopula.toolkit.tables import Table, read_table

CHOICES = ("A", "B", "same", "skip")
PROBLEM_COLUMN = "controltune_problem"
_SIDE = re.compile(r"(.+?)[_ ]+([AB])", re.IGNORECASE)


def read_comparisons(path: FilePath, features: Sequence[str] | None = None) -> Comparisons:
    """Read a table of choices, such as `controltune compare` writes.

    Parameters
    ----------
    path : str or path
        A table with a row for each pair. Each feature has two columns, such as `overshoot_A` and
        `overshoot_B`, and the column `choice` holds A, B, same or skip.
    features : sequence of str, optional
        The features to read. By default, every such pair of columns is one, named in lower case.

    Returns
    -------
    Comparisons

    Raises
    ------
    ValueError
        If the table holds no answer, or says that its rows are about different problems.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "choices.csv")
    ...     _ = path.write_text("choice,iae_A,iae_B\\nA,1,2\\nsame,3,4\\nskip,9,5\\n")
    ...     print(read_comparisons(path))
    2 answers (1 of them tied) and 1 skip, comparing iae
    """
    table = read_choice_table(path, features or ())
    names = tuple(features or paired_columns(table))
    if len(problems := set(read_problem_ids(table)) - {""}) > 1:
        raise ValueError(
            f"{table.source} mixes answers about {len(problems)} problems; keep the rows of one,"
            f" or delete the column {PROBLEM_COLUMN} to fit them together"
        )
    comparisons = Comparisons.from_choices(*read_choices(table, names), names, "".join(problems))
    if not comparisons.answers:
        raise ValueError(f"{table.source} holds no choice other than skip")
    return comparisons


def read_choice_table(path: FilePath, names: Sequence[str] = ()) -> Table:
    """The table in a file of choices, found by its columns for these features."""
    # Items repeat, so a choice can look like a row of medians. A real summary has no valid choice.
    return read_table(path, ["choice", *side_columns(names)], summaries=False)


def side_columns(names: Sequence[str]) -> list[str]:
    """The headers NAME_A and NAME_B for each feature in turn."""
    return [f"{name}_{side}" for name in names for side in "AB"]


def read_choices(table: Table, names: Sequence[str]) -> tuple[Floats, Floats, list[str]]:
    """The features on side A, those on side B, and each row's member of `CHOICES`."""
    spellings = {choice.casefold(): choice for choice in CHOICES}
    cells = table.text("choice")
    for row, cell in enumerate(cells):
        if cell.casefold() not in spellings:
            raise table.error("choice", row, f"{cell!r} is not A, B, same or skip")
    values = np.column_stack([table.numbers(column) for column in side_columns(names)])
    return values[:, ::2], values[:, 1::2], [spellings[cell.casefold()] for cell in cells]


def read_problem_ids(table: Table) -> list[str]:
    """The problem that each row is about, in lower case, or "" where the table does not say."""
    if PROBLEM_COLUMN not in table:
        return [""] * len(table)
    return [cell.casefold() for cell in table.text(PROBLEM_COLUMN)]


def paired_columns(table: Table) -> list[str]:
    """The features that have a column for a side, in lower case."""
    matches = filter(None, map(_SIDE.fullmatch, table.header))
    names = list(dict.fromkeys("_".join(match[1].casefold().split()) for match in matches))
    if not names:
        raise ValueError(
            f"{table.source} has no pair of columns such as overshoot_A and overshoot_B;"
            f" its columns are {', '.join(map(repr, table.header))}"
        )
    return names
