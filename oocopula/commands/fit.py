"""`oocopula estimate` and `oocopula fit`."""

import argparse
from typing import Any

import oocopula as oo
from oocopula.commands import _copula, _options, _pairs
from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    summary = "estimate the success probability at one n or several, assuming no family of copulas"
    parser = add_command(subparsers, "estimate", summary, estimate, plot=True)
    _add_question(parser)
    parser.add_argument(
        "--n",
        type=_options.count,
        nargs="+",
        help="candidates scored; give several to compare them (default: 1, 2, 4, ...)",
    )
    parser.add_argument("--groups", metavar="COLUMN", help="race within one new such group")

    summary = "fit and test copulas; with --n, estimate the success probability"
    parser = add_command(subparsers, "fit", summary, fit, plot=True)
    _add_question(parser)
    parser.add_argument("--n", type=_options.count, help="candidates scored")
    parser.add_argument(
        "--family",
        type=str.lower,
        choices=_copula.FAMILY_NAMES,
        action="append",
        help="fit only this family; may be repeated",
    )


def estimate(arguments: argparse.Namespace) -> Any:
    from oocopula.data.direction import is_zero_or_one
    from oocopula.toolkit import checks

    given = _pilot(arguments, arguments.groups)
    if not is_zero_or_one(checks.floats("outcome", given["outcome"])):
        _pairs.require_goal(arguments, given["outcome"])
    sizes = arguments.n or _doubling(arguments.m, given)
    given |= _options.question(arguments)
    given["n"] = sizes if len(sizes) > 1 or arguments.plot else sizes[0]
    return oo.estimate(**given)


def _doubling(m: int, given: dict[str, Any]) -> list[int]:
    """From m up to the size of a typical group, or to a tenth of a pilot without groups."""
    from collections import Counter
    from statistics import median_low

    groups = given.get("groups")
    last = median_low(Counter(groups).values()) if groups else len(given["proxy"]) // 10
    sizes = {m, last, *(2**power for power in range(last.bit_length()))}
    return sorted(n for n in sizes if n >= m)


def fit(arguments: argparse.Namespace) -> Any:
    from oocopula.commands._answers import Together

    given, families = _pilot(arguments), arguments.family or _copula.FAMILY_NAMES
    if arguments.n is None and arguments.alpha is None and arguments.threshold is None:
        return oo.fit(**given, families=families)
    _options.require(arguments, "n")
    _pairs.require_goal(arguments, given["outcome"])
    result = oo.fit(**given, families=families)
    estimate = result.estimate(**_options.question(arguments))
    return Together(result, {"estimate": estimate}, f"{result}\n{estimate}")


def _add_question(parser: argparse.ArgumentParser) -> None:
    _pairs.add_pilot(parser, optional=True)
    _options.add_race(parser, n=None)
    _options.add_goal(parser)
    parser.add_argument(
        "--id", metavar="COLUMN", help="count each such candidate once, by its first row"
    )


def _pilot(arguments: argparse.Namespace, groups: str | None = None) -> dict[str, Any]:
    table = _pairs.pilot_table(arguments, arguments.id, groups)
    columns = {"ids": arguments.id, "groups": groups}
    labels = {name: _pairs.labels(table, column) for name, column in columns.items() if column}
    return _pairs.pilot(arguments, table) | labels
