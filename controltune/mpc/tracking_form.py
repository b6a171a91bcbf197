"""What all the tracking MPCs of one plant share, and the memory in which one of them runs.

The model is written in changes from one sample to the next, in which a constant load is invisible:

    dx+ = A dx + B du + (the measured loads' columns) dd,    y+ = y + C dx+.

The controller's state s holds, in order: dd; dx; the set point's changes over the preview; the
error y - r; the set point r; the resting values of the inputs that have them; what each row of M
but the inputs is measured from; and the last input. All are deviations from the working point.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controltune.mpc._kernel.kalman import WORK
from controltune.mpc._kernel.layout import Layout, make_layout, with_state_limits
from controltune.mpc._kernel.sparse import Sparse, sparse
from controltune.mpc._kernel.tracking import ORIGIN, Controller, Observer, TrackingGains, take_gains
from controltune.mpc._kernel.workspace import allocate
from oocopula.toolkit.checks import Floats

# An output's reading is wild if it is off by this many times what the inputs can do to it, or by
# this many times the filter's usual surprise. The second is for inputs that have no limits.
_WILD, _WILD_IF_UNLIMITED = 100.0, 1e6


@dataclass(frozen=True, eq=False)
class TrackingForm:
    """The state moves as s+ = A s + B du, and the outputs are C s.

    The filter keeps s as if the set point were the working point. The MPC's is that plus S times
    the set points, which are listed sample by sample. `M s` is the last input, then each output
    that is `limited`, then each `spare` combination of inputs, which moves no tracked output for
    long. At rest with outputs y, the filter's state is `start + rest @ y`, but for
    the input.
    """

    A: Floats
    B: Floats
    C: Floats
    S: Floats
    M: Floats
    start: Floats
    rest: Floats
    tracked: NDArray[np.bool_]
    limited: NDArray[np.bool_]
    settling: int  # about how many samples the plant takes to settle
    # The rest is in the plant's units.
    y0: Floats
    u0: Floats
    load0: Floats
    slew: Floats
    bounds: Floats  # the least and the most of each input and limited output, before any back-off
    _layouts: dict[int, Layout] = field(default_factory=dict, init=False, repr=False)

    @property
    def preview(self) -> int:
        return self.S.shape[1] // len(self.C) - 1

    @property
    def limited_origin(self) -> Floats:
        """The working point of the inputs and the limited outputs."""
        return np.concatenate([self.u0, self.y0[self.limited]])

    @property
    def spare(self) -> int:
        return len(self.M) - self.bounds.shape[1]

    @property
    def first_output(self) -> int:
        """Where the filter's state holds the outputs."""
        return int(self.C[0].argmax())

    def to_dict(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    @cached_property
    def reach(self) -> Floats:
        """How far a unit step in each measured load, and then each input, soon moves each output.

        That is within ten samples more than the plant has states, so past its dead times.
        """
        loads, (states, inputs) = len(self.load0), self.B.shape
        s = np.hstack([self.A[:, :loads], self.B])
        reach = np.zeros((len(self.C), loads + inputs))
        for _ in range(states - 2 * len(self.C) - inputs + 10):
            reach, s = np.maximum(reach, np.abs(self.C @ s)), self.A @ s
        # What is tiny beside both its row and its column is rounding, whatever the units.
        beside = np.minimum.outer(reach.max(axis=1), reach.max(axis=0))
        return np.where(reach > 1e-12 * beside, reach, 0.0)

    def gates(self, spread: Floats) -> Floats:
        """The least surprise that is wild in each reading, given each output's usual surprise.

        A load's or an input's is the change that would move some output wildly.
        """
        inputs = len(self.u0)
        ranges = np.ptp(self.bounds[:, :inputs], axis=0)
        if np.isfinite(ranges).all():
            outputs = _WILD * np.maximum(spread, self.reach[:, -inputs:] @ ranges)
        else:
            outputs = _WILD_IF_UNLIMITED * spread
        others = 1 / np.maximum((self.reach / outputs[:, :, None]).max(axis=1), 1e-300)
        return np.hstack([outputs, others])

    def layout(self, horizon: int) -> Layout:
        """The constraint rows, whose limits on `M s` are yet to be set.

        They are kept, as making them takes as long as twenty closed loops.
        """
        if horizon not in self._layouts:
            self._layouts[horizon] = _layout(self.M, self.slew, horizon)
        return self._layouts[horizon]

    @cached_property
    def _target_layout(self) -> Layout:
        return _layout(np.eye(len(self.M)), np.full(len(self.u0), np.inf), horizon=1)

    @cached_property
    def _sparse(self) -> tuple[Sparse, Sparse, Sparse]:
        return sparse(self.A), sparse(self.B), sparse(self.S)

    def controller(self, gains: TrackingGains, horizon: int) -> Controller:
        """Memory for any of these controllers that has this horizon, yet to `take_gains`."""
        (states, inputs), outputs, rows = self.B.shape, len(self.C), len(self.M)
        readings = np.zeros((3, outputs + len(self.load0) + inputs))
        readings[ORIGIN] = np.concatenate([self.y0, self.load0, self.u0])
        observer = Observer(
            *self._sparse,
            L=np.empty((states, outputs)),
            noise=np.empty(outputs),
            covariances=np.zeros((WORK + 1 if gains.covariances.size else 0, states, states)),
            first_output=self.first_output,
            steady=np.empty(gains.steady.shape[1:]),
            shift=np.empty((inputs, states)),
            limits=np.empty((rows, 4)),
            spare=self.spare,
            settling=self.settling,
            inputs=np.vstack([self.bounds[:, :inputs], self.slew]),
            readings=readings,
            missing=np.zeros(readings.shape[1], np.int64),
            counters=np.zeros(2, np.int64),
            state=np.zeros(states),
            loads=np.zeros(len(self.load0)),
            move=np.zeros(inputs),
            following=np.zeros(states),
            setpoints=np.zeros(self.S.shape[1]),
        )
        layout = with_state_limits(self.layout(horizon), gains.limits[0])
        target_layout = with_state_limits(self._target_layout, gains.limits[0])
        return Controller(
            observer,
            layout,
            allocate(layout),
            target_layout,
            allocate(target_layout),
            self.A,
            self.B,
            target_matrices=np.array([np.eye(rows), np.zeros((rows, rows))]),
            target_weight=np.eye(inputs),
        )

    def prepared(self, gains: TrackingGains) -> Controller:
        """The memory of the first of these controllers."""
        controller = self.controller(gains, int(gains.horizon[0]))
        if not take_gains.py_func(controller, gains, 0):  # type: ignore[attr-defined]
            raise ValueError(
                "no stabilising controller has these settings: the plant must be stabilisable from"
                " its inputs and detectable from its outputs, and Q must weigh every output that"
                " has a set point or does not settle by itself"
            )
        return controller

    def offsets(self, gains: TrackingGains) -> Floats:
        """What the first of these controllers adds to `bounds`: any back-off, less the origin."""
        limits, given = gains.limits[0, : self.bounds.shape[1], :2].T, np.isfinite(self.bounds)
        from_origin = np.tile(-self.limited_origin, (2, 1))
        return np.subtract(limits, self.bounds, where=given, out=from_origin)


def _layout(M: Floats, slew: Floats, horizon: int) -> Layout:
    rows = M, np.full(len(M), np.inf)
    return make_layout(
        M.shape[1], len(slew), horizon=horizon, u_min=-slew, u_max=slew, state_constraints=rows
    )
