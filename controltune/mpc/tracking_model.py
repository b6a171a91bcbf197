"""The model of a tracking MPC, and the matrices that its weights and its filter's settings give.

A Kalman filter for the model of `tracking_form`, with white noise on du and on y, is the filter for
loads that drift at the inputs and at the outputs. The move du is the variable of the MPC, whose
cost is on the state's distance from the best steady state that it can reach.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from controltune.mpc._kernel.layout import MAX_STATES, bounds
from controltune.mpc._kernel.riccati import terminal_weights
from controltune.mpc._kernel.tracking import TrackingGains as TrackingGains
from controltune.mpc.plant import Plant
from controltune.mpc.sampling import state_space
from controltune.mpc.steady import Aim, SteadyStates, reveal_restless_modes
from controltune.mpc.tracking_form import TrackingForm
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, numbers, positive_vector, vector, weight
from oocopula.toolkit.checks import Floats

# By default, inputs return to their resting values in about this many samples.
_RETURN_SAMPLES = 10


class _Places(NamedTuple):
    """Where each part lies in the controller's state."""

    load_changes: Integers
    plant: Integers
    setpoint_changes: Integers
    errors: Integers
    setpoints: Integers
    resting: Integers
    origins: Integers
    inputs: Integers


class TrackingModel:
    """A sampled plant and its limits, from which tracking MPCs are made.

    Parameters
    ----------
    plant, sample_time, u_min, u_max, slew, y_min, y_max, tracked, measured, preview, y0, u0,
    u_target
        As in `TrackingMPC`. Each is an attribute too, but for `plant` and `slew`.

    Attributes
    ----------
    outputs, inputs, loads : int
        How many outputs, moved inputs and measured loads there are.
    u0, load0 : array
        The working point of the moved inputs, and of the measured loads.
    plant_matrices : (A, B, C)
        The sampled plant from its moved inputs, with its dead times as states.
    reach, load_reach : array
        How far a unit step in each input, and in each measured load, soon moves each output.
    form : TrackingForm
    """

    def __init__(
        self,
        plant: Plant,
        sample_time: float,
        *,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        slew: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        tracked: ArrayLike = True,
        measured: ArrayLike = False,
        preview: int = 0,
        y0: ArrayLike = 0.0,
        u0: ArrayLike = 0.0,
        u_target: ArrayLike | None = None,
    ) -> None:
        self.sample_time = checks.positive("sample_time", sample_time)
        self.measured = _flags("measured", measured, plant.inputs)
        if self.measured.all():
            raise ValueError("measured marks every input as a load, so none is left to move")
        self.loads = int(np.count_nonzero(self.measured))
        self.outputs, self.inputs = p, m = plant.outputs, plant.inputs - self.loads
        self.tracked = _flags("tracked", tracked, p)
        self.preview = checks.whole("preview", preview, 0, MAX_STATES)
        self.y0, (self.u0, self.load0) = vector("y0", y0, p), working_inputs(u0, self.measured)
        self.u_min, self.u_max = bounds("u", u_min, u_max, m)
        self.y_min, self.y_max = bounds("y", y_min, y_max, p)
        if np.any((self.u_min > self.u0) | (self.u_max < self.u0)):
            raise ValueError(
                f"the plant starts at rest with its inputs at u0 = {self.u0}, so u_min and u_max"
                " must allow that; give u0, or give them as deviations from the starting point"
            )
        self.u_target = _resting_values(u_target, m)
        self.limited = np.isfinite(self.y_min) | np.isfinite(self.y_max)
        if not np.any(self.tracked | self.limited):
            raise ValueError("no output has a set point or a limit, so there is nothing to control")
        moved_taps = ~self.measured[plant.realisation.source]
        delay = plant.realisation.delay[moved_taps].max()
        A, B, C = state_space(plant, self.sample_time)
        self.dead_samples = int(np.ceil(delay / self.sample_time))
        self.plant_matrices = A, B[:, ~self.measured], C
        self._rests = ~np.isnan(self.u_target)
        slew = positive_vector("slew", np.inf if slew is None else slew, m, infinite=True)
        self._drifting = reveal_restless_modes(A, C, self.tracked)
        if len(loads := np.flatnonzero(reveal_restless_modes(A.T, B.T, ~self.measured))):
            raise ValueError(
                f"the measured load that is input {loads[0] + 1} of the plant integrates or is"
                " unstable in a way that no moved input is, so no steady input could counter it;"
                " give that channel a lag, or give a moved input's channel the same pole"
            )
        self._build(B[:, self.measured], slew, spare=np.empty((0, m)))
        # Spare inputs are found from the steady states, and need states of their own.
        if len(spare := self._steady.spare):
            self._build(B[:, self.measured], slew, spare)

    def _build(self, load_columns: Floats, slew: Floats, spare: Floats) -> None:
        self._places = self._lay_out(len(load_columns), len(spare))
        self.form = self._make_form(load_columns, slew, spare)
        self.load_reach, self.reach = np.split(self.form.reach, [self.loads], axis=1)
        if not self.reach.any(axis=1).all() or not self.reach.any(axis=0).all():
            raise ValueError("every input must move some output, and every output must be moved")
        self._find_steady_states()

    def _lay_out(self, order: int, spare: int) -> _Places:
        sizes: list[Any] = [
            self.loads,
            order,
            self.preview * np.count_nonzero(self.tracked),
            self.outputs,
            self.outputs,
            np.count_nonzero(self._rests),
            np.count_nonzero(self.limited) + spare,
            self.inputs,
        ]
        if sum(sizes) > MAX_STATES:
            raise ValueError(
                f"the controller would have {sum(sizes)} states, counting samples of dead time and"
                f" of preview, and the limit is {MAX_STATES}; sample more slowly"
            )
        return _Places(*np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]))

    def _make_form(self, load_columns: Floats, slew: Floats, spare: Floats) -> TrackingForm:
        at, (plant_A, plant_B, plant_C), p = self._places, self.plant_matrices, self.outputs
        states, tracked = at.inputs[-1] + 1, np.flatnonzero(self.tracked)
        entry = np.eye(states)
        A, B = np.eye(states), entry[:, at.inputs]
        A[: at.errors[0]] = 0.0
        A[at.plant] = load_columns @ entry[at.load_changes] + plant_A @ entry[at.plant]
        B[at.plant] = plant_B
        A[at.errors] += plant_C @ A[at.plant]
        B[at.errors] = plant_C @ plant_B

        S = np.zeros((states, (1 + self.preview) * p))
        S[at.errors[tracked], tracked], S[at.setpoints[tracked], tracked] = -1.0, 1.0
        changes = at.setpoint_changes.reshape(self.preview, len(tracked))
        for ahead, places in enumerate(changes):
            S[places, ahead * p + tracked], S[places, (ahead + 1) * p + tracked] = -1.0, 1.0
            if ahead:
                A[changes[ahead - 1], places] = 1.0
            else:
                A[at.errors[tracked], places], A[at.setpoints[tracked], places] = -1.0, 1.0

        C = entry[at.errors] + entry[at.setpoints]
        later_rows = np.vstack([C[self.limited], spare @ entry[at.inputs]])
        lower = np.concatenate([self.u_min, self.y_min[self.limited]])
        upper = np.concatenate([self.u_max, self.y_max[self.limited]])
        return TrackingForm(
            A,
            np.ascontiguousarray(B),
            C,
            S,
            M=np.vstack([entry[at.inputs], later_rows - entry[at.origins]]),
            start=(self.u_target - self.u0)[self._rests] @ entry[at.resting],
            rest=entry[at.errors].T,
            tracked=self.tracked,
            limited=self.limited,
            settling=self.dead_samples + _settling(plant_A),
            y0=self.y0,
            u0=self.u0,
            load0=self.load0,
            slew=slew,
            bounds=np.array([lower, upper]),
        )

    def _find_steady_states(self) -> None:
        """And the part of the state that comes to 0 there, for which Riccati's equation is solved.

        Where no moves can bring all of it to 0, its model leaves out what they cannot.
        """
        at, form, entry = self._places, self.form, np.eye(len(self.form.A))
        passing, errors, inputs = at.errors[0], at.errors[self.tracked], at.inputs[self._rests]
        from_rest = entry[inputs] - entry[at.resting]
        others = np.vstack([entry[at.inputs], form.C[self._drifting]])
        self._steady = SteadyStates(
            form.A, form.B, passing, form.C, [entry[errors], from_rest], others
        )
        self._regulated = np.vstack([entry[:passing], entry[errors], from_rest])
        by_size = np.diag(self.reach.max(axis=1) ** -2)
        any_aim = self._aim(by_size[None], np.diag(self.reach.max(axis=0) ** 2)[None])
        kept = np.concatenate([np.arange(passing), errors, inputs])
        A = self._regulated @ form.A[:, kept] @ self._from_best(any_aim)[0][:, kept]
        self._regulated_matrices = np.ascontiguousarray(A), self._regulated @ form.B

    def _aim(self, Q: Floats, R: Floats) -> Aim:
        outputs, inputs = (np.diagonal(stack, axis1=1, axis2=2) for stack in (Q, R))
        later = inputs[:, self._rests], np.hstack([inputs, outputs[:, self._drifting]])
        return self._steady.aim([Q[:, self.tracked][:, :, self.tracked], *map(_diagonals, later)])

    def _from_best(self, aim: Aim) -> Floats:
        """The rows that give the regulated part's distance from the best rest."""
        rows = np.tile(self._regulated, (len(aim.best), 1, 1))
        rows[:, self._places.errors[0] :] -= self._steady.residuals(aim)
        return rows

    def gains(self, design: Mapping[str, Floats]) -> TrackingGains:
        """The matrices of a stack of designs, each as `TrackingMPC` takes it. Nothing is checked.

        P or L holds NaN where a Riccati equation has no stabilising solution.
        """
        R, Q = np.array(design["R"]), self._regulated_weights(design)
        P, limits = terminal_weights(*self._regulated_matrices, Q, R), self._limits(design)
        if self.outputs + self.inputs > 2 or self.limited.any() or self._rests.any():
            aim = self._aim(design["Q"], R)
            from_best, target = self._from_best(aim), self._target(aim)
            spare = slice(self.form.bounds.shape[1], None)
            limits[:, spare, 2] = self._steady.spare_softness(aim, self.form.M[spare])
        else:  # a single loop settles at the nearest limit of its input by itself
            from_best, states = self._regulated, len(self.form.A)
            shift = np.zeros((len(Q), 1, states))
            target = shift[:, :0], np.zeros((len(Q), 0, 1)), shift
        Q, P = (from_best.mT @ stack @ from_best for stack in (Q, P))
        (L, gates, noise, covariances), horizon = (
            self._filter(design),
            np.asarray(design["horizon"]),
        )
        return TrackingGains(Q, R, P, L, limits, horizon, gates, noise, covariances, *target)

    def _regulated_weights(self, design: Mapping[str, Floats]) -> Floats:
        at, C, size = self._places, self.plant_matrices[2], len(self._regulated)
        on_errors = design["Q"] * np.outer(self.tracked, self.tracked)
        # The level of a zone that integrates is free, but it must be brought to a stop.
        on_drifts = design["Q"] * np.diag(self._drifting)
        damping = (design["damping"][:, None, None] / self.sample_time) ** 2
        Q = np.zeros((len(damping), size, size))
        plant = slice(at.plant[0], at.plant[-1] + 1)
        errors = slice(at.errors[0], size - len(at.resting))
        Q[:, plant, plant] = C.T @ (damping * on_errors + (1 + damping) * on_drifts) @ C
        Q[:, errors, errors] = on_errors[:, self.tracked][:, :, self.tracked]
        if self._rests.any():
            # Left to itself, an input with this weight beside R decays in the return time.
            moves = np.diagonal(design["R"], axis1=1, axis2=2)[:, self._rests]
            rate = self.sample_time / design["return_time"][:, None]
            Q[:, errors.stop :, errors.stop :] = _diagonals(moves * rate**2)
        return Q

    def _filter(self, design: Mapping[str, Floats]) -> tuple[Floats, Floats, Floats, Floats]:
        """The `L`, `gates`, `noise` and `covariances` of `TrackingGains`."""
        form, p = self.form, self.outputs
        estimated = np.concatenate([self._places.plant, self._places.errors])
        A, C = form.A[estimated][:, estimated], form.C[:, estimated]
        drifts = np.hstack([design["input_drift"], design["output_drift"]])
        pushes = np.hstack([form.B[estimated], C.T]) * drifts[:, None, :]
        drift, noise = pushes @ pushes.mT, design["noise"] ** 2
        spread = terminal_weights(A.T.copy(), C.T.copy(), drift, _diagonals(noise))
        surprise, places = (
            spread[:, -p:, -p:] + _diagonals(noise),
            np.eye(len(form.A))[:, estimated],
        )
        L = places @ np.linalg.solve(surprise, spread[:, -p:]).mT
        gates = form.gates(np.sqrt(np.abs(np.diagonal(surprise, axis1=1, axis2=2))))
        covariances = np.stack([spread, drift], axis=1)[:, : 2 * (p > 1)]
        return L, gates, noise, places @ covariances @ places.T

    def _limits(self, design: Mapping[str, Floats]) -> Floats:
        m, back_off = self.inputs, design["back_off"][:, None]
        limits = np.tile([-np.inf, np.inf, 0.0, np.inf], (len(back_off), len(self.form.M), 1))
        outputs = slice(m, self.form.bounds.shape[1])
        for side, bound in enumerate(self.form.bounds - self.form.limited_origin):
            inwards = np.sign(bound[m:]) * (1 if side == 0 else -1)
            limits[:, :m, side] = bound[:m]
            limits[:, outputs, side] = bound[m:] * (1 + inwards * back_off)
        limits[:, outputs, 2] = 1 / design["soft"][:, self.limited]
        return limits

    def _target(self, aim: Aim) -> tuple[Floats, Floats, Floats]:
        """The `steady`, `effect` and `shift` of `TrackingGains`."""
        at, M = self._places, self.form.M
        # To aim elsewhere, the set points and the resting values move with the steady state.
        shift, outputs = np.zeros_like(aim.others), aim.others[:, at.errors[self.tracked]]
        shift[:, at.errors[self.tracked]], shift[:, at.setpoints[self.tracked]] = -outputs, outputs
        shift[:, at.resting] = aim.others[:, at.inputs[self._rests]]
        return M @ aim.best, M @ aim.others, np.ascontiguousarray(shift.mT)


