"""`controltune tune`, `fleet` and `example`."""

import argparse
import sys
from typing import Any

import controltune as ct
from controltune.commands import _options
from controltune.examples import FILES
from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    tune = add_command(
        subparsers, "tune", "find MPC weights and certify them on sampled plants", _tune, plot=True
    )
    _add_shared(tune, "the index to certify (default: the tightest possible)")
    tune.add_argument(
        "--budget", type=float, default=200_000, help="most trials to run (default 200000)"
    )
    tune.add_argument("--study", metavar="FILE", help="record the work here, or resume from it")
    tune.add_argument(
        "--export",
        metavar="FILE",
        action="append",
        default=[],
        help="write the whole controller to a new .json, .mat or .c file; may be repeated",
    )
    tune.add_argument(
        "--parametrisation", choices=["cholesky", "diagonal", "givens"], default="cholesky"
    )
    tune.add_argument(
        "--method",
        choices=["validate", "copula"],
        default="validate",
        help="copula takes its controller from the thesis' Algorithm 7.2",
    )
    copula = tune.add_argument_group("with --method copula")
    for name, default in (("delta", 0.1), ("beta1", 0.05), ("beta2", 0.05), ("nu", 0.1)):
        copula.add_argument(f"--{name}", type=float, default=default, help=f"default {default}")

    fleet = add_command(
        subparsers, "fleet", "test given weights on many sampled plants", _fleet, plot=True
    )
    _add_shared(fleet, "count the plants whose index is at most this")
    fleet.add_argument(
        "--weights", metavar="FILE", required=True, help="an export, or a .json or .mat with Q and R"
    )
    fleet.add_argument("--size", type=float, default=10_000, help="plants (default 10000)")

    example = subparsers.add_parser("example", help="print a problem file to start from")
    example.add_argument("name", choices=list(FILES))
    example.set_defaults(action=_example)


def _add_shared(parser: argparse.ArgumentParser, threshold: str) -> None:
    parser.add_argument(
        "problem",
        nargs="?",
        default="airpath",
        metavar="PROBLEM.toml",
        help=f"a problem file, or an example: {', '.join(FILES)} (default airpath)",
    )
    parser.add_argument("--threshold", type=float, help=threshold)
    parser.add_argument(
        "--probability", type=float, default=0.9, help="share of plants to certify (default 0.9)"
    )
    parser.add_argument("--confidence", type=float, default=0.95, help="default 0.95")
    parser.add_argument("--seed", type=int, help="the same seed gives the same result")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def _keywords(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    shared = ("threshold", "probability", "confidence", "seed")
    return {name: getattr(arguments, name) for name in (*shared, *names)}


def _tune(arguments: argparse.Namespace) -> Any:
    from controltune.tuning.export import check_destination

    destinations = {check_destination(path).resolve() for path in arguments.export}
    problem = _options.problem(arguments.problem)
    names = ("budget", "study", "parametrisation", "method", "delta", "beta1", "beta2", "nu")
    with _options.executor(arguments.scheduler) as executor:
        result = ct.tune(problem, executor=executor, **_keywords(arguments, *names))
    try:
        for path in destinations:
            result.export(path)
            arguments.saved = f"The controller is saved in {path}."
    except OSError:
        print(result, file=sys.stderr)  # so that a full disk does not cost the run
        raise
    return result


def _fleet(arguments: argparse.Namespace) -> Any:
    design, problem = ct.read_design(arguments.weights), _options.problem(arguments.problem)
    with _options.executor(arguments.scheduler) as executor:
        return ct.fleet_test(problem, design, executor=executor, **_keywords(arguments, "size"))


def _example(arguments: argparse.Namespace) -> None:
    print(FILES[arguments.name].read_text(encoding="utf-8"), end="")
