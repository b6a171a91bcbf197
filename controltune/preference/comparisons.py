"""Tables of comparisons: a `choice` column, and a column for each feature on each side."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oocopula.learning.comparisons import Comparisons
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath

if TYPE_CHECKING:
    from oocopula.toolkit.tables import Table

CHOICES = ("A", "B", "same", "skip")
PROBLEM_COLUMN = "controltune_problem"
_SIDE = re.compile(r"(.+?)[_ ]+([AB])", re.IGNORECASE)


def read_comparisons(path: FilePath, features: Sequence[str] | None = None) -> Comparisons:
    """Read a table of choices, such as `controltune compare` writes.

    Parameters
    ----------
    path : str or path
        A table with a row for each pair. Each feature has two columns, such as `overshoot_A` and
        `overshoot_B`, and the column `choice` holds A, B, same or skip. Any files that continue
        it, NAME.continued-1.csv and so on, are read too.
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
    files = choice_files(path)
    if len(files) > 1:
        files = [file for file in files if has_rows(file.read_bytes())] or files
    tables = [read_choice_table(file, features or ()) for file in files]
    source = " with ".join(table.source for table in tables)
    names = tuple(features or paired_columns(tables[0]))
    problems = {problem for table in tables for problem in read_problem_ids(table)} - {""}
    if len(problems) > 1:
        raise ValueError(
            f"{source} mixes answers about {len(problems)} problems; keep the rows of one,"
            f" or delete the column {PROBLEM_COLUMN} to fit them together"
        )
    first, second, choices = zip(*(read_choices(table, names) for table in tables), strict=True)
    comparisons = Comparisons.from_choices(
        np.vstack(first), np.vstack(second), list(chain(*choices)), names, "".join(problems)
    )
    if not comparisons.answers:
        raise ValueError(f"{source} holds no choice other than skip")
    return comparisons


def choice_files(path: FilePath) -> list[Path]:
    """A file of choices, and then those that continue it, in order."""
    path = Path(path)
    later = path.parent.glob(f"{glob.escape(path.stem)}.continued-*{glob.escape(path.suffix)}")
    numbered = (file for file in later if continuation_number(file))
    files = [path, *sorted(numbered, key=continuation_number)]
    if len(files) > 1 and not path.exists():
        raise FileNotFoundError(
            f"{files[1]} continues {path}, which is missing; move or delete the two together"
        )
    return files


def continuation_number(file: Path) -> int:
    """The N of NAME.continued-N.csv, or 0 for any other file."""
    match = re.search(r"\.continued-(\d+)$", file.stem)
    return int(match[1]) if match else 0


def has_rows(content: bytes) -> bool:
    """Whether there is more than the header that is left when every choice has been undone."""
    text = content.strip().lower()
    only_header = len(text.splitlines()) == 1 and b"choice" in text and b"_a" in text
    return bool(text) and not only_header


def read_choice_table(path: FilePath, names: Sequence[str] = ()) -> Table:
    """The table in a file of choices, found by its columns for these features."""
    from oocopula.toolkit.tables import read_table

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
