"""One round of `oocopula pilot`: read the sheets, certify what they hold, and write the next."""

import argparse
import contextlib
from itertools import product
from pathlib import Path

import numpy as np

from oocopula.commands import _options
from oocopula.commands._answers import Together
from oocopula.commands._candidates import BY_ROW, digest, id_column, read_ids
from oocopula.commands._sheet import COLUMNS, Sheets, as_verdicts
from oocopula.data.path import run_ends
from oocopula.guarantees.designed import DesignedPilot, PilotResult
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import paragraphs
from oocopula.toolkit.storage import locked
from oocopula.toolkit.tables import read_table


def next_round(arguments: argparse.Namespace) -> Together:
    path = arguments.sheet
    scores, ids = _candidates(arguments)
    # Rows with ids of their own are different candidates, whatever their scores suggest.
    own = None if ids[0].startswith("row ") else np.arange(len(ids))
    question = _options.question(arguments) | {"tests": arguments.tests}
    direction = _options.direction(arguments)
    design = _options.as_design(question, direction) | {"scores": digest(scores, ids)}

    with locked(path):
        sheets = Sheets(path, "pilot", design, arguments.seed, ids)
        pilot = DesignedPilot(
            scores, **question, ids=own, higher_is_better=direction, seed=sheets.seed
        )
        _tell(pilot, sheets, arguments)
        wanted = pilot.ask()
        arguments.saved = sheets.add_round(wanted)

    result = pilot.result()
    more = sheets.progress(wanted) | {
        "ids": [ids[key] for key in result.indices],
        "hits": [ids[key] for key in result.hits],
    }
    claim = result.describe(ids) if result.tested else _introduction(result, path, own is None)
    steps = paragraphs(sheets.next_steps(wanted) or "The pilot is finished.")
    return Together(result, more, f"{claim}\n{steps}", ("indices",))


def _candidates(arguments: argparse.Namespace) -> tuple[Floats, list[str]]:
    proxy = arguments.proxy
    table = read_table(arguments.scores, [proxy, *filter(None, [arguments.id])])
    scores = table.numbers(proxy, infinite=True) + 0.0
    ids = read_ids(table, arguments.id or id_column(table, [proxy]))
    if not "".join(ids).isascii() and (stamp := _first_stamp(arguments.sheet)):
        # A sheet of version 1 knows its ids as they read in Windows-1252, whatever their encoding.
        for saved, read in product(("cp1251", "cp932"), ("cp1252", "latin-1")):
            with contextlib.suppress(UnicodeError):
                as_known = _in_order(scores, [i.encode(saved).decode(read).strip() for i in ids])
                if digest(*as_known) in stamp:
                    return as_known
    return _in_order(scores, ids)


def _first_stamp(path: Path) -> str:
    """The design of a sheet of version 1. What is wrong with any other file is reported later."""
    with contextlib.suppress(OSError, ValueError):
        stamp = read_table(path, COLUMNS, summaries=False).first("design")
        return stamp if stamp.startswith("oocopula-pilot/1 ") else ""
    return ""


def _in_order(scores: Floats, ids: list[str]) -> tuple[Floats, list[str]]:
    """The scores and ids, in an order that the order of the file's rows cannot affect."""
    order = np.argsort(scores, kind="stable")
    lengths = np.diff(run_ends(scores[order]))
    tied = np.flatnonzero(np.repeat(lengths > 1, lengths))
    by_id = np.array(sorted(order[tied].tolist(), key=ids.__getitem__), int)
    order[tied] = by_id[np.argsort(scores[by_id], kind="stable")]
    return scores[order], [ids[i] for i in order.tolist()]


def _tell(pilot: DesignedPilot, sheets: Sheets, arguments: argparse.Namespace) -> None:
    is_boolean = arguments.threshold is None and arguments.alpha is None
    outcomes = as_verdicts(sheets.done) if is_boolean else [row.outcome for row in sheets.done]
    pilot.reserve(sheets.keys)
    pilot.tell([row.key for row in sheets.done], outcomes)
    if (failed := np.isnan(pilot.result().outcomes)).any() and arguments.missing != "fail":
        reason = (
            "this does not say whether the candidate is good. Leave the cell empty if the test was "
            "not done; if it failed, --missing fail counts it as not good"
        )
        raise sheets.done[failed.argmax()].error(reason)


def _introduction(result: PilotResult, path: Path, by_row: bool) -> str:
    """What the sheet commits to, while it can still be changed for nothing."""
    verdicts = "With no --threshold, each outcome is pass or fail, yes or no, or 1 or 0."
    return paragraphs(
        f"This pilot will bound the chance that, {result.race}.",
        "If these candidates are all that you have, `oocopula screen` finds more of their hits.",
        verdicts if result.race.boolean else "",
        BY_ROW if by_row else "",
        *result.notes,
        f"To change the question or the scores, delete {path} before you test anything.",
    )