def checked_design(model: TrackingModel, given: Mapping[str, Any]) -> dict[str, Floats]:
    """One `TrackingMPC`'s weights and settings, as a stack of one for `TrackingModel.gains`."""
    p, m = model.outputs, model.inputs
    design = {
        "Q": weight("Q (over the outputs)", given["Q"], p, definite=False),
        "R": weight("R (over the moves)", given["R"], m, definite=True),
        "horizon": checks.whole("horizon", given["horizon"]),
        "damping": checks.real("damping", given["damping"], 0, 1e100),
        "noise": positive_vector("noise", given["noise"], p),
        "output_drift": positive_vector("output_drift", given["output_drift"], p),
        "input_drift": np.abs(vector("input_drift", given["input_drift"], m)),
        "soft": positive_vector("soft", given["soft"], p),
        "back_off": checks.real("back_off", given["back_off"], 0, 0.9),
    }
    if not np.isnan(model.u_target).all():
        time, usual = given.get("return_time"), _RETURN_SAMPLES * model.sample_time
        design["return_time"] = usual if time is None else checks.positive("return_time", time)
    return {name: np.array([value], dtype=np.float64) for name, value in design.items()}


def _settling(A: Floats) -> int:
    """Three time constants of the slowest mode that does not integrate, in samples."""
    rates = np.abs(1 - np.abs(np.linalg.eigvals(A)))
    return int(3 / rates[rates > 1e-6].min(initial=1.0))


def _flags(name: str, value: ArrayLike, size: int) -> NDArray[np.bool_]:
    flags = vector(name, value, size)
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{name} must hold True or False for each signal, not {value!r}")
    return flags > 0


def working_inputs(u0: ArrayLike, measured: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Those of the moved inputs and of the loads, which are 0 unless every input's is given."""
    values, loads = numbers("u0", u0), int(measured.sum())
    if values.size == len(measured):
        return values.ravel()[~measured], values.ravel()[measured]
    return vector("u0", values, len(measured) - loads), np.zeros(loads)


def _resting_values(u_target: ArrayLike | None, inputs: int) -> Floats:
    """With NaN for an input that has none."""
    values = checks.array("u_target", np.nan if u_target is None else u_target, nan=True)
    given = vector("u_target", ~np.isnan(values), inputs) > 0
    return np.where(given, values.ravel(), np.nan)


def _diagonals(entries: Floats) -> Floats:
    """A stack of diagonal matrices."""
    return entries[:, :, None] * np.eye(entries.shape[1])
