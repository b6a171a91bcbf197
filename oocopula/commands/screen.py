"""`oocopula screen`: find a library's hits, in rounds, for a person at a bench."""

import argparse
import sys
from typing import Any

import oocopula as oo
from oocopula.commands import _options
from oocopula.toolkit.commands import add_command

_EXAMPLE = {"threshold": 0.7, "tests": 96, "seed": 0}
_SIMULATED = 5000


def register(subparsers: Any) -> None:
    summary = "find the hits in a library from its scores, and say how many are left"
    parser = add_command(subparsers, "screen", summary, screen, plot=True)
    parser.add_argument(
        "library",
        metavar="LIBRARY",
        nargs="?",
        help="a file with a row for each candidate (default: simulate the whole screen)",
    )
    parser.add_argument(
        "--proxy", metavar="COLUMN", nargs="+", default=["proxy"], help="the cheap scores"
    )
    _options.add_bench(parser)
    parser.add_argument(
        "--batch", type=_options.count, default=24, help="tests in a round (default: 24)"
    )
    parser.add_argument("--threshold", type=float, help="an outcome this good or better is a hit")
    parser.add_argument(
        "--audit",
        type=_options.count,
        help="tests that go to counting the hits left (default: a fifth with --threshold, or none)",
    )
    parser.add_argument(
        "--pool", type=_options.count, help="how many the audit speaks of (default: ten times it)"
    )
    parser.add_argument(
        "--earlier", metavar="FILE", nargs="+", default=[], help="ids and outcomes that you have"
    )
    parser.add_argument(
        "--outcome", metavar="COLUMN", help="the real results in those files, or in LIBRARY"
    )
    _options.add_conventions(parser)
    _options.add_higher_scores(parser)


def screen(arguments: argparse.Namespace) -> Any:
    if arguments.library is None:
        return _simulated(arguments)
    from oocopula.commands._plates import next_plate

    _options.require(arguments, "tests", "sheet")
    return next_plate(arguments)


def _simulated(arguments: argparse.Namespace) -> Any:
    from oocopula.commands._answers import Together

    of_files = arguments.sheet, arguments.id, arguments.earlier, arguments.outcome
    if any(of_files) or arguments.higher or arguments.proxy != ["proxy"]:
        raise ValueError("give the LIBRARY file")
    print(
        f"No LIBRARY file was given, so this screens {_SIMULATED:,} simulated candidates.",
        file=sys.stderr,
    )
    _options.fill_in_example(arguments, _EXAMPLE)
    scores, outcomes = oo.example_pilot(_SIMULATED, scores=5)
    names = "tests", "batch", "threshold", "audit", "pool", "confidence", "seed"
    result = oo.screen(
        dict(zip("ABCDE", scores.T, strict=True)),
        outcomes.item,
        **{name: getattr(arguments, name) for name in names},
        higher_is_better=_options.direction(arguments),
    )
    return Together(result, {}, result.describe([f"C{i:04}" for i in range(_SIMULATED)]))
