"""`controltune tune`, `trade-off`, `fleet` and `example`."""

import argparse
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import controltune as ct
from controltune.commands import _options
from controltune.examples import FILES
from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    tune = add_command(
        subparsers, "tune", "find MPC weights and certify them on sampled plants", _tune, plot=True
    )
    _add_shared(tune, "a baseline to test beside the result")
    _add_search(tune, "write the whole controller to a new .json, .mat or .c file")
    tune.add_argument(
        "--threshold", type=float, help="the index to certify (default: the tightest possible)"
    )
    tune.add_argument("--study", metavar="FILE", help="record the work here, or resume from it")
    tune.add_argument(
        "--method",
        choices=["validate", "copula"],
        default="validate",
        help="copula takes its controller from the thesis' Algorithm 7.2",
    )
    copula = tune.add_argument_group("with --method copula")
    for name, default in (("delta", 0.1), ("beta1", 0.05), ("beta2", 0.05), ("nu", 0.1)):
        copula.add_argument(f"--{name}", type=float, default=default, help=f"default {default}")

    summary = "find certified controllers that trade the index against a feature"
    front = add_command(subparsers, "trade-off", summary, _trade_off, plot=True)
    _add_shared(front, "a baseline to draw on the front")
    _add_search(front, "write the controllers to new files, as a-1.json for a.json")
    front.add_argument(
        "--against",
        metavar="FEATURE",
        default="input_travel",
        help="such as disk_margin or overshoot (default input_travel)",
    )

    fleet = add_command(
        subparsers, "fleet", "test given weights or a PID on many sampled plants", _fleet, plot=True
    )
    _add_shared(fleet, "the controller to test or, with --weights, a baseline")
    fleet.add_argument("--threshold", type=float, help="count the plants with at most this index")
    fleet.add_argument("--weights", metavar="FILE", help="an export, or a .json or .mat of Q and R")
    fleet.add_argument("--size", type=float, default=10_000, help="plants (default 10000)")

    example = subparsers.add_parser("example", help="print a problem file to start from")
    example.add_argument("name", choices=list(FILES))
    example.set_defaults(action=_example)


def _add_shared(parser: argparse.ArgumentParser, purpose_of_pid: str) -> None:
    parser.add_argument(
        "problem",
        nargs="?",
        default="airpath",
        metavar="PROBLEM.toml",
        help=f"a problem file, or an example: {', '.join(FILES)}, reactor (default airpath)",
    )
    parser.add_argument(
        "--probability", type=float, default=0.9, help="share of plants to certify (default 0.9)"
    )
    parser.add_argument("--confidence", type=float, default=0.95, help="default 0.95")
    parser.add_argument("--seed", type=int, help="the same seed gives the same result")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    parser.add_argument("--report", metavar="FILE.html", help="write a page for a design review")
    pid = parser.add_argument_group("PID loops", purpose_of_pid)
    pid.add_argument(
        "--pid",
        metavar="GAIN[,RESET[,DERIVATIVE]]",
        action="append",
        help="one loop's gain, reset time and derivative time; repeat it for each input, in order",
    )
    pid.add_argument(
        "--pairs", metavar="OUTPUTS", help="the output that each loop reads (default 1,2,...)"
    )


def _add_search(parser: argparse.ArgumentParser, export: str) -> None:
    parser.add_argument(
        "--budget", type=float, help="most trials to run (the default suits the problem)"
    )
    parser.add_argument(
        "--export", metavar="FILE", action="append", default=[], help=f"{export}; may be repeated"
    )
    parser.add_argument(
        "--parametrisation", choices=["cholesky", "diagonal", "givens"], default="cholesky"
    )


class _Compared(NamedTuple):
    """A result and its baseline, as a command shows them."""

    result: Any
    baseline: Any
    plot: Callable[[], Any]

    @property
    def exit_status(self) -> int:
        return getattr(self.result, "exit_status", 0)

    def __str__(self) -> str:
        return f"{self.result}\n\nThe PID, for comparison:\n{self.baseline}"

    def to_dict(self) -> dict[str, Any]:
        return {**self.result.to_dict(), "baseline": self.baseline.to_dict()}


