"""The CSV file in which an interview keeps its choices.

Version 1 has the columns `choice`, NAME_A and NAME_B. Version 2 adds `controltune_problem`.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from controltune.preference.comparisons import (
    PROBLEM_COLUMN,
    choice_files,
    continuation_number,
    has_rows,
    paired_columns,
    read_choice_table,
    read_choices,
    read_problem_ids,
    side_columns,
)
from oocopula.toolkit.storage import FilePath, locked, write_whole

# A spreadsheet takes text of this form for neither a formula nor a number.
PROBLEM_ID = re.compile(r"[a-z][a-z0-9_-]*")


class Row(NamedTuple):
    """The features shown as A and as B, the choice, and the problem ("" if it is not known)."""

    first: tuple[float, ...]
    second: tuple[float, ...]
    choice: str
    problem_id: str


class _Part(NamedTuple):
    content: bytes
    rows: list[Row]


class ChoiceFile:
    """The rows of a file of choices, and of the files that continue it.

    A file is replaced whole or not at all, and only while it is exactly as it was written. Once a
    person has edited it, or saved it from a spreadsheet, new rows go to a file that continues it.

    Parameters
    ----------
    path : str or path
        The file, which need not exist yet.
    feature_names : sequence of str
        The features that it holds, or will hold.
    """

    def __init__(self, path: FilePath, feature_names: Sequence[str]) -> None:
        self.path, self.feature_names = _checked_path(path), tuple(feature_names)
        if not all(name[:1].isalnum() for name in feature_names):
            # A spreadsheet would run a header such as "=..." as a formula.
            raise ValueError("feature_names must each start with a letter or a digit")
        self._parts = {self.path: _Part(b"", [])}
        self._held = False

    @contextmanager
    def held(self, wait: float = 10.0) -> Iterator[None]:
        """Keep other commands from writing until the block ends. Such blocks may be nested."""
        if self._held:
            yield
            return
        with locked(self.path, wait):
            self._held = True
            try:
                yield
            finally:
                self._held = False

    @property
    def paths(self) -> list[Path]:
        """The first file, and then those that continue it."""
        return list(self._parts)

    @property
    def rows(self) -> list[Row]:
        """The rows of all the files, as of the last `refresh` or change."""
        return [row for part in self._parts.values() for row in part.rows]

    def check_writable(self) -> None:
        """Raise `OSError` now, and not after an answer, if the next row's file is read-only."""
        if (file := self._next_file()).exists():
            file.open("r+b").close()

    def edited_files_about_others(self, problem_id: str) -> list[Path]:
        """The files whose rows name another problem, and cannot be given this one's id."""
        return [
            file
            for file, part in self._parts.items()
            if file != self._next_file()
            and any(row.problem_id not in ("", problem_id) for row in part.rows)
        ]

    def refresh(self) -> bool:
        """Read the files again, and return whether anything else has changed them."""
        for file, part in self._parts.items():
            if part.rows and not file.exists():
                raise FileNotFoundError(f"{file} has been moved or deleted; put it back")
        contents = {file: _content(file) for file in choice_files(self.path)}
        if contents == {file: part.content for file, part in self._parts.items()}:
            return False
        self._parts = {
            file: _Part(content, self._read(file) if has_rows(content) else [])
            for file, content in contents.items()
        }
        return True

    def append(self, row: Row) -> None:
        """Add a row, whose problem becomes that of its file. Call it in `held`, after `refresh`."""
        file = self._next_file()
        rows = self._parts[file].rows if file in self._parts else []
        if row.problem_id:
            rows = [earlier._replace(problem_id=row.problem_id) for earlier in rows]
        self._write(file, [*rows, row])

    def pop(self) -> Row:
        """Remove the last row. Call it in `held`, after `refresh`."""
        file = [file for file, part in self._parts.items() if part.rows][-1]
        if self._is_edited(file):
            raise ValueError(
                f"{file} has been edited, and so is never rewritten; delete its last row yourself"
            )
        *kept, last = self._parts[file].rows
        self._write(file, kept)
        return last

    def _next_file(self) -> Path:
        last = self.paths[-1]
        if not self._is_edited(last):
            return last
        number = 1 if last == self.path else continuation_number(last) + 1
        return self.path.with_stem(f"{self.path.stem}.continued-{number}")

    def _is_edited(self, file: Path) -> bool:
        """Whether writing the file's rows again would change any byte that it has."""
        content, rows = self._parts[file]
        return not self._encode(rows).startswith(content)

    def _write(self, file: Path, rows: list[Row]) -> None:
        content = self._encode(rows)
        write_whole(file, content)
        self._parts[file] = _Part(content, rows)

    def _read(self, file: Path) -> list[Row]:
        table = read_choice_table(file, self.feature_names)
        found = paired_columns(table)
        wanted = side_columns(self.feature_names)
        if len(found) != len(self.feature_names) or not all(name in table for name in wanted):
            raise ValueError(
                f"{file} compares {', '.join(found)}, not {', '.join(self.feature_names)};"
                " use the same features as before, or name a new file"
            )
        problem_ids = read_problem_ids(table)
        for position, cell in enumerate(problem_ids):
            if cell and not PROBLEM_ID.fullmatch(cell):
                raise table.error(PROBLEM_COLUMN, position, f"{cell!r} is not a problem's id")
        first, second, choices = read_choices(table, self.feature_names)
        sides = map(tuple, first.tolist()), map(tuple, second.tolist())
        return [Row(*row) for row in zip(*sides, choices, problem_ids, strict=True)]

    def _encode(self, rows: list[Row]) -> bytes:
        lines: list[list[object]] = [["choice", *side_columns(self.feature_names), PROBLEM_COLUMN]]
        for row in rows:
            values = itertools.chain.from_iterable(zip(row.first, row.second, strict=True))
            lines.append([row.choice, *values, row.problem_id])
        if not any(row.problem_id for row in rows):
            lines = [line[:-1] for line in lines]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(lines)
        return text.getvalue().encode()


def stored_features(path: FilePath) -> list[str]:
    """The features that a file of choices compares; none if it is missing or has no rows."""
    files = [file for file in choice_files(_checked_path(path)) if has_rows(_content(file))]
    return paired_columns(read_choice_table(files[0])) if files else []


def _checked_path(path: FilePath) -> Path:
    path = Path(path)
    if path.suffix.lower() != ".csv":
        raise ValueError(f"{path} must end in .csv, as choices are saved as text")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    return path


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
