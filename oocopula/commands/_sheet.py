"""The sheets of work at a bench: a file for each round, with a row for each test.

A file is written once, and after that only read. Every row carries its candidate's `key` and the
`design`, so rows may be sorted or moved, and a spreadsheet may reformat an id, without harm.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oocopula.commands._outcomes import read_outcomes
from oocopula.toolkit.cells import is_number
from oocopula.toolkit.seeds import root_seed
from oocopula.toolkit.storage import write_whole
from oocopula.toolkit.tables import Table, read_table
from oocopula.toolkit.times import is_moment

COLUMNS = ("round", "id", "outcome", "key", "design")
VERSION = 2  # version 1 kept every round in the first file
_KEY = re.compile(r"[kK]\d{1,9}")


class Row(NamedTuple):
    """One test. Its `outcome` is None if it is not done, and NaN if it failed."""

    round: int
    key: int
    outcome: Any
    table: Table
    position: int
    column: str = "outcome"

    def error(self, reason: str, column: str | None = None) -> ValueError:
        return self.table.error(column or self.column, self.position, reason)


class Sheets:
    """Every round so far of a `kind` of work, such as "pilot". Hold the lock on `path` around it.

    Keys are positions in `ids`. Sheets that were started with another `design` are refused, and
    their seed is used if none is given. `rows` come in order of round, and then of id.
    """

    def __init__(
        self, path: Path, kind: str, design: dict[str, str], seed: int | None, ids: Sequence[str]
    ) -> None:
        self.path, self._kind, self._ids = path, kind, ids
        tables = {number: self._table(file) for number, file in self._files().items()}
        stored = self._design_in(tables[1], 0).get("seed", "") if tables else ""
        self.seed = root_seed(int(stored) if stored.isdigit() and seed is None else seed)
        self.design = design | {"seed": str(self.seed)}
        rows = [row for number, table in tables.items() for row in self._rows(table, number)]
        self.last = self._last_round(rows)
        self.rows = sorted(each_once(rows), key=lambda row: (row.round, ids[row.key]))
        self.keys = np.array([row.key for row in self.rows], int)
        self.done = [row for row in self.rows if row.outcome is not None]
        self._added: list[int] = []

    def beside(self, name: str, suffix: str) -> Path:
        """The path of another file that belongs to these sheets."""
        return self.path.with_name(f"{self.path.stem}-{name}{suffix}")

    def file(self, number: int) -> Path:
        return self.path if number == 1 else self.beside(f"round{number}", self.path.suffix)

    def add_round(self, wanted: np.ndarray) -> str | None:
        """Write those of `wanted` that are on no sheet to a new one, and say that it is saved."""
        self._added = sorted(np.setdiff1d(wanted, self.keys).tolist(), key=self._ids.__getitem__)
        if not self._added:
            return None
        self.last += 1
        stamp = " ".join([f"oocopula-{self._kind}/{VERSION}", *map("=".join, self.design.items())])
        rows = [(self.last, as_text(self._ids[key]), None, f"k{key}", stamp) for key in self._added]
        content = _workbook if self.path.suffix.lower() == ".xlsx" else _csv
        write_whole(self.file(self.last), content([COLUMNS, *rows]))
        return f"Round {self.last} is saved in {self.file(self.last)}."

    def progress(self, wanted: np.ndarray) -> dict[str, Any]:
        """The last round, its file and the ids to test, for a program to read."""
        names = sorted(self._ids[key] for key in wanted)
        return {"sheet": str(self.file(self.last)), "round": self.last, "test_next": names}

    def next_steps(self, wanted: np.ndarray) -> str:
        """What the person should do now, or "" if nothing is left."""
        keys = set(wanted.tolist())
        waiting = Counter(row.table.sheet.path for row in self.rows if row.key in keys)
        steps = [f"In {file}, {count:,} still to do." for file, count in waiting.items()]
        if self._added:
            new = f"Round {self.last}: {len(self._added):,} to test, in {self.file(self.last)}."
            steps.insert(0, new)
        how = (
            " Fill in the outcome column, save, and run the same command again. You may stop at "
            "any round, or leave a test undone."
        )
        return " ".join(steps) + how if steps else ""

    def _files(self) -> dict[int, Path]:
        later = re.escape(f"{self.path.stem}-round") + r"([1-9]\d*)" + re.escape(self.path.suffix)
        matches = (re.fullmatch(later, file.name, re.I) for file in self.path.parent.iterdir())
        files = {int(match[1]): self.path.with_name(match[0]) for match in matches if match}
        files[1] = self.path
        files = {n: f for n, f in sorted(files.items()) if f.exists() and f.stat().st_size}
        if files and 1 not in files:
            raise ValueError(
                f"{self.path} is missing, but its round {min(files)} is in {files[min(files)]}; "
                "put it back, or give --sheet a new name"
            )
        return files

    def _table(self, file: Path) -> Table:
        """The rows that are tests, without the notes and formulas below them."""
        table = read_table(file, COLUMNS, summaries=False)
        if not all(column in table for column in COLUMNS):
            raise ValueError(
                f"{file} is not a {self._kind}'s sheet, so it is left as it is: it lacks some of "
                f"the columns {', '.join(COLUMNS)}"
            )
        key, design, name, outcome = (_cells(table, c) for c in ("key", "design", "id", "outcome"))
        is_test = key.str.fullmatch(_KEY.pattern) | design.str.lower().str.startswith("oocopula-")
        is_test |= (outcome != "") & name.isin(set(name[~is_test]).intersection(self._ids))
        if not is_test.any():
            raise ValueError(f"{file} has lost its keys; restore them")
        table.keep(is_test.to_numpy(bool))
        return table

    def _rows(self, table: Table, number: int) -> Iterator[Row]:
        keys = table.text("key")
        for i, key in enumerate(keys):
            if not _KEY.fullmatch(key):
                raise table.refusal("key", i, "is not as it was written; restore or delete the row")
        for i in np.unique(table.text("design"), return_index=True)[1]:
            self._check_design(table, i)
        ids, rounds = _cells(table, "id").tolist(), table.text("round")
        for i, outcome in enumerate(told(table, "outcome")):
            its_round = int(rounds[i]) if rounds[i].isdecimal() else number
            row = Row(its_round, int(keys[i][1:]), outcome, table, i)
            self._check_id(row, ids[i])
            yield row

    def _design_in(self, table: Table, position: int) -> dict[str, str]:
        stamp = table.text("design", [position])[0].lower()
        if not (match := re.fullmatch(r"oocopula-(\w+)/(\d+)((?: \S+=\S+)+)", stamp)):
            raise table.error("design", position, "it is not as it was written; restore it")
        if match[1] != self._kind:
            raise ValueError(f"{table.sheet.path} is a sheet of `oocopula {match[1]}`")
        if int(match[2]) > VERSION:
            raise ValueError(
                f"{table.sheet.path} has version {match[2]}, which needs a later release"
            )
        return dict(pair.split("=", 1) for pair in match[3].split())

    def _check_design(self, table: Table, position: int) -> None:
        stored = self._design_in(table, position)
        for name in self.design | stored:
            before, now = stored.get(name, "not given"), self.design.get(name, "not given")
            if before != now:
                is_digest = name in ("scores", "candidates")
                change = f"other {name} or ids" if is_digest else f"{name} {before}, not {now}"
                reason = (
                    f"it was started with {change}. The design must be fixed before testing, so "
                    "go on as it was started, or start a new sheet"
                )
                raise table.error("design", position, reason)

    def _check_id(self, row: Row, shown: str) -> None:
        if row.key >= len(self._ids):
            raise row.error("there is no such candidate", "key")
        own = as_text(self._ids[row.key])
        if not _is_respelled(shown, own) and (shown in self._ids or not _is_garbled(shown, own)):
            reason = (
                f"{shown!r} is in the row of {own!r}, and no other candidate can stand in for it. "
                "Restore the id, with no outcome if it was not tested; and sort whole rows only"
            )
            raise row.error(reason, "id")

    def _last_round(self, rows: list[Row]) -> int:
        rounds = {row.round for row in rows} | set(self._files())
        in_first = max((row.round for row in rows if row.table.sheet.path == self.path), default=0)
        for number in range(in_first + 1, max(rounds, default=0)):
            if number not in rounds:
                raise ValueError(f"{self.file(number)} is missing; put it back")
        return max(rounds, default=0)


def told(table: Table, column: str) -> list[Any]:
    """A column's outcomes, as a `Row` holds them."""
    try:
        values, void = read_outcomes(table, column)
    except ValueError as error:
        error.add_note("For a test that failed, type NA. Put any remark in a column of its own.")
        raise
    outcomes = np.ma.filled(values.astype(object), math.nan)
    outcomes[void | (_cells(table, column) == "").to_numpy(bool)] = None
    return outcomes.tolist()


