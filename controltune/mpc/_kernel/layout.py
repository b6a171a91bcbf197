"""The constraints of an MPC problem, laid out as rows of its quadratic program.

Each stage i = 0, ..., N - 1 has the rows u[i], u[i] - u[i-1] (if there are slew limits), E u[i]
and M x[i+1], in that order. The terminal rows follow the last stage.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.numerics.compilation import entry
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, positive_vector, vector
from oocopula.toolkit.checks import Floats

Polytope = tuple[ArrayLike, ArrayLike]

MAX_STATES = 200
MAX_ROWS = 5000
# Rows are padded to a multiple of this, so that vectorised loops have no remainder.
_ROW_MULTIPLE = 16


class Layout(NamedTuple):
    """What the controllers of one problem share. Make one with `make_layout`."""

    states: int
    inputs: int
    horizon: int
    slew_rows: int
    stage_rows: int
    E: Floats
    M: Floats
    M_terminal: Floats
    lower: Floats
    upper: Floats
    softness: Floats  # 1 / penalty for a soft row, else 0
    hard_on_state: Floats  # 1 for a hard state or terminal row, which alone can be out of reach


def with_state_limits(layout: Layout, limits: Floats) -> Layout:
    """A copy of the layout, whose rows of M have the `limits` that `set_state_limits` takes."""
    copy = layout._replace(
        lower=layout.lower.copy(),
        upper=layout.upper.copy(),
        softness=layout.softness.copy(),
        hard_on_state=layout.hard_on_state.copy(),
    )
    set_state_limits(copy, limits)
    return copy


@entry
def set_state_limits(layout: Layout, limits: Floats) -> None:
    """Set the last rows of every stage. Each row of `limits` has the four entries named below."""
    for i in range(len(limits)):
        lower, upper, softness, stages = limits[i, 0], limits[i, 1], limits[i, 2], limits[i, 3]
        for stage in range(layout.horizon):
            row = (stage + 1) * layout.stage_rows - len(limits) + i
            layout.lower[row], layout.upper[row] = (
                (lower, upper) if stage < stages else (-np.inf, np.inf)
            )
            layout.softness[row], layout.hard_on_state[row] = softness, softness == 0


def make_layout(
    states: int,
    inputs: int,
    *,
    horizon: int = 10,
    u_min: ArrayLike | None = None,
    u_max: ArrayLike | None = None,
    slew: ArrayLike | None = None,
    input_constraints: Polytope | None = None,
    state_constraints: Polytope | None = None,
    terminal_constraints: Polytope | None = None,
    soft: ArrayLike | None = None,
    state_horizon: int | None = None,
    integrators: int = 0,
) -> Layout:
    """Check and lay out the constraints of `LinearMPC`. Integrator states are unconstrained."""
    horizon = checks.whole("horizon", horizon)
    low, high = bounds("u", u_min, u_max, inputs)
    rates = np.empty(0) if slew is None else vector("slew", slew, inputs, infinite=True)
    if np.any(rates < 0):
        raise ValueError(f"slew must not be negative, not {rates}")
    E, h = _polytope("input_constraints", input_constraints, inputs)
    M, f = _polytope("state_constraints", state_constraints, states)
    M_terminal, f_terminal = _polytope("terminal_constraints", terminal_constraints, states)

    penalties, terminal_penalties = np.full(len(f), np.inf), np.full(len(f_terminal), np.inf)
    if soft is not None and np.ndim(soft):
        penalties = positive_vector("soft", checks.floats("soft", soft), len(f), infinite=True)
    elif soft is not None:
        penalties[:] = terminal_penalties[:] = checks.positive("soft (a penalty such as 1e4)", soft)

    stage_upper = np.concatenate([high, rates, h, f])
    rows = horizon * len(stage_upper) + len(f_terminal)
    if rows > MAX_ROWS or states + integrators > MAX_STATES:
        raise ValueError(
            f"the problem has {states + integrators} states and {rows:,} constraint rows over its"
            f" horizon; the limits are {MAX_STATES} and {MAX_ROWS:,}"
        )

    def over_horizon(stage: list[Floats], terminal: Floats, padding: float) -> Floats:
        repeated = np.tile(np.concatenate(stage), horizon)
        return np.concatenate([repeated, terminal, np.full(-rows % _ROW_MULTIPLE, padding)])

    input_rows = np.zeros(len(stage_upper) - len(f))
    integrator_columns = ((0, 0), (0, integrators))
    layout = Layout(
        states=states + integrators,
        inputs=inputs,
        horizon=horizon,
        slew_rows=len(rates),
        stage_rows=len(stage_upper),
        E=E,
        M=np.pad(M, integrator_columns),
        M_terminal=np.pad(M_terminal, integrator_columns),
        lower=over_horizon(
            [low, -rates, np.full(len(h) + len(f), -np.inf)],
            np.full(len(f_terminal), -np.inf),
            -np.inf,
        ),
        upper=over_horizon([stage_upper], f_terminal, np.inf),
        softness=over_horizon([input_rows, 1 / penalties], 1 / terminal_penalties, 0.0),
        hard_on_state=over_horizon(
            [input_rows, np.isinf(penalties)], np.isinf(terminal_penalties), 0.0
        ),
    )
    if state_horizon is not None:
        stages = np.full(len(f), checks.whole("state_horizon", state_horizon))
        set_state_limits(
            layout, np.column_stack([np.full(len(f), -np.inf), f, 1 / penalties, stages])
        )
    return layout


def bounds(
    signal: str, least: ArrayLike | None, most: ArrayLike | None, size: int
) -> tuple[Floats, Floats]:
    """The checked lower and upper bounds of the signal "u" or "y"."""
    low = vector(f"{signal}_min", -np.inf if least is None else least, size, infinite=True)
    high = vector(f"{signal}_max", np.inf if most is None else most, size, infinite=True)
    if np.any((low > high) | (low == np.inf) | (high == -np.inf)):
        kind = "input" if signal == "u" else "output"
        raise ValueError(
            f"{signal}_min = {low} and {signal}_max = {high} leave no {kind} between them"
        )
    return low, high


def _polytope(name: str, polytope: Polytope | None, columns: int) -> tuple[Floats, Floats]:
    if polytope is None:
        return np.empty((0, columns)), np.empty(0)
    if not isinstance(polytope, tuple | list) or len(polytope) != 2:
        raise TypeError(f"{name} must be a pair (matrix, bound), meaning matrix @ v <= bound")
    normals = matrix(f"the matrix of {name}", polytope[0], columns=columns)
    bound = vector(f"the bound of {name}", polytope[1], len(normals), infinite=True)
    if np.any(bound == -np.inf):
        raise ValueError(f"the bound of {name} must not be -inf")
    return normals, bound
