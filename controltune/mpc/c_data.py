"""The numbers of a controller in C: one description serves the tracking MPC and the regulator."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from controltune.mpc._kernel.layout import Layout
from controltune.mpc._kernel.tracking import WILD_FACTOR
from controltune.mpc._kernel.workspace import LOWER, SOFTNESS, UPPER, Workspace, allocate
from controltune.mpc.linear import LinearMPC
from controltune.mpc.tracking import TrackingMPC
from controltune.mpc.tracking_export import from_fields
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# A regulator has no sizes by which to judge a reading, so only one this far off is wild.
_REGULATOR_GATE = 1e15


class Program(NamedTuple):
    """As in the C file."""

    response: Floats
    forced: Floats
    scale: Floats
    softness: Floats
    slot: Integers


class Data(NamedTuple):
    """Constants, by their names in the C file."""

    sizes: dict[str, int]  # those that the header states
    constants: dict[str, int]
    matrices: dict[str, Floats]
    reals: dict[str, Floats]
    doubles: dict[str, Floats]  # in the plant's units
    shorts: dict[str, Integers]  # `bounded` is the input or output that each pair of limits is for
    programs: dict[str, Program]


def describe(controller: TrackingMPC | LinearMPC) -> Data:
    return _tracking(controller) if isinstance(controller, TrackingMPC) else _regulator(controller)


def _tracking(controller: TrackingMPC) -> Data:
    form, gains = from_fields(controller.to_dict())
    memory = form.prepared(gains)
    (states, m), bounded = form.B.shape, form.bounds.shape[1]
    # An input's limits may be tightened, and the spare inputs' are set at each step.
    plan, moves, limits = _plan(memory.layout, memory.workspace, states, kept=m)
    steady, effect, softness = gains.steady[0], gains.effect[0], gains.limits[0, :, 2]
    rows = np.arange(min(bounded, len(steady)))
    to_lower, to_upper = form.offsets(gains)
    return Data(
        {"outputs": len(form.C), "inputs": m, "loads": len(form.load0), "preview": form.preview},
        _constants(
            states,
            FIRST_INPUT=m,
            LIMITED=bounded - m,
            SPARE=form.spare,
            SETTLING=form.settling,
            FIRST_OUTPUT=form.first_output,
            COVARIED=states if gains.covariances.size else 0,
        ),
        {name: getattr(form, name) for name in ("A", "B", "C", "S", "rest")}
        | {"L": gains.L[0], "shift": gains.shift[0].T}
        | {"later_steady": steady[m:], "later_effect": effect[m:], **moves},
        {"start": form.start, "noise": gains.noise[0], "covariances": gains.covariances[0]}
        | limits,
        {
            "origin": np.concatenate([form.y0, form.load0, form.u0]),
            "gates": gains.gates[0],
            "slew": form.slew,
            "exported_least": form.bounds[0],
            "exported_most": form.bounds[1],
            "to_lower": to_lower,
            "to_upper": to_upper,
        },
        {
            "tracked": form.tracked.astype(int),
            "bounded": np.concatenate([np.arange(m), np.flatnonzero(form.limited)]),
        },
        {"plan": plan, "target": _program(steady[rows], effect[rows], softness[rows], m + rows)},
    )


def _regulator(controller: LinearMPC) -> Data:
    """Its state is what it reads, and then the last input. Its move is the change in the input."""
    layout, (n, m) = controller.layout, controller.B.shape
    workspace, entry, none = allocate(layout), np.eye(n + m), np.empty((0, n + m))
    controller.prepare(workspace)
    plan, moves, limits = _plan(layout, workspace, n + m, kept=0)
    moves["move_response"] -= entry[n:]
    B = np.vstack([controller.B, np.eye(m)])
    return Data(
        {"outputs": n, "inputs": m, "loads": 0, "preview": 0},
        _constants(n + m, READS_STATE=True, HOLDS_IF_FAILED=len(layout.E) > 0),
        {"A": np.hstack([entry[:, :n] @ controller.A, B]), "B": B, "C": entry[:n]}
        | dict.fromkeys(("S", "L", "shift", "later_steady", "later_effect"), none)
        | {"rest": entry[:, :n], **moves},
        {"start": np.zeros(n + m), "noise": np.zeros(n), "covariances": none, **limits},
        {
            "origin": np.zeros(n + m),
            "gates": np.full(n + m, _REGULATOR_GATE),
            "slew": layout.upper[m : 2 * m] if layout.slew_rows else np.full(m, np.inf),
            "exported_least": layout.lower[:m],
            "exported_most": layout.upper[:m],
            "to_lower": np.zeros(m),
            "to_upper": np.zeros(m),
        },
        {"tracked": np.zeros(n, int), "bounded": np.arange(m)},
        {"plan": plan, "target": Program._make(part[:0] for part in plan)},
    )


def _constants(states: int, **others: Any) -> dict[str, int]:
    names = "FIRST_INPUT LIMITED SPARE SETTLING FIRST_OUTPUT COVARIED READS_STATE HOLDS_IF_FAILED"
    usual = dict.fromkeys(names.split(), 0)
    return {"STATES": states, "WILD_FACTOR": WILD_FACTOR} | usual | others


def _plan(
    layout: Layout, workspace: Workspace, states: int, *, kept: int
) -> tuple[Program, dict[str, Floats], dict[str, Floats]]:
    """The program over the horizon, its first move, and the limits of its slots.

    A slot is a row of the first stage, or a terminal row. A row that has no limit is left out,
    unless it is an input's or, for a tracking MPC, lies from `kept` on in its stage.
    """
    program, m, staged = workspace.program, layout.inputs, layout.horizon * layout.stage_rows
    rows = np.arange(staged + len(layout.M_terminal))
    slot = np.where(rows < staged, rows % layout.stage_rows, rows - staged + layout.stage_rows)
    lower, upper, softness = program.limits[[LOWER, UPPER, SOFTNESS]][:, rows]
    response, forced = program.free[:states, rows].T, program.forced[:, rows].T
    may_change = slot >= kept if kept else slot < m
    used = may_change | np.isfinite(lower) | np.isfinite(upper)
    used &= (softness == 0) | forced.any(axis=1)  # no move can help a soft row in the dead time
    first = np.unique(slot, return_index=True)[1]
    return (
        _program(response[used], forced[used], softness[used], slot[used]),
        {"move_response": response[:m], "move_forced": forced[:m]},
        {"exported_lower": lower[first], "exported_upper": upper[first]},
    )


def _program(response: Floats, forced: Floats, softness: Floats, slot: Integers) -> Program:
    norms = np.sqrt((forced**2).sum(axis=1) + softness)
    scale = 1 / np.where(norms > 0, norms, 1.0)
    return Program(
        response * scale[:, None], forced * scale[:, None], scale, softness * scale**2, slot
    )
