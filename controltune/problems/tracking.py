"""A tracking problem: follow set points from noisy outputs, through dead time and loads."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.nonlinear import is_nonlinear
from controltune.mpc.nonlinear_stack import NonlinearPlants, nonlinear_motion
from controltune.mpc.plant import as_plant
from controltune.mpc.sampling import SampledPlants, sample
from controltune.mpc.tracking import TrackingMPC
from controltune.mpc.tracking_loops import Scenarios, tracking_loops
from controltune.mpc.tracking_model import TrackingGains, TrackingModel, checked_design
from controltune.performance.indices import IndexLike
from controltune.performance.margins import LinearLoops, close_loops
from controltune.performance.responses import Response
from controltune.problems.base import Problem, count_steps, feedback_gains, sensor_noise
from controltune.problems.design import Design, Designs, after_design
from controltune.problems.files import read_problem
from controltune.problems.labels import take_labels
from controltune.problems.linearisation import at_set_point, at_working_point
from controltune.problems.plants import DelayedPlants
from controltune.problems.settings import BACK_OFF, Setting, decades, firmness, fixed, one_of
from controltune.problems.signals import Signal, SignalLike
from controltune.problems.stepped import Signals, Stepped, motion, stepped_loops
from controltune.problems.task import Task, events
from controltune.problems.uncertainty import Sampler, UncertaintyLike, check_repeatable
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, positive_vector, vector
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.storage import FilePath

# The filter takes each sensor's noise to be at least this share of its output's size.
_LEAST_NOISE = 1e-3


class TrackingProblem(Problem):
    """Make a plant's outputs follow set points, from noisy measurements of those outputs.

    The plant starts at rest at its working point, and signals and limits are in the plant's units.
    `tune` finds a `TrackingMPC` for it. A run fails if it diverges, breaks one of the `limits`, or
    misses a condition of safety.

    Parameters
    ----------
    plant : Plant, NonlinearPlant or system, optional
        The model that the controller predicts with. A nonlinear one is linearised at the working
        point. If it is left out, the model is the mean linearisation of some of the real plants.
    sample_time : float
        The time between one move and the next.
    setpoint, load, input_load, measured_load : array, mapping, list or callable, optional
        The outputs wanted; what is added to the outputs and to the inputs; and the values of the
        measured loads. Each is a constant; a row for each sample; steps, as `{time: value}`; or a
        function of a NumPy generator that returns one of those. Until its first step it is at the
        working point. An output whose set point is NaN, or not given, has only limits.
    measured : list of bool, optional
        Which of the plant's inputs are loads that are measured and cannot be moved. Limits, weights
        and features are for the others.
    y0, u0 : float or array
        The working point. Give `u0` for every input of the plant, or for the moved ones only. Each
        is 0 by default, but a `NonlinearPlant`'s `y0` is its output at `x0`.
    preview : int
        How many later samples of the set point the controller is told.
    u_target : float or array, optional
        Where spare inputs come to rest, with NaN for an input that has no such value.
    duration, steps
        The length of a run: in the units of `sample_time`, or else in samples.
    uncertainty : VariedPlants, list or callable
        The real plants: equally likely ones in a list, or a function of a NumPy generator that
        returns a `Plant`, a `NonlinearPlant` or a system, of any order.
    u_min, u_max, slew : float or array, optional
        Limits on the inputs, and on their change in one sample.
    y_min, y_max : float or array, optional
        Limits on the true outputs.
    soft : float or array, optional
        Makes the output limits soft, at this cost per squared violation. Crossings are then only
        reported.
    noise : float or array
        Each sensor's standard deviation.
    horizon : int, optional
        By default it is tuned.
    index : str, mapping, utility or callable
        What to minimise, as `PerformanceIndex` takes it. It is measured on the true outputs.
        By default it is "iae", or "peak_move" if no output has a set point.

    Other Parameters
    ----------------
    **options
        These, which `TuningProblem` takes too.

        limits : mapping
            The most that each named feature may be, as in `{"overshoot_1": 0.1}`. It also sets the
            conditions "input_noise" (0.02 by default) and "delayed_crossing" (0).
        min_disk_margin : float, default 0.5
            The least disk margin of the model's loop or, with nonlinear plants, of theirs at the
            last set point.
        waive : str or list of str
            Conditions to drop: "crossing", "extra_delay", "offset", "delayed_crossing",
            "disk_margin" or "input_noise".
        band : float, default 0.02
            The share of its step within which an output has settled.
        hold_band : float or array
            The error within which an output has settled when it has no step to make.
        cautions : str or list of str
            Doubts about the model, to be repeated in the certificate and the export.
        output_names, input_names, output_units, input_units, time_unit
            Labels for plots, statements and exports. The inputs' include any measured loads.

    Examples
    --------
    >>> import controltune as ct
    >>> problem = TrackingProblem(
    ...     ct.Plant.from_lags(gain=2, time_constant=10, dead_time=1.5),
    ...     sample_time=1,
    ...     setpoint=1,
    ...     duration=80,
    ...     uncertainty=ct.VariedPlants(gain=0.2, dead_time=0.3),
    ... )
    >>> problem.simulate(Q=1, R=1).y[-1].round(3)
    array([1.])
    """

    def __init__(
        self,
        plant: Any = None,
        *,
        sample_time: float,
        uncertainty: UncertaintyLike,
        setpoint: SignalLike | None = None,
        duration: float | None = None,
        steps: int | None = None,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        slew: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        soft: ArrayLike | None = None,
        noise: ArrayLike = 0.0,
        load: SignalLike | None = None,
        input_load: SignalLike | None = None,
        measured: ArrayLike = False,
        measured_load: SignalLike | None = None,
        y0: ArrayLike | None = None,
        u0: ArrayLike = 0.0,
        preview: int = 0,
        u_target: ArrayLike | None = None,
        horizon: int | None = None,
        index: IndexLike | None = None,
        **options: Any,
    ) -> None:
        self.sample_time = checks.positive("sample_time", sample_time)
        if plant is None or is_nonlinear(plant):
            self.plant, y0 = at_working_point(
                plant, uncertainty, self.sample_time, y0, u0, measured, [u_min, u_max, slew]
            )
        else:
            self.plant = as_plant(plant)
        self._nominal, p = plant if is_nonlinear(plant) else self.plant, self.plant.outputs
        self.steps = count_steps(steps, duration, self.sample_time)
        self.noise = sensor_noise("noise", noise, p)
        self.horizon = None if horizon is None else checks.whole("horizon", horizon)
        self.soft = None if soft is None else positive_vector("soft", soft, p)

        y0 = vector("y0", 0.0 if y0 is None else y0, p)
        wanted = self._signal("setpoint", np.nan if setpoint is None else setpoint, y0)
        self.tracked = ~np.isnan(wanted(1, np.random.default_rng(0))[0, -1])
        self.model = model = TrackingModel(
            self.plant,
            self.sample_time,
            u_min=u_min,
            u_max=u_max,
            slew=slew,
            y_min=y_min,
            y_max=y_max,
            tracked=self.tracked,
            measured=measured,
            preview=preview,
            y0=y0,
            u0=u0,
            u_target=u_target,
        )
        m = model.inputs
        signals = [
            wanted,
            self._signal("load", load, np.zeros(p)),
            self._signal("input_load", input_load, np.zeros(m)),
        ]
        if model.loads:
            signals.append(self._signal("measured_load", measured_load, model.load0))
        elif measured_load is not None:
            raise ValueError("measured_load needs measured, to say which inputs are those loads")
        inputs = np.empty(len(model.measured))
        inputs[~model.measured], inputs[model.measured] = model.u0, model.load0
        form = DelayedPlants(self.plant, self._nominal, self.sample_time, y0, inputs)
        self.sampler = Sampler(uncertainty, form)
        examples = self.sampler.examples()
        if max(model.dead_samples, *self._dead_samples(examples)) >= self.steps:
            raise ValueError(
                "the run must last longer than the dead time of the model and of every plant;"
                " lengthen duration, or check the dead times and their unit"
            )
        if isinstance(examples, NonlinearPlants):
            self.usual_budget = 100_000 if examples.are_compiled else 3000
        self._sampled = sample([self.plant], self.sample_time)
        self.has_limits = bool(model.limited.any())
        self.has_hard_limits = self.has_limits and soft is None
        self.has_integral_action = bool(self.tracked.any())
        self.resting = ~np.isnan(model.u_target)
        self.width = self._sampled.A.shape[1] + m + p
        self.input_limits = np.column_stack([model.u_min, model.u_max])
        self.slew, self.previous_input = model.form.slew, model.u0
        self.output_limits = np.column_stack([model.y_min, model.y_max])
        self.state_limits = np.empty((0, 0)), np.empty(0)
        self._task = task = Task(model, signals)
        self.input_scale, self.output_scale = task.input_scale, task.output_scale
        self.output_steps = task.output_steps
        self.labels = take_labels(options, p, model.measured.tolist())
        usual = "iae" if self.tracked.any() else "peak_move"
        super().__init__(usual if index is None else index, 0.0, **options)

    def _signal(self, name: str, given: SignalLike | None, rest: Floats) -> Signal:
        signal = Signal(name, given, rest, self.steps, self.sample_time)
        check_repeatable(name, signal)
        return signal

    def _dead_samples(self, plants: SampledPlants | NonlinearPlants) -> Integers:
        """Each plant's longest dead time from an input that the controller moves."""
        in_loop = plants.live_taps & ~self.model.measured[plants.source]
        return np.where(in_loop, plants.lag, 0).max(axis=1)

    @staticmethod
    def from_toml(path: FilePath, **changes: Any) -> Any:
        """Read a problem file, whose format is in docs/problems.md.

        Parameters
        ----------
        path : str or path
            The TOML file.
        **changes
            Arguments of the problem, which replace the file's.

        Returns
        -------
        TrackingProblem
        """
        return read_problem(path, changes, None, TrackingProblem)

    def __repr__(self) -> str:
        sizes = f"{self.model.outputs} output(s), {self.model.inputs} input(s), {self.steps} steps"
        return f"<TrackingProblem: {sizes}; minimise {self.index_name}>"

    @cached_property
    def horizons(self) -> list[int]:
        """Those that tuning chooses from. An output limit needs one beyond the dead time."""
        if self.horizon:
            return [self.horizon]
        if self.has_limits:
            return [self.model.dead_samples + samples for samples in (2, 4, 8, 16, 32)]
        # Bounds on the inputs alone need little foresight, unless the plant can run away.
        drifts = np.abs(np.linalg.eigvals(self._sampled.A[0])).max() > 1 - 1e-6
        return [8, 16, 32] if drifts or np.isfinite(self.model.form.slew).any() else [4, 8]

    @property
    def limit_sizes(self) -> Floats:
        """For each output, how far its nearer limit is from the start, or else its typical size."""
        bounds = np.abs(self.output_limits.T - self.model.y0)
        nearer = np.where(bounds > 0, bounds, np.inf).min(axis=0)
        return np.where(np.isfinite(nearer), nearer, self.output_scale)

    def default_settings(self) -> dict[str, Any]:
        """The settings of a controller for which only Q and R are given."""
        noise = np.maximum(self.noise, _LEAST_NOISE * self.output_scale)
        return {
            "horizon": self.horizons[len(self.horizons) // 2],
            "damping": 0.0,
            "noise": noise,
            "output_drift": noise,
            "input_drift": 0.1 * self.input_scale * np.mean(noise / self.output_scale),
            "soft": 1e3 / self.limit_sizes**2 if self.soft is None else self.soft,
            "back_off": 0.0,
        } | ({"return_time": 10 * self.sample_time} if np.any(self.resting) else {})

    @property
    def setting_names(self) -> list[str]:
        """The settings that make a difference. Two of them are about output limits."""
        idle = () if self.has_limits else ("soft", "back_off")
        return [name for name in self.default_settings() if name not in idle]

    def tuned_settings(self) -> dict[str, Setting]:
        """The filter, the damping and the horizon, and how the output limits are kept."""
        usual = self.default_settings()
        settings = {name: fixed(value) for name, value in usual.items()} | {
            "horizon": one_of(self.horizons),
            "damping": decades(self.sample_time, -1, np.log10(max(1, self.steps / 8))),
            "output_drift": decades(usual["output_drift"], -2.5, 2.5),
            "input_drift": decades(usual["input_drift"], -2.5, 3.5),
        }
        if "return_time" in usual:
            settings["return_time"] = decades(
                self.sample_time, 0.3, np.log10(max(2, self.steps / 8))
            )
        if "crossing" in self.requirements and self.has_limits:
            outputs = self.model.outputs
            stated = np.full(outputs, np.inf) if self.soft is None else self.soft
            settings["back_off"] = BACK_OFF
            settings["soft"] = firmness(np.eye(outputs), self.model.reach[:, None], stated)
        return settings

    def weight_scales(self) -> tuple[Floats, tuple[float, float]]:
        """R runs from where it hardly matters to where the loop takes a whole run to respond."""
        gain = (self.model.reach * self.input_scale / self.output_scale[:, None]).max()
        return self.output_scale, (1e-4 * gain**2, max(1e4, self.steps**2) * gain**2)

    def notes(self, controller: Any) -> list[str]:
        """With any output that starts outside its limits, and any signal that ends off its aim.

        An index such as the IAE is finite either way, so its certificate would not show them.
        """
        scenario = self.draw(1, np.random.default_rng(0), nominal=True)
        calm, model, notes = self.run(controller, scenario, calm=True)[0], self.model, []
        errors = np.abs(calm.error[-1])
        for k, name in enumerate(self.labels.output_names):
            if not model.y_min[k] <= model.y0[k] <= model.y_max[k]:
                notes.append(
                    f"The plant starts at {model.y0[k]:g}, where {name} is outside its limits; give"
                    " the working point as y0."
                )
            if self.tracked[k] and errors[k] > self._settling_bands[k]:
                notes.append(
                    f"Even on the model, {name} ends {errors[k]:.3g} from its set point, which may"
                    " be out of reach within the limits or in the time."
                )
        away = np.abs(calm.u[-1] - model.u_target)
        for k in np.flatnonzero(
            away > self.band * (np.ptp(calm.u, axis=0) + self.input_scale)
        ).tolist():
            name = self.labels.input_names[k]
            notes.append(f"Even on the model, {name} ends {away[k]:.3g} from its resting value.")
        if self._loop_plant is not model.plant_matrices:
            notes.append("The model's loop is here the nonlinear plant's, at its last set point.")
        return notes + super().notes(controller)

    def _checked(self, Q: ArrayLike, R: ArrayLike, settings: dict[str, Any]) -> Designs:
        return checked_design(self.model, self.default_settings() | settings | {"Q": Q, "R": R})

    def controller(
        self, Q: Design | ArrayLike, R: ArrayLike | None = None, **settings: Any
    ) -> TrackingMPC:
        """A new MPC, at rest, to step in a loop of your own.

        Parameters
        ----------
        Q, R : Design, or floats or arrays
            One `Design` in place of both, such as the result of `tune`. Or the weights on the
            outputs and on the moves. A full matrix Q is refused unless every setting is given.
        **settings
            Any of the `horizon`, `damping`, `noise`, `output_drift`, `input_drift`, `soft`,
            `back_off` and `return_time` of `TrackingMPC`. They replace the design's.

        Returns
        -------
        TrackingMPC
        """
        gains = self.build(self.design(Q, R, **settings))
        return TrackingMPC.from_gains(self.model.form, gains, self.sample_time)

    def simulate(
        self,
        Q: Design | ArrayLike,
        R: ArrayLike | None = None,
        plant: Any = None,
        *,
        seed: Seed = None,
        **settings: Any,
    ) -> Response:
        """One closed loop. Check the result's `status`.

        Parameters
        ----------
        Q, R, **settings
            As in `controller`.
        plant : Plant, NonlinearPlant or system, optional
            By default, the problem's own.
        seed : int, Generator or None
            For the noise and any sampled signals.

        Returns
        -------
        Response
        """
        R, plant = after_design(Q, R, plant)
        return self._respond(self.design(Q, R, **settings), [plant], seed)[0]

    def performance(
        self,
        Q: Design | ArrayLike,
        R: ArrayLike | None = None,
        plant: Any = None,
        *,
        seed: Seed = None,
        **settings: Any,
    ) -> Floats:
        """The index of one closed loop, with inf for a failure, or of one on each listed plant.

        Parameters
        ----------
        Q, R, plant, seed, **settings
            As in `simulate`, but `plant` may be a list.

        Returns
        -------
        float or array
        """
        R, plant = after_design(Q, R, plant)
        plants = plant if isinstance(plant, list) else [plant]
        costs = self.index(self._respond(self.design(Q, R, **settings), plants, seed))
        return costs if plants is plant else costs[0]

    def _respond(self, design: Designs, plants: list[Any], seed: Seed) -> Response:
        named = {f"plant {k}": self._nominal if p is None else p for k, p in enumerate(plants, 1)}
        return self.respond(design, self.sampler.form.stack(named), checks.generator(seed))

    def build(self, designs: Designs) -> TrackingGains:
        """The controllers of some designs."""
        return self.model.gains(designs)

    def scenarios(self, plants: Any, rng: np.random.Generator) -> Scenarios:
        """A stack of plants, with the signals and the noise that each meets."""
        signals = self._task.draw(len(plants[0]), rng)
        shape = signals["load"].shape
        noise = self.noise * rng.standard_normal(shape) if self.noise.any() else np.zeros(shape)
        return Scenarios(plants, noise=noise, **signals)

    def run(
        self,
        controllers: TrackingGains | Stepped,
        scenarios: Scenarios,
        *,
        extra_delay: int = 0,
        calm: bool = False,
    ) -> Response:
        """Every controller on every scenario, with the scenarios varying fastest."""
        model, plants = self.model, scenarios.plants
        plants = plants._replace(lag=plants.lag + extra_delay * ~model.measured[plants.source])
        signals = self._task.of(scenarios)
        if calm:
            signals = self._task.held(signals)
            signals["noise"] = np.zeros_like(signals["load"])
        scenarios = scenarios._replace(plants=plants, **signals)
        if isinstance(controllers, Stepped):
            responses = self._stepped(controllers, scenarios)
        else:
            responses = tracking_loops(model, controllers, scenarios, self.output_scale)

        each = {"dead_samples": self._dead_samples(plants)} if calm else {"events": events(signals)}
        details = {name: np.concatenate([one] * len(controllers[0])) for name, one in each.items()}
        for name, start in (("y0", model.y0), ("previous_input", model.u0)):
            if start.any():
                details[name] = np.tile(start, (len(responses), 1))
        if calm and not self.tracked.all():
            # An output with only limits has no error, but must come to rest like any other.
            reference = np.where(self.tracked, responses.reference, model.y0)  # type: ignore[arg-type]
            responses = replace(responses, reference=reference)
        return replace(
            responses,
            output_names=self.labels.output_names,
            details={**responses.details, **details},
        )

    def _stepped(self, controller: Stepped, scenarios: Scenarios) -> Response:
        model, setpoint, loads = self.model, scenarios.setpoint, scenarios.measured_load
        loads = np.empty((*setpoint.shape[:2], 0)) if loads is None else loads
        added = np.empty((*setpoint.shape[:2], len(model.measured)))
        added[:, :, model.measured] = loads - model.load0
        added[:, :, ~model.measured] = scenarios.input_load - model.u0
        signals = Signals(
            setpoint,
            scenarios.noise,
            loads,
            scenarios.load + model.y0,
            added,
            ~model.measured,
            model.preview,
        )
        plants = scenarios.plants
        moving = (
            motion(plants)
            if isinstance(plants, SampledPlants)
            else nonlinear_motion(plants, model.y0, self.sample_time)
        )
        runs = stepped_loops(self, controller, moving, signals)
        reference = np.where(self.tracked, setpoint, runs.y)
        return replace(runs, reference=reference, details={"measured_load": loads})

    def crossing(self, responses: Response) -> Floats:
        """How far each run went past an output limit, as a share of it; below 0 if it did not."""
        y, model = responses.y.mT[:, :, 1:], self.model
        excess = np.maximum(y.max(axis=2) - model.y_max, model.y_min - y.min(axis=2))
        return np.nan_to_num((excess / self.limit_sizes).max(axis=1), nan=np.inf, neginf=-1.0)

    def linear_loops(self, controllers: TrackingGains | Stepped) -> LinearLoops:
        """The controllers' loops with the nominal plant, while no limit is active."""
        form, plant = self.model.form, self._loop_plant
        if isinstance(controllers, Stepped):
            return close_loops(plant, plant[2], controllers.laws[0])
        K, L = feedback_gains(form.A, form.B, controllers.R, controllers.P), controllers.L
        corrected = np.eye(len(form.A)) - L @ form.C
        advance, command = form.A + form.B @ K, form.M[: self.model.inputs] + K
        filters = advance @ corrected, advance @ L, command @ corrected, command @ L
        return close_loops(plant, plant[2], filters)

    @cached_property
    def _loop_plant(self) -> tuple[Floats, Floats, Floats]:
        """The model or, as a nonlinear plant spends its life there, that at the last set point."""
        for plants in self.sampler.nominal(1), self.sampler.examples():
            if isinstance(plants, NonlinearPlants):
                setpoint = self._task.typical()["setpoint"][:, -1].mean(axis=0)
                return at_set_point(self.model, plants, setpoint)
        return self.model.plant_matrices

    def _model_and_task(self) -> list[ArrayLike]:
        # A pulse response does not depend on how the plant is written, or on its choice of states.
        A, B, C = self.model.plant_matrices
        pulses = np.array([C @ np.linalg.matrix_power(A, 2**k) @ B for k in range(9)])
        return [pulses, self.sample_time, *self._task.draw(1, np.random.default_rng(0)).values()]

    def _probes(self) -> Response:
        gains = self.build(self.design(self.output_scale**-2, 10 * self.input_scale**-2))
        return self.run(gains, self.draw(16, np.random.default_rng(0)))

    def to_dict(self) -> dict[str, Any]:
        """What identifies the problem in a study."""
        model = self.model
        return super().to_dict() | {
            "plant": self.plant.to_dict(),
            "sample_time": self.sample_time,
            "bounds": [model.u_min, model.u_max, model.form.slew, model.y_min, model.y_max],
            "tracked": self.tracked,
            **{
                name: value if np.any(value) else None
                for name in ("measured", "preview", "y0", "u0", "load0")
                for value in [getattr(model, name)]
            },
            "u_target": model.u_target if np.any(self.resting) else None,
            **self._task.to_dict(),
            **{name: getattr(self, name) for name in ("noise", "soft", "horizon")},
        }
