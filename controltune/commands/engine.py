"""`controltune engine`: the study of thesis chapter 6, on a simulated diesel engine."""

import argparse
from pathlib import Path
from typing import Any

from controltune.commands import _options
from oocopula.toolkit.commands import add_command

QUICK = {"experiments": 12, "baseline_experiments": 200, "audit_experiments": 20}
QUICK_RUNS = 30


def register(subparsers: Any) -> None:
    summary = "tune a gain-scheduled MPC on a simulated diesel engine, and test it on drive cycles"
    parser = add_command(subparsers, "engine", summary, _run, plot=True)
    table = "a table with the columns time_s and speed_kmh"
    parser.add_argument("--wltc", metavar="FILE", type=Path, help=f"the WLTC, as {table}")
    parser.add_argument(
        "--cycle",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="a further cycle to hold out, as such a table; may be repeated",
    )
    parser.add_argument(
        "--method",
        choices=("learned", "steps", "both"),
        default="learned",
        help="score on a learned simulator (the default), by the thesis' steps, or both",
    )
    for name, meaning in [
        ("experiments", "closed-loop engine tests for the method (default 40)"),
        ("baseline-experiments", "the same for the baseline (default 400)"),
        ("audit-experiments", "further tests, which only check the offline scores (default 80)"),
        ("runs", "for steps, offline searches in each region (default 200)"),
        ("m", "for steps, offline controllers to test (default 20)"),
    ]:
        parser.add_argument(f"--{name}", metavar="N", type=int, help=meaning)
    parser.add_argument(
        "--quick", action="store_true", help="12, 200 and 20 tests of the three kinds, and 30 runs"
    )
    parser.add_argument("--seed", type=int, default=0, help="default 0")
    parser.add_argument("--study", metavar="FILE", help="for steps, record or resume the searches")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="for steps, search on a Dask cluster"
    )
    parser.add_argument(
        "--save", metavar="FILE.json", type=Path, help="write the tuned controller to a new file"
    )


def _run(arguments: argparse.Namespace) -> Any:
    from controltune import engine

    if arguments.save and arguments.save.exists():
        raise ValueError(f"{arguments.save} already exists; name a new file for --save")
    if arguments.save and not arguments.save.parent.is_dir():
        raise ValueError(f"there is no folder {arguments.save.parent} for --save")
    given = {name: getattr(arguments, name) for name in (*QUICK, "runs", "m")}
    effort: dict[str, Any] = dict(QUICK) if arguments.quick else {}
    if arguments.quick and (arguments.method != "learned" or arguments.m or arguments.study):
        effort["runs"] = QUICK_RUNS
    effort |= {name: value for name, value in given.items() if value is not None}
    wltc = arguments.wltc and engine.read_cycle(arguments.wltc)
    cycles = [engine.read_cycle(path) for path in arguments.cycle]
    with _options.executor(arguments.scheduler) as executor:
        result = engine.run_study(
            wltc=wltc,
            cycles=cycles,
            method=arguments.method,
            seed=arguments.seed,
            executor=executor,
            study=arguments.study,
            **effort,
        )
    if arguments.save:
        result.controller.save(arguments.save)
        arguments.saved = f"The controller is saved in {arguments.save}."
    return result
