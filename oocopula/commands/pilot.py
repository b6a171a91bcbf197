"""`oocopula pilot`: a designed pilot, in rounds, for a person at a bench."""

import argparse
import sys
from typing import Any

import oocopula as oo
from oocopula.commands import _options
from oocopula.toolkit.commands import add_command

_EXAMPLE = {"threshold": 1.0, "n": 1000, "m": 3, "tests": 100, "seed": 0}
_MOST_SIMULATED = 5_000_000


def register(subparsers: Any) -> None:
    summary = "choose what to test, and certify the m best-scored of n new candidates"
    parser = add_command(subparsers, "pilot", summary, pilot, plot=True)
    parser.add_argument(
        "scores",
        metavar="SCORES",
        nargs="?",
        help="a file that scores a random sample of candidates (default: simulate the whole pilot)",
    )
    parser.add_argument("--proxy", metavar="COLUMN", default="proxy", help="the cheap score")
    _options.add_bench(parser)
    _options.add_question(parser, n=False)
    parser.set_defaults(m=None)


def pilot(arguments: argparse.Namespace) -> Any:
    if arguments.scores is None:
        return _simulated(arguments)
    from oocopula.commands._bench import next_round

    _options.require(arguments, "n", "tests", "sheet")
    return next_round(arguments)


def _simulated(arguments: argparse.Namespace) -> Any:
    if arguments.sheet or arguments.id or arguments.proxy != "proxy":
        raise ValueError("give the SCORES file")
    print("No SCORES file was given, so the scores and the tests are simulated.", file=sys.stderr)
    _options.fill_in_example(arguments, _EXAMPLE)
    scores, outcomes = oo.example_pilot(min(arguments.n * arguments.tests, _MOST_SIMULATED))
    return oo.run_pilot(
        scores,
        outcomes.item,
        **_options.question(arguments),
        tests=arguments.tests,
        higher_is_better=_options.direction(arguments),
        seed=arguments.seed,
    )