def each_once(rows: list[Row]) -> list[Row]:
    """A row may have been copied to another sheet, but it cannot have two outcomes."""
    kept: dict[int, Row] = {}
    for row in rows:
        other = kept.setdefault(row.key, row)
        if other.outcome is None:
            kept[row.key] = row
        elif row.outcome is not None and str(row.outcome) != str(other.outcome):
            place = f"{other.table.sheet.path}, row {other.table.row_numbers[other.position]}"
            raise row.error(f"it has another in {place}; each candidate is tested once")
    return list(kept.values())


def as_verdicts(rows: Sequence[Row]) -> list[Any]:
    """The outcomes as True and False, with NaN for a test that failed."""
    for row in rows:
        if row.outcome not in (0, 1) and row.outcome == row.outcome:
            reason = "with no --threshold, an outcome is pass or fail, yes or no, or 1 or 0"
            raise row.error(reason)
    return [bool(row.outcome) if row.outcome in (0, 1) else math.nan for row in rows]


def as_text(name: str) -> str:
    """An id that no spreadsheet will run as a formula, even after saving it as CSV."""
    name = re.sub(r"[\x00-\x1f]", " ", name)
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) and not is_number(name) else name


def _is_respelled(shown: str, own: str) -> bool:
    """Whether an id is blank or the same, as 7 is 007, and 1.23457E+12 is 1234567890123."""
    if shown.lstrip("'").casefold() in ("", own.lstrip("'").casefold()):
        return True
    try:
        tolerance = 1e-2 if "E+" in shown else 0
        return math.isclose(float(shown.replace(",", ".")), float(own), rel_tol=tolerance)
    except ValueError:
        return False


def _is_garbled(shown: str, own: str) -> bool:
    """Whether a spreadsheet could have made an id into this date, or lost its foreign letters."""
    if is_moment(shown) or re.fullmatch(r"\d\d?\W+[^\W\d]{3,4}|[^\W\d]{3,4}\W+\d\d", shown):
        return True
    return not own.isascii() and re.sub(r"[^ ->@-~]", "", shown) == re.sub(r"[^ ->@-~]", "", own)


def _cells(table: Table, column: str) -> Any:
    return table.cells(table.index(column))


def csv_text(rows: Any) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _csv(rows: Any) -> bytes:
    text = csv_text(rows)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def _workbook(rows: Any) -> bytes:
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.data_type, cell.number_format = "s", "@"
    book.active.freeze_panes, book.active.column_dimensions["B"].width = "A2", 24
    book.save(content)
    return content.getvalue()
