"""`controltune online`: tune weights at a rig, one experiment at a time."""

import argparse
from pathlib import Path
from typing import Any

from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    summary = "tune Q and R on the real plant: be given weights to test, and enter their cost"
    parser = add_command(subparsers, "online", summary, _run, plot=True)
    parser.add_argument("record", metavar="RECORD.json", type=Path, help="where progress is kept")
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--start", metavar="WEIGHTS.json", type=Path, help="begin from the Q and R in this file"
    )
    action.add_argument(
        "--cost", type=float, help="the cost of the weights last shown; inf if the test failed"
    )
    new = parser.add_argument_group("with --start")
    new.add_argument("--step", type=float, help="typical change in a log eigenvalue (default 0.2)")
    new.add_argument("--probe", type=float, help="the same, for a trial (default 0.2)")
    new.add_argument("--seed", type=int)


def _run(arguments: argparse.Namespace) -> Any:
    from controltune.online import Optimiser
    from controltune.tuning.export import read_weights
    from oocopula.toolkit.storage import locked

    record = arguments.record
    given = {name: getattr(arguments, name) for name in ("step", "probe", "seed")}
    settings = {name: value for name, value in given.items() if value is not None}
    if arguments.start:
        Q, R = read_weights(arguments.start)
        tuner = Optimiser({"Q": Q, "R": R}, **settings)
        with locked(record):
            if record.exists() and record.stat().st_size:
                raise ValueError(f"{record} already exists; leave out --start to go on")
            tuner.save(record)
        arguments.saved = f"{record} is saved; leave out --start to go on."
    elif settings:
        raise ValueError("--step, --probe and --seed go with --start")
    elif not record.exists():
        raise ValueError(f"there is no {record}; begin one with --start WEIGHTS.json")
    elif arguments.cost is None:
        tuner = Optimiser.load(record)
    else:
        with locked(record):
            tuner = Optimiser.load(record)
            tuner.tell(arguments.cost)
            tuner.save(record)
        arguments.saved = (
            f"The cost {arguments.cost:g} is saved in {record}; do not enter it again."
        )
    return tuner.progress()
