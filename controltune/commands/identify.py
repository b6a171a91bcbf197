"""`controltune identify`: a linear model, with its uncertainty, from a logged experiment."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from oocopula.toolkit.commands import add_command


def register(subparsers: Any) -> None:
    summary = "fit a linear model, with its uncertainty, to logged experiments"
    parser = add_command(subparsers, "identify", summary, _identify, plot=True)
    parser.add_argument(
        "log",
        nargs="+",
        help="a CSV, TSV, xlsx or Parquet file with a row for each sample, or several of one plant",
    )
    measured = parser.add_mutually_exclusive_group(required=True)
    for group, name, meaning in (
        (measured, "outputs", "outputs, for transfer functions with dead times"),
        (measured, "states", "states, for x[t+1] = A x[t] + B u[t] + offset"),
        (parser, "inputs", "inputs"),
    ):
        group.add_argument(
            f"--{name}",
            nargs="+",
            action="extend",
            required=group is parser,
            metavar="COLUMN",
            help=f"the columns that hold the {meaning}",
        )
    parser.add_argument(
        "--time",
        metavar="COLUMN",
        help="the time column (default: one headed as a time, or that holds dates)",
    )
    parser.add_argument(
        "--hold-out",
        type=float,
        metavar="SHARE",
        help="keep this share of each log, at its end, to measure the prediction error"
        " (default: 0.25 for outputs, 0 for states)",
    )
    parser.add_argument(
        "--sample-time", type=float, help="the time between samples, in place of what the log shows"
    )
    outputs = parser.add_argument_group("with --outputs")
    outputs.add_argument(
        "--measured",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="the columns that hold loads, which are measured and cannot be moved",
    )
    outputs.add_argument(
        "--max-dead-time",
        type=float,
        help="the longest to try (default: 0.4 of the longest log)",
    )
    outputs.add_argument("--save", metavar="FILE", help="save the model as JSON, for lpv.load")
    outputs.add_argument(
        "--problem", metavar="FILE", help="write a new TOML problem file, for controltune tune"
    )
    states = parser.add_argument_group("with --states")
    states.add_argument(
        "--measurement-noise",
        action=argparse.BooleanOptionalAction,
        help="correct for white sensor noise on the states, which biases least squares"
        " (default: if the residuals show it)",
    )
    states.add_argument(
        "--no-offset",
        action="store_true",
        help="leave out the offset, for signals that are deviations from a steady state",
    )


def _identify(arguments: argparse.Namespace) -> Any:
    from controltune.lpv import identify

    if arguments.states and (arguments.save or arguments.problem):
        raise ValueError("--save and --problem need --outputs in place of --states")
    model = identify(
        arguments.log,
        states=arguments.states or (),
        outputs=arguments.outputs or (),
        inputs=arguments.inputs,
        measured=arguments.measured or (),
        time=arguments.time,
        offset=not arguments.no_offset,
        measurement_noise=arguments.measurement_noise,
        hold_out=arguments.hold_out,
        sample_time=arguments.sample_time,
        max_dead_time=arguments.max_dead_time,
    )
    try:
        if arguments.save:
            model.save(arguments.save)
            arguments.saved = f"The model is saved in {arguments.save}."
        if arguments.problem:
            model.write_problem(arguments.problem)
    except (OSError, ValueError):
        print(model, file=sys.stderr)  # so that a refusal or a full disk does not cost the fit
        raise
    return model
