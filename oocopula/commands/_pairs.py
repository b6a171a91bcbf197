"""The file of pairs, for the subcommands that take a uniform pilot."""

import argparse
import sys
from typing import Any

import oocopula as oo
from oocopula.commands._options import direction


def add_pilot(parser: argparse.ArgumentParser, *, optional: bool) -> None:
    """The file of pairs, and its two columns."""
    default = " (default: a simulated one)" if optional else ""
    parser.add_argument(
        "pilot",
        metavar="PILOT",
        nargs="?" if optional else None,
        help=f"a CSV, TSV, workbook or Parquet file of pairs{default}",
    )
    parser.add_argument("--proxy", metavar="COLUMN", default="proxy", help="the cheap score")
    parser.add_argument("--outcome", metavar="COLUMN", default="outcome", help="the real result")


def pilot_table(arguments: argparse.Namespace, *more: str | None) -> Any:
    """The PILOT file's table, read for these further columns, or None if it is simulated."""
    columns = [arguments.proxy, arguments.outcome, *filter(None, more)]
    if arguments.pilot is not None:
        from oocopula.toolkit.tables import read_table

        return read_table(arguments.pilot, columns)
    if columns != ["proxy", "outcome"]:
        raise ValueError("give the PILOT file that holds these columns")
    print("No PILOT file was given, so this is a simulated pilot.", file=sys.stderr)
    return None


def pilot(arguments: argparse.Namespace, table: Any) -> dict[str, Any]:
    """The keyword arguments that describe the pilot to a public function."""
    higher = direction(arguments)
    if table is None:
        proxy, outcome = oo.example_pilot()
    else:
        proxy = table.numbers(arguments.proxy, infinite=True)
        outcome = _outcomes(arguments, table, -proxy if higher[0] else proxy)
    given = {"proxy": proxy, "outcome": outcome, "higher_is_better": higher}
    given["missing"] = arguments.missing
    return given if arguments.seed is None else given | {"seed": arguments.seed}


def _outcomes(arguments: argparse.Namespace, table: Any, signed_proxy: Any) -> Any:
    """The outcomes with their bounds settled. One that may not be missing is refused by row."""
    import numpy as np

    from oocopula.commands._outcomes import read_outcomes
    from oocopula.data.pilot import only_top_tested
    from oocopula.toolkit.censoring import censored

    outcome = read_outcomes(table, arguments.outcome)[0]
    told = censored("outcome", outcome)
    values = told.settled(arguments.threshold, -1 if direction(arguments)[1] else 1)
    missing, unsettled = np.isnan(values), np.isnan(values) & (told.sides != 0)
    is_top = only_top_tested(signed_proxy, values) and not getattr(arguments, "groups", None)
    if (faulty := unsettled if is_top else missing).any() and arguments.missing != "fail":
        row = faulty.argmax()
        fault = "the bound could be good or bad" if unsettled[row] else "the value is missing"
        hint = "Failed runs are often the missing ones: --missing fail counts them as failures."
        raise table.error(arguments.outcome, row, f"{fault} ({faulty.sum():,} in all). {hint}")
    return outcome if outcome.dtype == bool else values


def labels(table: Any, column: str) -> list[str]:
    """A column of labels, none of which may be blank."""
    cells: list[str] = table.text(column)
    if "" in cells:
        raise table.error(column, cells.index(""), "the label is missing")
    return cells


def require_goal(arguments: argparse.Namespace, outcome: Any) -> None:
    """Refuse outcomes that are numbers, if nothing says which of them are good."""
    if arguments.threshold is None and arguments.alpha is None and outcome.dtype != bool:
        raise ValueError(
            "give --threshold or --alpha; for outcomes of 1 and 0 where 1 is good, give "
            "--threshold 1 --outcome-higher-is-better"
        )
