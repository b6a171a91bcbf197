"""The options that describe a race, and what is good in it."""

import argparse
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from oocopula.toolkit.results import in_full


def count(text: str) -> int:
    """A whole number as people type it: 1000, 1,000, 1_000 or 2.5e40000."""
    if re.fullmatch(r"(\d{1,3}([,_]\d{3})+|\d+(\.\d*)?([eE]\+?\d{1,6})?)", text.strip()):
        _, digits, exponent = Decimal(re.sub("[,_]", "", text)).as_tuple()
        mantissa, exponent = int(Decimal((0, digits, 0))), int(exponent)
        value, remainder = divmod(mantissa * 10 ** max(exponent, 0), 10 ** max(-exponent, 0))
        if not remainder:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 500 or 1e12")


def add_race(parser: argparse.ArgumentParser, *, n: bool | None) -> None:
    """--m, and --n unless `n` is None; `n` says whether it is required."""
    if n is not None:
        parser.add_argument("--n", type=count, required=n, help="candidates scored")
    parser.add_argument("--m", type=count, default=1, help="best-scored ones tested (default: 1)")


def add_question(parser: argparse.ArgumentParser, *, n: bool) -> None:
    """The race, and what is good in it."""
    add_race(parser, n=n)
    add_goal(parser)


def add_goal(parser: argparse.ArgumentParser) -> None:
    """What is good, how many must be, and how sure the answer is."""
    parser.add_argument("--k", type=count, default=1, help="good picks needed (default: 1)")
    good = parser.add_mutually_exclusive_group()
    good.add_argument("--threshold", type=float, help="an outcome this good or better is good")
    good.add_argument("--alpha", type=float, help="or the best such share of outcomes is")
    parser.add_argument(
        "--missing",
        choices=("error", "fail"),
        default="error",
        help="fail: count a missing outcome as a failure",
    )
    add_conventions(parser)


def add_conventions(parser: argparse.ArgumentParser) -> None:
    """The confidence, which way is better, and the seed."""
    parser.add_argument("--confidence", type=float, default=0.95, help="default: 0.95")
    add_directions(parser)
    parser.add_argument("--seed", type=count, help="repeats a run in which chance plays a part")


def add_directions(parser: argparse._ActionsContainer) -> None:
    """Which way is better."""
    parser.add_argument("--higher-is-better", action="store_true", help="for proxy and outcome")
    parser.add_argument("--proxy-higher-is-better", action="store_true", help="for the proxy alone")
    parser.add_argument(
        "--outcome-higher-is-better", action="store_true", help="for the outcome alone"
    )


def add_higher_scores(parser: argparse._ActionsContainer) -> None:
    """Which way is better for each of several scores."""
    parser.add_argument(
        "--higher", metavar="COLUMN", nargs="+", default=[], help="scores of which higher is better"
    )


def add_bench(parser: argparse.ArgumentParser) -> None:
    """The candidates' names, the budget, and the sheet."""
    parser.add_argument(
        "--id", metavar="COLUMN", help="names the candidates (default: id, name or the first)"
    )
    parser.add_argument("--tests", type=count, help="the most real tests")
    parser.add_argument(
        "--sheet",
        metavar="FILE",
        type=_sheet,
        help="the .xlsx or .csv file of the first round; later rounds go beside it",
    )


def _sheet(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise argparse.ArgumentTypeError(f"{text} must end in .xlsx or .csv")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def as_design(options: dict[str, Any], higher: tuple[bool, ...]) -> dict[str, str]:
    """The options that may not change between rounds, as a sheet spells them."""
    design = {name: in_full(value) for name, value in options.items() if value is not None}
    return design | {"higher": "/".join("yes" if flag else "no" for flag in higher)}


def question(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments that describe the race to a public function."""
    names = "n", "m", "k", "threshold", "alpha", "confidence"
    given = {name: getattr(arguments, name) for name in names}
    return given | {"m": 1} if arguments.m is None else given


def direction(arguments: argparse.Namespace) -> tuple[bool, bool]:
    both = arguments.higher_is_better
    return both or arguments.proxy_higher_is_better, both or arguments.outcome_higher_is_better


def directions(arguments: argparse.Namespace) -> tuple[list[bool], bool]:
    """Whether higher is better for each of several scores, and for the outcome."""
    from oocopula.toolkit.tables import column_key

    of_scores, of_outcome = direction(arguments)
    keys = [column_key(name) for name in dict.fromkeys(arguments.proxy)]
    for name in arguments.higher:
        if column_key(name) not in keys:
            raise ValueError(f"--higher names {name!r}, which is not among the --proxy columns")
    return [of_scores or key in map(column_key, arguments.higher) for key in keys], of_outcome


def fill_in_example(arguments: argparse.Namespace, example: dict[str, Any]) -> None:
    """Give a simulated run the options that the user left out."""
    other_goal = any(vars(arguments).get(goal) is not None for goal in ("alpha", "probability"))
    for option, value in example.items():
        if getattr(arguments, option) is None and not (option == "threshold" and other_goal):
            setattr(arguments, option, min(value, arguments.n) if option == "m" else value)


def require(arguments: argparse.Namespace, *options: str) -> None:
    if absent := [f"--{option}" for option in options if getattr(arguments, option) is None]:
        raise ValueError(f"give {' and '.join(absent)}")