def _tune(arguments: argparse.Namespace) -> Any:
    from controltune.tuning.export import check_destination

    destinations = {check_destination(path).resolve() for path in arguments.export}
    problem, baseline = _begin(arguments, "threshold")
    names = ("budget", "study", "parametrisation", "method", "delta", "beta1", "beta2", "nu")
    result = _call(ct.tune, arguments, problem, "threshold", *names)
    return _finish(arguments, result, baseline, result.plot, dict.fromkeys(destinations, result))


def _trade_off(arguments: argparse.Namespace) -> Any:
    from controltune.tuning.export import check_destination
    from oocopula.optimisation.front import POINTS

    numbered = [
        [check_destination(path.with_stem(f"{path.stem}-{k + 1}")) for k in range(POINTS)]
        for path in map(Path, arguments.export)
    ]
    problem, baseline = _begin(arguments)
    search = partial(ct.trade_off, feature=arguments.against)
    front = _call(search, arguments, problem, "budget", "parametrisation")
    exports = {paths[k]: tuning for paths in numbered for k, tuning in enumerate(front.tunings)}
    return _finish(arguments, front, baseline, partial(front.plot, baseline=baseline), exports)


def _fleet(arguments: argparse.Namespace) -> Any:
    if not (arguments.weights or arguments.pid):
        raise ValueError("give the controller to test, as --weights FILE or --pid GAIN,RESET")
    design = arguments.weights and ct.read_design(arguments.weights)
    problem, result = _begin(arguments, "threshold", "size")
    baseline = None
    if design:
        test, baseline = partial(ct.fleet_test, Q=design), result
        arguments.seed = arguments.seed if baseline is None else baseline.seed
        result = _call(test, arguments, problem, "threshold", "size")
    return _finish(arguments, result, baseline, result.plot, {})


def _begin(arguments: argparse.Namespace, *names: str) -> tuple[Any, Any]:
    """The problem, and the fleet of any PID. A bad report or PID is refused before a long run."""
    from controltune.tuning.report import check_report

    if arguments.report:
        check_report(arguments.report)
    problem = _options.problem(arguments.problem)
    if not arguments.pid:
        if arguments.pairs:
            raise ValueError("--pairs goes with --pid")
        return problem, None
    if len(arguments.pid) != (inputs := len(problem.input_scale)):
        raise ValueError(f"give --pid once for each of the problem's {inputs} input(s)")
    loops = [_numbers("--pid", text, most=3) for text in arguments.pid]
    terms = zip(*(loop + [math.inf, 0.0][len(loop) - 1 :] for loop in loops), strict=True)
    pairs = arguments.pairs and _numbers("--pairs", arguments.pairs, most=inputs)
    test = partial(ct.fleet_test, controller=partial(ct.PID, problem, *terms, pairs=pairs))
    return problem, _call(test, arguments, problem, *names)


def _numbers(option: str, text: str, most: int) -> list[float]:
    with suppress(ValueError):
        if len(numbers := [float(part) for part in text.split(",")]) <= most:
            return numbers
    raise ValueError(f"{option} takes up to {most} number(s) joined by commas, not {text!r}")


def _call(
    work: Callable[..., Any], arguments: argparse.Namespace, problem: Any, *names: str
) -> Any:
    keywords = {n: getattr(arguments, n) for n in ("probability", "confidence", "seed", *names)}
    with _options.executor(arguments.scheduler) as executor:
        return work(problem, executor=executor, **keywords)


def _finish(
    arguments: argparse.Namespace,
    result: Any,
    baseline: Any,
    plot: Callable[[], Any],
    exports: dict[Path, Any],
) -> Any:
    """Write the files that were asked for, and return what to print."""
    try:
        for path, tuning in exports.items():
            tuning.export(path)
            arguments.saved = f"The controller is saved in {path}."
        if arguments.report:
            result.report(arguments.report, baseline=baseline)
    except Exception:
        print(result, file=sys.stderr)  # so that a full disk does not cost the run
        raise
    return result if baseline is None else _Compared(result, baseline, plot)


def _example(arguments: argparse.Namespace) -> None:
    print(FILES[arguments.name].read_text(encoding="utf-8"), end="")
