"""One round of `oocopula screen`: read the sheets, say what they show, and write the next plate."""

import argparse
import zlib
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oocopula.commands import _options
from oocopula.commands._answers import Together
from oocopula.commands._candidates import BY_ROW, digest, id_column, read_ids
from oocopula.commands._sheet import Row, Sheets, as_text, as_verdicts, csv_text, each_once, told
from oocopula.data.direction import good_means
from oocopula.screening.result import Screening
from oocopula.screening.rounds import Screen
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import paragraphs
from oocopula.toolkit.storage import Format, locked, write_whole
from oocopula.toolkit.tables import read_table

AUDIT = Format("oocopula-audit", 1)


class _Library(NamedTuple):
    """The candidates in order of id. `column` holds the ids, unless they are rows' numbers."""

    ids: list[str]
    scores: dict[str, Floats]
    column: str | None


def next_plate(arguments: argparse.Namespace) -> Together:
    library, higher = _read_library(arguments), _options.directions(arguments)
    settings = {"threshold": arguments.threshold, "audit": arguments.audit, "pool": arguments.pool}
    budget = {"tests": arguments.tests, "confidence": arguments.confidence}
    is_audited = arguments.threshold is not None if arguments.audit is None else arguments.audit > 0
    design = _options.as_design(settings | budget if is_audited else settings, (higher[1],))
    # Ids are enough to know the candidates by, so scores may be added between rounds.
    fixed = [] if library.column else list(library.scores.values())
    design["candidates"] = digest(np.nan_to_num(np.array(fixed, float)) + 0.0, library.ids)
    earlier = each_once(list(_earlier_rows(arguments, library)))

    with locked(arguments.sheet):
        sheets = Sheets(arguments.sheet, "screen", design, arguments.seed, library.ids)
        audit = _stored_audit(sheets)
        waiting = np.setdiff1d(sheets.keys, [row.key for row in sheets.done]).astype(int)
        screen = Screen(
            library.scores,
            **settings | budget | ({"audit": audit["audit"]} if audit else {}),
            batch=checks.whole("batch", arguments.batch) + waiting.size,
            higher_is_better=higher,
            seed=sheets.seed,
        )
        _resume(screen, sheets, earlier, audit, arguments.threshold)
        last = [row.outcome is not None for row in sheets.rows if row.round == sheets.last]
        wanted = screen.ask() if 2 * sum(last) >= len(last) else waiting
        if screen.drawn is not None and not audit:
            fields = {"design": sheets.design, "audit": screen.audit, "drawn": screen.drawn}
            AUDIT.save(sheets.beside("audit", ".json"), AUDIT.document(fields))
        arguments.saved = sheets.add_round(wanted)
        result = screen.result()
        ranking = _save_ranking(sheets, result, library.ids) if result.tested.size else None

    more = sheets.progress(wanted) | _by_id(result, library.ids) | {"ranking": ranking}
    found = result.describe(library.ids) if ranking else _introduction(arguments, screen, library)
    untested = result.ranking.size
    steps = paragraphs(
        _latest_hits(sheets, result, library.ids),
        f"The {untested:,} untested are ranked in {ranking}." if ranking and untested else "",
        sheets.next_steps(wanted) or "The screen is finished.",
    )
    return Together(result, more, f"{found}\n{steps}")


def _read_library(arguments: argparse.Namespace) -> _Library:
    table = read_table(arguments.library, [*arguments.proxy, *filter(None, [arguments.id])])
    column = arguments.id or id_column(table, arguments.proxy)
    ids = read_ids(table, column)
    order = np.array(sorted(range(len(ids)), key=ids.__getitem__))
    scores = {
        name: table.numbers(name, missing=True, infinite=True)[order] for name in arguments.proxy
    }
    return _Library([ids[i] for i in order.tolist()], scores, column)


def _earlier_rows(arguments: argparse.Namespace, library: _Library) -> Iterator[Row]:
    """The rows that have an outcome, in the --earlier files or else in the library."""
    paths = arguments.earlier or ([arguments.library] if arguments.outcome else [])
    keys = {name: key for key, name in enumerate(library.ids)} if paths else {}
    outcome_column = arguments.outcome or "outcome"
    for path in paths:
        table = read_table(path, [outcome_column])
        column = next((name for name in (library.column, "id") if name and name in table), None)
        if column is None and not Path(path).samefile(arguments.library):
            raise ValueError(f"{path} needs a column {library.column or 'id'!r} of ids")
        names = table.text(column) if column else read_ids(table, None)
        outcomes = told(table, outcome_column)
        for i, (name, outcome) in enumerate(zip(names, outcomes, strict=True)):
            if outcome is not None:
                if (key := keys.get(name, keys.get(name.removeprefix("'")))) is None:
                    raise table.refusal(str(column), i, f"is not in {arguments.library}")
                yield Row(0, key, outcome, table, i, outcome_column)


