"""`controltune fit-preferences`: a utility from a table of comparisons or of ratings."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    summary = "learn a performance index from comparisons or ratings"
    parser = add_command(subparsers, "fit-preferences", summary, _fit, plot=True)
    parser.epilog = "Less of each feature is taken to be better, unless you say otherwise."
    parser.add_argument(
        "table",
        help="a CSV, TSV or xlsx file with the columns choice, FEATURE_A and FEATURE_B, such as"
        " `controltune compare` writes",
    )
    lists = {
        "--features": "the features to use (default: every pair of columns)",
        "--more-is-better": "features of which more is better",
        "--free": "features whose effect may go either way",
    }
    for option, text in lists.items():
        parser.add_argument(
            option, nargs="+", action="extend", default=[], metavar="NAME", help=text
        )
    method = parser.add_mutually_exclusive_group()
    method.add_argument(
        "--bayes",
        action="store_true",
        help="fit linear weights with intervals, in place of the Gaussian process",
    )
    method.add_argument(
        "--ratings",
        metavar="COLUMN",
        help="the table has a row for each item, with its --features and this rating of it"
        " (higher is better)",
    )
    parser.add_argument(
        "--any-problem",
        action="store_true",
        help="let tune take the utility for problems other than the one that was compared",
    )
    parser.add_argument("--seed", type=int, default=0, help="for --bayes (default: 0)")
    parser.add_argument("--save", metavar="FILE", help="write the utility as JSON, for tuning")


def _fit(arguments: argparse.Namespace) -> Any:
    from controltune import preference

    utility: preference.Utility
    if arguments.ratings:
        utility = _fit_ratings(arguments)
    else:
        data = preference.read_comparisons(arguments.table, arguments.features)
        if arguments.any_problem:
            data = replace(data, problem_id="")
        monotone = _directions(arguments, data.feature_names)
        if arguments.bayes:
            utility = preference.fit_bayes(data, monotone=monotone, seed=arguments.seed)
        else:
            utility = preference.fit_gp(data, monotone=monotone)
    if arguments.save:
        utility.save(arguments.save)
        arguments.saved = f"The utility is saved in {arguments.save}."
    return utility


def _fit_ratings(arguments: argparse.Namespace) -> Any:
    from controltune.preference import fit_ratings
    from oocopula.toolkit.tables import read_table

    if not arguments.features:
        raise ValueError("--ratings needs --features, to name the columns that were rated")
    table = read_table(arguments.table, [arguments.ratings, *arguments.features])
    features: Any = {name: table.numbers(name) for name in arguments.features}
    monotone = _directions(arguments, arguments.features)
    return fit_ratings(features, table.numbers(arguments.ratings), monotone=monotone)


def _directions(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, int]:
    spelling = {name.casefold(): name for name in names}
    monotone = dict.fromkeys(names, -1)
    for sign, chosen in ((1, arguments.more_is_better), (0, arguments.free)):
        monotone |= {spelling.get(name.casefold(), name): sign for name in chosen}
    return monotone
