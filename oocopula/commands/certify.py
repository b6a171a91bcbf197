"""`oocopula certify` and `oocopula shortlist`: guarantees from a file of pairs."""

import argparse
from typing import Any

import oocopula as oo
from oocopula.commands import _options, _pairs
from oocopula.toolkit.commands import add_command

_EXAMPLE = {"threshold": 1.0, "n": 200, "m": 10}


def register(subparsers: Any) -> None:
    summary = "a guarantee, from a file of pairs, for the m best-scored of n"
    parser = add_command(subparsers, "certify", summary, certify, plot=True)
    _pairs.add_pilot(parser, optional=True)
    _options.add_question(parser, n=False)
    parser.set_defaults(m=None)
    parser.add_argument(
        "--probability", type=float, help="or find the threshold that is met with this probability"
    )
    parser.add_argument("--groups", metavar="COLUMN", help="race within one new such group")
    parser.add_argument(
        "--id", metavar="COLUMN", help="count each such candidate once, by its first row"
    )
    parser.add_argument(
        "--grid", action="store_true", help="one bound for many sizes, up to --n and --m"
    )
    parser.add_argument(
        "--assume",
        choices=("nothing", "monotone", "gaussian"),
        default="nothing",
        help="about the copula; monotone: a better proxy is never worse (default: nothing)",
    )
    parser.add_argument("--nu", type=float, help="with --assume gaussian: the shortfall allowed")
    parser.add_argument(
        "--bounds",
        choices=("tight", "thesis"),
        default="tight",
        help="with --assume gaussian: our inequalities, or the published ones",
    )

    summary = "which new candidates to test, with a guarantee; for one library, use screen"
    parser = add_command(subparsers, "shortlist", summary, shortlist, plot=True)
    _pairs.add_pilot(parser, optional=False)
    parser.add_argument("candidates", metavar="CANDIDATES", help="a file with the proxy column")
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--m", type=_options.count, help="how many to test")
    size.add_argument("--probability", type=float, help="or the probability wanted")
    _options.add_goal(parser)
    parser.add_argument(
        "--top", type=_options.count, default=0, help="list this many best-scored as well"
    )
    parser.add_argument(
        "--id", metavar="COLUMN", help="names the candidates (default: id, name or the first)"
    )


def certify(arguments: argparse.Namespace) -> Any:
    if arguments.pilot is None:
        _options.fill_in_example(arguments, _EXAMPLE)
    _options.require(arguments, "n", *(["nu"] if arguments.assume == "gaussian" else []))
    table = _pairs.pilot_table(arguments, arguments.id, arguments.groups)
    given = _pairs.pilot(arguments, table) | _options.question(arguments)
    if arguments.probability is None:
        _pairs.require_goal(arguments, given["outcome"])
    if arguments.id:
        given["ids"] = _pairs.labels(table, arguments.id)
    options = {name: getattr(arguments, name) for name in ("probability", "assume", "nu", "bounds")}
    if not arguments.grid:
        groups = _pairs.labels(table, arguments.groups) if arguments.groups else None
        return oo.certify(**given, **options, groups=groups)
    if arguments.groups or arguments.probability or arguments.assume != "nothing":
        raise ValueError("--grid does not go with --groups, --probability or --assume")
    given |= {name: _up_to(given[name]) for name in "nm"}
    return oo.certify_grid(**given)


def _up_to(last: int) -> list[int]:
    sizes = (first * 10**power for power in range(19) for first in (1, 2, 5))
    return [*(size for size in sizes if size < last), last][-12:]


def shortlist(arguments: argparse.Namespace) -> Any:
    import numpy as np

    from oocopula.commands._answers import Together
    from oocopula.commands._candidates import id_column
    from oocopula.guarantees.shortlisting import own_left_out
    from oocopula.toolkit.results import paragraphs, text_table
    from oocopula.toolkit.tables import read_table

    pilot_table = _pairs.pilot_table(arguments)
    given = _pairs.pilot(arguments, pilot_table)
    _pairs.require_goal(arguments, given["outcome"])
    table = read_table(arguments.candidates, [arguments.proxy, *filter(None, [arguments.id])])
    column = arguments.id or id_column(table, [arguments.proxy])
    columns = [*filter(None, [column]), arguments.proxy]
    scores, notes = table.numbers(arguments.proxy, infinite=True), []
    new = np.arange(scores.size)
    if column and column in pilot_table:
        if arguments.id:
            given["ids"] = _pairs.labels(pilot_table, column)
        new = np.delete(new, _already_tested(given, pilot_table, table, column, scores))
        if not new.size:
            raise ValueError(own_left_out(scores.size))
        if new.size < scores.size:
            notes.append(own_left_out(scores.size - new.size))
    names = "threshold", "alpha", "m", "k", "probability", "top", "confidence"
    options = {name: getattr(arguments, name) for name in names}
    result = oo.shortlist(**given, candidates=scores[new], **options)

    more: dict[str, Any] = {"indices": new[result.indices], "top": new[result.top]}
    headings = {"indices": "Test these", "top": "With no guarantee, the best-scored others"}
    lists = []
    for part, prefix in ("indices", ""), ("top", "top_"):
        if (positions := more[part]).size:
            more[f"{prefix}rows"] = numbers = table.row_numbers[positions].tolist()
            cells = [table.text(name, positions) for name in columns]
            if column:
                more[f"{prefix}ids"] = cells[0]
            listed = text_table(["row", *columns], zip(map(str, numbers), *cells, strict=True))
            lists.append(f"{headings[part]} from {table.source}:\n{listed}")
    text = paragraphs(*lists, result.guarantee, result.assumption, *notes, *result.notes)
    return Together(result, more, text)


def _already_tested(
    pilot: dict[str, Any], pilot_table: Any, table: Any, column: str, scores: Any
) -> list[int]:
    """The positions of the candidates that have an outcome in the pilot.

    Each file may number its own rows, so the score must match as well as the id.
    """
    import numpy as np

    from oocopula.toolkit import checks

    known = np.flatnonzero(~np.isnan(checks.floats("outcome", pilot["outcome"])))
    if not (suspects := np.flatnonzero(np.isin(scores, pilot["proxy"][known]))).size:
        return []
    tested = set(zip(pilot_table.text(column, known), pilot["proxy"][known], strict=True))
    names = zip(suspects.tolist(), table.text(column, suspects), strict=True)
    return [i for i, name in names if (name, scores[i]) in tested]
