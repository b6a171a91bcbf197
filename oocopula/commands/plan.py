"""`oocopula plan`."""

import argparse
from typing import Any

import oocopula as oo
from oocopula.commands import _copula, _options, _pairs
from oocopula.toolkit.commands import add_command

_STRENGTHS = "rho", "theta", "tau", "noise"


def register(subparsers: Any) -> None:
    summary = "how many to score and to test: the cheapest for a probability, or best for a budget"
    parser = add_command(subparsers, "plan", summary, plan, plot=True)
    parser.add_argument(
        "--score-cost",
        type=float,
        nargs="+",
        required=True,
        help="of scoring one candidate, at each stage",
    )
    parser.add_argument("--test-cost", type=float, required=True, help="of testing one candidate")
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("--delta", type=float, help="the failure probability allowed")
    goal.add_argument("--budget", type=float, help="or the most that may be spent")
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        help="of a pilot's certificate, or of the interval from ROWS (default: 0.95)",
    )
    _copula.add_copula(parser, required=False).add_argument(
        "--correlations",
        type=float,
        nargs="+",
        metavar="RHO",
        help="of the stages and the outcome: those above the diagonal, row by row (gaussian)",
    )
    data = parser.add_argument_group("data, in place of a copula")
    data.add_argument("rows", metavar="ROWS", nargs="?", help="a table of random candidates")
    data.add_argument(
        "--proxy", metavar="COLUMN", nargs="+", default=["proxy"], help="the score of each stage"
    )
    data.add_argument("--id", metavar="COLUMN", help="count each such candidate once")
    data.add_argument("--outcome", metavar="COLUMN", default="outcome", help="the real result")
    data.add_argument("--threshold", type=float, help="in place of --alpha: the worst good outcome")
    _options.add_directions(data)
    _options.add_higher_scores(data)


def plan(arguments: argparse.Namespace) -> Any:
    goal = {name: getattr(arguments, name) for name in ("delta", "budget", "k", "confidence")}
    has_copula = any(getattr(arguments, name) is not None for name in _STRENGTHS)
    if has_copula + bool(arguments.correlations) + bool(arguments.rows) != 1:
        raise ValueError("give one of ROWS, --correlations, --rho, --theta, --tau and --noise")
    if not arguments.rows and (arguments.alpha is None or arguments.threshold is not None):
        raise ValueError("give --alpha, the share that is good; --threshold needs ROWS")
    if has_copula:
        if len(arguments.score_cost) > 1:
            raise ValueError("for several scoring stages, give --correlations or ROWS")
        costs = {"score_cost": arguments.score_cost[0], "test_cost": arguments.test_cost}
        return oo.plan(arguments.alpha, _copula.copula(arguments), **costs, **goal)
    if arguments.family != "gaussian" or arguments.df or arguments.rotation:
        raise ValueError("--family, --df and --rotation do not apply to --correlations or ROWS")
    funnel = _from_rows(arguments) if arguments.rows else _gaussian(arguments)
    prices = [*arguments.score_cost, arguments.test_cost]
    return funnel.plan(arguments.alpha, costs=prices, threshold=arguments.threshold, **goal)


def _gaussian(arguments: argparse.Namespace) -> Any:
    import numpy as np

    matrix = np.eye(len(arguments.score_cost) + 1)
    above = np.triu_indices_from(matrix, 1)
    if len(arguments.correlations) != above[0].size:
        raise ValueError(
            f"give {above[0].size} --correlations, one for each pair among the "
            f"{len(matrix) - 1} stages of --score-cost and the outcome"
        )
    matrix[above] = matrix.T[above] = arguments.correlations
    return oo.Funnel.gaussian(matrix)


def _from_rows(arguments: argparse.Namespace) -> Any:
    import numpy as np

    from oocopula.commands._outcomes import read_outcomes
    from oocopula.toolkit.censoring import censored
    from oocopula.toolkit.tables import read_table

    names = [*arguments.proxy, arguments.outcome]
    if len(set(names)) != len(arguments.score_cost) + 1:
        raise ValueError("give a --proxy column of its own for each --score-cost")
    of_scores, of_outcome = _options.directions(arguments)
    table = read_table(arguments.rows, [*names, *filter(None, [arguments.id])])
    columns = {name: table.numbers(name, infinite=True) for name in arguments.proxy}
    columns[arguments.outcome] = outcomes = read_outcomes(table, arguments.outcome)[0]
    told = censored("outcome", outcomes)
    settled = told.settled(arguments.threshold, -1 if of_outcome else 1)
    if (unknown := np.isnan(settled)).any():
        fault = "it is missing, or a bound that could be good or bad"
        raise table.error(arguments.outcome, unknown.argmax(), fault)
    ids = _pairs.labels(table, arguments.id) if arguments.id else None
    return oo.Funnel.from_table(columns, higher_is_better=[*of_scores, of_outcome], ids=ids)
