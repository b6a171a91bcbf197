"""The MPC that follows set points from measured outputs, stepped from Python."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc._kernel import tracking as kernel
from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.layout import bounds
from controltune.mpc._kernel.tracking import TrackingGains
from controltune.mpc._kernel.workspace import describe_program, for_law
from controltune.mpc.linear import as_vector, bound
from controltune.mpc.plant import as_plant
from controltune.mpc.tracking_export import from_fields, to_fields
from controltune.mpc.tracking_form import TrackingForm
from controltune.mpc.tracking_model import TrackingModel, checked_design
from controltune.performance.status import DIVERGED, DOUBTFUL, SOLVED
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import as_writable, positive_vector
from oocopula.toolkit.checks import Floats

# No signal is this large, and the squares of larger numbers would soon overflow.
_LARGEST = 1e100
_NOTHING = np.empty(0)


class StepStatus(NamedTuple):
    """How a `TrackingMPC`'s last step went.

    Attributes
    ----------
    missing, missing_loads : tuple of int
        For how many samples in a row each output, and each measured load, has had no usable
        reading.
    fell_back : bool
        Whether the solver found no move, so that the unconstrained one was cut to the limits.
    """

    missing: tuple[int, ...]
    missing_loads: tuple[int, ...]
    fell_back: bool


class TrackingMPC:
    """An MPC that follows set points from measured outputs, with no offset under constant loads.

    A Kalman filter estimates the plant's state and its loads. At each step the controller then
    minimises the sum over all future samples of

        e' Q e + damping^2 (dy/dt)' Q (dy/dt) + du' R du,

    where e is the outputs' error and du the change in the inputs, subject to the limits over the
    horizon. Where no steady state within the limits has e = 0, it settles at the least e' Q e.
    Signals and limits are in the plant's units, and it starts at rest at the working point.

    Parameters
    ----------
    plant : Plant or system
        The model that it predicts with.
    Q, R : float or array
        The weights on the outputs and on the moves: a matrix, its diagonal, or one number.
    sample_time : float
        The time between one move and the next.
    u_min, u_max, slew : float or array, optional
        Limits on the inputs, and on their change in one sample. They are always met.
    y_min, y_max : float or array, optional
        Limits on the predicted outputs.
    tracked : array of bool
        Which outputs have a set point. The others cost nothing within their limits, except that Q
        weighs the change per sample of one that does not settle by itself, such as a level.
    measured : array of bool
        Which of the plant's inputs are loads that are measured, and fed forward. All the other
        arguments about inputs are for those that it moves.
    preview : int
        For how many later samples `step` can be given the set point.
    y0, u0 : float or array
        The working point, about which the model is linear. If `u0` lists all the plant's inputs,
        it gives that of the measured loads too, which is otherwise 0.
    u_target : float or array, optional
        Where each input should rest, as far as the set points and limits allow; NaN for anywhere.
    return_time : float, optional
        About how long the inputs take to return there. By default, ten samples.
    horizon : int
        For how many samples ahead the limits apply.
    damping : float
        A time. The error decays about this slowly, and so overshoots less.
    noise : float or array
        Each sensor's standard deviation, as the filter takes it.
    output_drift, input_drift : float or array
        The standard deviation of a load's change in one sample, at each output and each input.
        Beside `noise`, they set how quickly the filter believes the sensors.
    soft : float or array
        The cost of each output's squared violation of its limits.
    back_off : float
        The share of its distance from `y0` by which the controller tightens each output limit.

    Attributes
    ----------
    sample_time : float
        The time between one move and the next.
    horizon : int
        The number of samples over which the limits apply.
    preview : int
        For how many later samples it uses the set point.

    Examples
    --------
    >>> from controltune import Plant
    >>> lag = Plant.from_lags(gain=2, time_constant=10, dead_time=1.5)
    >>> mpc = TrackingMPC(lag, Q=1, R=0.1, sample_time=1, u_min=-1, u_max=1)
    >>> mpc.step(y=0, setpoint=1)
    array([1.])
    """

    def __init__(
        self,
        plant: Any,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        sample_time: float,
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
        return_time: float | None = None,
        horizon: int = 20,
        damping: float = 0.0,
        noise: ArrayLike = 1.0,
        output_drift: ArrayLike = 1.0,
        input_drift: ArrayLike = 0.1,
        soft: ArrayLike = 1e4,
        back_off: float = 0.0,
    ) -> None:
        model = TrackingModel(
            as_plant(plant),
            sample_time,
            u_min=u_min,
            u_max=u_max,
            slew=slew,
            y_min=y_min,
            y_max=y_max,
            tracked=tracked,
            measured=measured,
            preview=preview,
            y0=y0,
            u0=u0,
            u_target=u_target,
        )
        settings = {
            "horizon": horizon,
            "damping": damping,
            "noise": noise,
            "output_drift": output_drift,
            "input_drift": input_drift,
            "soft": soft,
            "back_off": back_off,
            "return_time": return_time,
        }
        gains = model.gains(checked_design(model, {"Q": Q, "R": R, **settings}))
        self._start(model.form, gains, model.sample_time)

    @classmethod
    def from_gains(
        cls, form: TrackingForm, gains: TrackingGains, sample_time: float
    ) -> TrackingMPC:
        """The first controller of a stack that a `TrackingModel` gave.

        :meta private:
        """
        controller = cls.__new__(cls)
        controller._start(form, gains, sample_time)
        return controller

    def _start(self, form: TrackingForm, gains: TrackingGains, sample_time: float) -> None:
        self._built = form, TrackingGains._make(as_writable(stack[:1]) for stack in gains)
        self.sample_time, self.horizon = sample_time, int(gains.horizon[0])
        self.preview = form.preview
        self._prepare(*self._built)
        self.reset()

    def _prepare(self, form: TrackingForm, gains: TrackingGains) -> None:
        controller = form.prepared(gains)
        self._form, self._gains = form, gains
        self._observer, self._workspace = controller.observer, controller.workspace
        self._target = controller.target
        vars(self).pop("_kernels", None)  # they are bound to the old memory

    @cached_property
    def _kernels(self) -> tuple[Any, Any, Any]:
        observer, workspace, vector = self._observer, self._workspace, _NOTHING
        signals = vector, vector[None], vector, vector, vector
        return (
            bound(kernel.step_by_law, [observer, for_law(workspace)], *signals),
            bound(kernel.solve, [observer, workspace, self._target]),
            bound(kernel.commit, [observer], vector),
        )

    def reset(self, y: ArrayLike | None = None, u: ArrayLike | None = None) -> None:
        """Forget the past, and start again at rest. The limits stay where they are.

        Parameters
        ----------
        y, u : float or array, optional
            The outputs and inputs now, by default the working point. If either is given, the next
            measured loads are taken to be at rest too, so that they cause no bump.
        """
        form = self._form
        outputs = form.y0 if y is None else _signal("y", y, len(form.y0), known=True)
        inputs = form.u0 if u is None else _signal("u", u, len(form.u0), known=True)
        state = form.start + form.rest @ (outputs - form.y0)
        state[-len(inputs) :] = inputs - form.u0
        loads = np.full(len(form.load0), 0.0 if y is None and u is None else np.nan)
        kernel.restart.py_func(self._observer, self._workspace, self._target, state, loads)  # type: ignore[attr-defined]
        self._fell_back = False

    def step(
        self,
        y: ArrayLike,
        setpoint: ArrayLike,
        measured_load: ArrayLike | None = None,
        applied: ArrayLike | None = None,
    ) -> Floats:
        """The input to hold for the next sample. Call it once in every sample, also in manual.

        A reading that is NaN, masked or wild is missing: an output is then predicted, and a load
        is taken not to have changed. `status` says for how long.

        Parameters
        ----------
        y : float or array
            The outputs measured now.
        setpoint : float or array
            That of an output which is not `tracked` is ignored, and may be NaN. With `preview`, it
            may have a row for now and for each later sample. The last row is held.
        measured_load : float or array, optional
            The loads measured now.
        applied : float or array, optional
            The input that really acted over the last sample, if it may not be the one commanded.

        Returns
        -------
        array of shape (inputs,)
            It is always within the limits.

        Raises
        ------
        ValueError
            If an argument has the wrong length, or a value is infinite or beyond 1e100. Nothing is
            then changed.
        """
        form = self._form
        outputs, setpoints = _signal("y", y, len(form.y0)), self._setpoints(setpoint)
        if measured_load is not None:
            loads = _signal("measured_load", measured_load, len(form.load0))
        else:
            loads = np.full(len(form.load0), np.nan) if len(form.load0) else _NOTHING
        acted = _NOTHING if applied is None else _signal("applied", applied, len(form.u0))
        u, (step_by_law, solve, commit) = np.empty(len(form.u0)), self._kernels
        self._fell_back = False
        if step_by_law(outputs, setpoints, loads, acted, u):
            return u
        status = solve()
        if status == DOUBTFUL:
            status = ask_daqp(self._workspace, self._observer.move)
        if status != SOLVED:
            self._fall_back(status)
        commit(u)
        return u

    def _setpoints(self, setpoint: ArrayLike) -> Floats:
        """A row for now, and any for later."""
        values, tracked = checks.floats("setpoint", setpoint), self._form.tracked
        outputs = len(tracked)
        if values.size == outputs and values.squeeze().ndim < 2:
            rows = values.reshape(1, outputs)
        elif values.size == 1:
            rows = np.full((1, outputs), values.item())
        elif self._form.preview and values.size and values.shape[1:] in _row_shapes(outputs):
            rows = values.reshape(-1, outputs)[: 1 + self._form.preview]
        else:
            later = ", or a row of that length for each sample" if self._form.preview else ""
            raise ValueError(
                f"setpoint must have length {outputs}{later}, not shape {values.shape}"
            )
        if not _are_ordinary(rows):
            rows = np.where(tracked, rows, np.nan)  # a zone's must not widen its gate
            if np.isnan(rows[:, tracked]).any():
                raise ValueError(
                    "setpoint is missing (NaN) for an output that is tracked; an output with only"
                    " limits must be built with tracked=False, or tuned with a set point of NaN"
                )
            _signal("setpoint", rows[:, tracked].ravel(), rows[:, tracked].size)
        return rows

    def _fall_back(self, status: int) -> None:
        form, workspace, move = self._form, self._workspace, self._observer.move
        if status == DIVERGED:  # an unstable plant was predicted for too long without a reading
            self._observer.state[: -len(move)], move[:] = form.start[: -len(move)], 0.0
        else:
            unconstrained = workspace.parameters @ workspace.program.free[:, : len(move)]
            move[:] = np.clip(unconstrained, -form.slew, form.slew)
        self._fell_back = True

    @property
    def status(self) -> StepStatus:
        """Which readings are missing and for how long, and whether the last step fell back."""
        missing, outputs = self._observer.missing.tolist(), len(self._form.y0)
        loads = missing[outputs : outputs + len(self._form.load0)]
        return StepStatus(tuple(missing[:outputs]), tuple(loads), self._fell_back)

    def set_limits(
        self,
        *,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        slew: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
    ) -> None:
        """Tighten limits while the controller runs, or release them again.

        None is ever wider than the controller was built with, so inf restores one. An input that
        is left outside its limits is brought within them by the next step, whatever its slew.

        Parameters
        ----------
        u_min, u_max, slew, y_min, y_max : float or array, optional
            Those left out stay as they are. An output must have been built with some limit, and
            keeps the margin that its back-off gave it.
        """
        (built, gains), now = self._built, self._form
        inputs, outputs = len(built.u0), len(built.y0)
        for_inputs = np.array(bounds("u", u_min, u_max, inputs))
        for_outputs = np.array(bounds("y", y_min, y_max, outputs))
        if np.isfinite(for_outputs[:, ~built.limited]).any():
            raise ValueError("only an output that was built with a limit can be given another")
        wanted = np.hstack([for_inputs, for_outputs[:, built.limited]])
        left_out = np.array([[u_min is None, y_min is None], [u_max is None, y_max is None]])
        kept = left_out.repeat([inputs, wanted.shape[1] - inputs], axis=1)
        lower, upper = np.where(kept, now.bounds, wanted)
        new = np.array([np.maximum(lower, built.bounds[0]), np.minimum(upper, built.bounds[1])])

        limits, sides = gains.limits.copy(), new + built.offsets(gains)
        limits[0, : len(lower), :2] = sides.T
        if np.any(sides[0] > sides[1]):
            raise ValueError("these limits leave no room, within those that it was built with")
        rates = now.slew
        if slew is not None:
            rates = np.minimum(positive_vector("slew", slew, inputs, infinite=True), built.slew)
        self._resume(
            replace(built, bounds=new, slew=rates), gains._replace(limits=limits), *self._memory()
        )

    def _memory(self) -> list[Any]:
        """What it carries from one step to the next."""
        names = "state", "loads", "setpoints", "missing", "counters", "covariances"
        return [getattr(self._observer, name) for name in names]

    def _resume(self, form: TrackingForm, gains: TrackingGains, *memory: Floats) -> None:
        self._prepare(form, gains)
        for new, old in zip(self._memory(), memory, strict=True):
            new[:] = old

    def __reduce__(self) -> tuple[Any, ...]:
        running = self._form, self._gains, *self._memory()
        return TrackingMPC.from_gains, (*self._built, self.sample_time), running

    def __setstate__(self, running: tuple[Any, ...]) -> None:
        self._resume(*running)

    def __repr__(self) -> str:
        sizes = f"{len(self._form.y0)} output(s), {len(self._form.u0)} input(s)"
        return f"<TrackingMPC: {sizes}, horizon {self.horizon}>"

    def to_dict(self) -> dict[str, Any]:
        """The whole controller as matrices, as an export holds it, with the limits now in force.

        Returns
        -------
        dict
        """
        return {
            "kind": "tracking",
            "sample_time": self.sample_time,
            **to_fields(self._form, self._gains),
            "program": describe_program(self._form.prepared(self._gains).workspace),
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> TrackingMPC:
        """The controller that `to_dict` describes.

        :meta private:
        """
        sample_time = checks.positive("sample_time", fields["sample_time"])
        return cls.from_gains(*from_fields(fields), sample_time)


def _row_shapes(outputs: int) -> list[tuple[int, ...]]:
    """What one sample's set points may be shaped as."""
    return [(outputs,), ()] if outputs == 1 else [(outputs,)]


def _are_ordinary(values: Floats) -> bool:
    """Whether none is missing or too large. On a few values, this is far quicker than NumPy."""
    return sum(map(abs, values.ravel().tolist())) < _LARGEST


def _signal(name: str, value: ArrayLike, size: int, *, known: bool = False) -> Floats:
    """One value for each signal, which may be NaN unless it must be `known`."""
    values = as_vector(name, value, size)
    if not _are_ordinary(values):
        if np.any(np.abs(values) > _LARGEST):
            raise ValueError(f"{name} = {values} is beyond any real signal; give NaN if it is lost")
        checks.array(name, values, nan=not known)
    return values
