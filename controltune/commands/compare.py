"""`controltune compare`: record which of two closed-loop responses a person prefers."""

from __future__ import annotations

import argparse
import shlex
import sys
from typing import Any

from controltune.commands import _options
from controltune.examples import FILES
from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    """Add the command to the program's subparsers."""
    summary = "show pairs of responses in a browser, and record which of each you prefer"
    parser = add_command(subparsers, "compare", summary, _compare)
    parser.add_argument(
        "problem",
        nargs="?",
        default="airpath",
        help=f"a TOML problem file, or one of the examples: {', '.join(FILES)} (default: airpath)",
    )
    parser.add_argument(
        "--out",
        default="comparisons.csv",
        metavar="FILE",
        help="the CSV file to write, or to carry on from (default: comparisons.csv)",
    )
    parser.add_argument(
        "--count",
        type=int,
        default=60,
        help="stop when the file has this many answers; skips do not count (default: 60)",
    )
    parser.add_argument(
        "--features",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="such as settling_time_1 or iae_2 (default: the file's, or those that cover each"
        " output's step, its response to loads, and each input's travel)",
    )
    parser.add_argument(
        "--same-problem",
        action="store_true",
        help="carry on from a file about another problem, such as an earlier model of this plant",
    )
    parser.add_argument("--seed", type=int, default=0, help="picks the responses (default: 0)")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def _compare(arguments: argparse.Namespace) -> Any:
    from controltune.preference import compare

    comparisons = compare(
        _options.problem(arguments.problem),
        arguments.out,
        count=arguments.count,
        feature_names=arguments.features,
        seed=arguments.seed,
        port=arguments.port,
        browser=not arguments.no_browser,
        same_problem=arguments.same_problem,
    )
    print(
        "To answer more or undo, run this again with a large enough --count. To learn the index:\n"
        f"  controltune fit-preferences {shlex.quote(arguments.out)} --save utility.json",
        file=sys.stderr,
    )
    return comparisons