def _stored_audit(sheets: Sheets) -> dict[str, Any] | None:
    """The audit as it was drawn. It rests on a fit, which another machine might not repeat."""
    if not (path := sheets.beside("audit", ".json")).exists():
        return None
    audit = AUDIT.load(
        path, lambda saved: {key: saved[key] for key in ("design", "audit", "drawn")}
    )
    if audit["design"] != sheets.design or not sheets.rows:
        raise ValueError(f"{path} is from another screen; give --sheet a new name")
    return audit


def _resume(
    screen: Screen, sheets: Sheets, earlier: list[Row], audit: Any, threshold: float | None
) -> None:
    try:
        screen.resume(sheets.keys, audit["drawn"] if audit else None)
    except ValueError as error:
        error.add_note(f"Restore {sheets.beside('audit', '.json')}.")
        raise
    # People copy their results back into the library, and they are no second test.
    on_sheets = set(sheets.keys.tolist())
    rows = [row for row in earlier if row.key not in on_sheets] + sheets.done
    outcomes = [row.outcome for row in rows]
    has_words = any(isinstance(outcome, bool) for outcome in outcomes)
    are_flags = all(outcome in (0, 1) or outcome != outcome for outcome in outcomes)
    if threshold is None and (has_words or are_flags or screen.audit):
        outcomes = as_verdicts(rows)
    screen.tell([row.key for row in rows], outcomes)


def _latest_hits(sheets: Sheets, result: Screening, ids: Sequence[str]) -> str:
    """All the hits of a later round, of which the result may name only the best."""
    number = sheets.done[-1].round if sheets.done else 0
    if result.hits is None or number < 2:
        return ""
    keys = [row.key for row in sheets.done if row.round == number]
    names = [ids[key] for key in np.intersect1d(keys, result.hits)]
    return f"Hits of round {number}: {', '.join(names) or 'none'}."


def _by_id(result: Screening, ids: Sequence[str]) -> dict[str, Any]:
    """The fields that name candidates. Their positions would mean nothing to the user."""
    lists = {"tested": result.tested, "hits": result.hits, "next": result.next}
    named = {name: [ids[key] for key in keys] for name, keys in lists.items() if keys is not None}
    return named | {"best": None if result.best is None else ids[result.best]}


def _save_ranking(sheets: Sheets, result: Screening, ids: Sequence[str]) -> str:
    """Write the ranking over the last one, unless a person has changed that."""
    keys, audited = result.ranking.tolist(), set(result.next.tolist())
    rows = ((i, as_text(ids[key]), "yes" * (key in audited), "") for i, key in enumerate(keys, 1))
    body = csv_text(rows).encode()
    paths = (sheets.beside(f"ranking{number if number > 1 else ''}", ".csv") for number in count(1))
    path = next(path for path in paths if not path.exists() or _is_as_written(path))
    write_whole(path, _with_header(body))
    return str(path)


def _with_header(body: bytes) -> bytes:
    """The last heading is a checksum of the rows."""
    header = f"rank,id,audited,oocopula-ranking/1 {zlib.crc32(body):08x}\r\n"
    return header.encode("ascii" if body.isascii() else "utf-8-sig") + body


def _is_as_written(path: Path) -> bool:
    content = path.read_bytes()
    return content == _with_header(content.partition(b"\n")[2])


def _introduction(arguments: argparse.Namespace, screen: Screen, library: _Library) -> str:
    """What the sheet commits to, while it can still be changed for nothing."""
    sign = -1 if _options.direction(arguments)[1] else 1
    if arguments.threshold is not None:
        goal = f"A hit has an outcome of {good_means(arguments.threshold, sign)}."
    elif screen.audit:
        goal = "With no --threshold, each outcome is pass or fail, yes or no, or 1 or 0."
    else:
        goal = f"It seeks the {'lowest' if sign > 0 else 'highest'} outcomes, or those that pass."
    size = len(library.ids)
    audits = screen.audit > 0 and size > screen.tests
    return paragraphs(
        f"This screen will test {min(screen.tests, size):,} of {size:,} candidates. {goal}",
        f"The last {screen.audit:,} tests count the hits that are left." if audits else "",
        "" if library.column else BY_ROW,
        f"To change that, delete {arguments.sheet} before you test anything.",
    )
